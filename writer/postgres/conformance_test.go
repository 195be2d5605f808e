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

func TestRowsDoNotDependOnBatching(t *testing.T) {
	for path, copyFromRows := range map[string]int{"guess": 0, "copy": 0, "unnest": math.MaxInt} {
		t.Run(path, func(t *testing.T) {
			db := pgtest.NewDatabase(t)
			w, err := New(Options{URL: db.URL, Group: "g", StateSchema: "tailrace", CreateTables: true, Triggers: "fire", Connections: 1, Log: slog.New(slog.DiscardHandler)})
			if err != nil {
				t.Fatal(err)
			}
			defer w.Writer.Close()
			w.Writer.(*target).copyFromRows, w.Writer.(*target).optimisticPause = copyFromRows, 0
			// Every statement that inserts must be one of the path under test.
			db.Exec(t, fmt.Sprintf(`CREATE FUNCTION on_path() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				ASSERT (current_query() LIKE '%%tailrace_staging%%') = %t; RETURN NULL; END $$;
				CREATE TABLE items (a text, b text, note text, blob bytea, amount numeric, PRIMARY KEY (a, b));
				CREATE TRIGGER on_path AFTER INSERT ON items EXECUTE FUNCTION on_path()`, path == "copy"))
			if path == "guess" {
				db.Exec(t, "DROP TRIGGER on_path ON items") // any trigger rules it out
			}

			writertest.CheckBatching(t, w, writer.Name{Table: "items"}, func(ctx context.Context) ([]writertest.Row, error) {
				rows, _ := db.Pool.Query(ctx, "DELETE FROM items RETURNING a, b, note, encode(blob, 'hex'), amount::text")
				return pgx.CollectRows(rows, pgx.RowToStructByPos[writertest.Row])
			})
		})
	}
}
