package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func newTarget(t *testing.T, url string, settings Settings) writer.Target {
	settings.StateSchema = "tailrace"
	w, err := New(writer.Options{URL: url, Group: "g", CreateTables: true, Connections: 1, Log: slog.New(slog.DiscardHandler)}, settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Writer.Close)
	return w
}

func TestRowsDoNotDependOnBatching(t *testing.T) {
	for path, copyFromRows := range map[string]int{"optimistic": 0, "copy": 0, "unnest": math.MaxInt} {
		t.Run(path, func(t *testing.T) {
			db := pgtest.NewDatabase(t)
			w := newTarget(t, db.URL, Settings{Triggers: "fire"})
			w.Writer.(*target).copyFromRows, w.Writer.(*target).optimisticPause = copyFromRows, 0
			// Every statement that inserts must be one of the path under test.
			db.Exec(t, fmt.Sprintf(`CREATE FUNCTION on_path() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				ASSERT (current_query() LIKE '%%tailrace_staging%%') = %t; RETURN NULL; END $$;
				CREATE TABLE items (a text, b text, note text, blob bytea, amount numeric, PRIMARY KEY (a, b));
				CREATE TRIGGER on_path AFTER INSERT ON items EXECUTE FUNCTION on_path()`, path == "copy"))
			if path == "optimistic" {
				db.Exec(t, "DROP TRIGGER on_path ON items") // any trigger rules it out
			}

			writertest.CheckBatching(t, w, writer.Name{Table: "items"}, func(ctx context.Context) ([]writertest.Row, error) {
				rows, _ := db.Pool.Query(ctx, "DELETE FROM items RETURNING a, b, note, encode(blob, 'hex'), amount::text")
				return pgx.CollectRows(rows, pgx.RowToStructByPos[writertest.Row])
			})
		})
	}
}

func TestRowsAreReadAsTheyWereWritten(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE items (a text, b varchar(9), note bpchar, blob bytea, amount numeric, PRIMARY KEY (a, b))")
	writertest.CheckRead(t, newTarget(t, db.URL, Settings{}), writer.Name{Table: "items"})
}

func rowsOf(t *testing.T, db *pgtest.Database, table string) []string {
	return pgtest.Value[[]string](t, db, "SELECT ARRAY(SELECT concat_ws(' ', id, name, note) FROM "+table+" ORDER BY id)")
}

func TestStepsAreAppliedInOrderAndTogether(t *testing.T) {
	for path, copyFromRows := range map[string]int{"copy": 0, "unnest": math.MaxInt} {
		t.Run(path, func(t *testing.T) {
			db := pgtest.NewDatabase(t)
			w := newTarget(t, db.URL, Settings{})
			w.Writer.(*target).copyFromRows = copyFromRows
			writertest.CheckSteps(t, w, func(table string) []string { return rowsOf(t, db, table) })
			got := pgtest.Value[string](t, db, "SELECT string_agg(topic || ' ' || target_table, ', ' ORDER BY topic) FROM tailrace.positions")
			if want := `cats "public"."cats", dogs "public"."dogs"`; got != want {
				t.Errorf("the positions name the tables %s, want %s", got, want)
			}
		})
	}
}
