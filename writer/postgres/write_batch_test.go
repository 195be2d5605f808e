package postgres

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

const createCatsAndDogs = `CREATE TABLE cats (id text PRIMARY KEY, name text, note text);
	CREATE TABLE dogs (id text PRIMARY KEY, name text, note text);`

func wantRows(t *testing.T, db *pgtest.Database, table string, want ...string) {
	t.Helper()
	if got := rowsOf(t, db, table); !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", table, got, want)
	}
}

func TestSkippingTriggersEndsWithItsStep(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, createCatsAndDogs+`CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.note = 'fired'; RETURN new; END $$;
		CREATE TRIGGER fire BEFORE INSERT ON cats FOR EACH ROW EXECUTE FUNCTION fire();
		CREATE TRIGGER fire BEFORE INSERT ON dogs FOR EACH ROW EXECUTE FUNCTION fire(); ALTER TABLE dogs ENABLE REPLICA TRIGGER fire`)
	b := writertest.NewBatches(t, newTarget(t, db.URL, Settings{Triggers: "skip"}), "cats", "dogs")
	err := b.Write(
		b.Rows("cats", writertest.Narrow, []string{"1", "tom"}),
		b.Rows("dogs", writertest.Narrow, []string{"1", "rex"}),
		b.Rows("cats", writertest.Narrow, []string{"2", "felix"}))
	if err != nil {
		t.Fatal(err)
	}
	wantRows(t, db, "cats", "1 tom", "2 felix")
	wantRows(t, db, "dogs", "1 rex")
}

func TestDeferredConstraintsSpanTheSteps(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, createCatsAndDogs+"ALTER TABLE cats ADD FOREIGN KEY (name) REFERENCES dogs DEFERRABLE")
	b := writertest.NewBatches(t, newTarget(t, db.URL, Settings{Triggers: "fire"}), "cats", "dogs")
	err := b.Write(
		b.Rows("cats", writertest.Narrow, []string{"1", "7"}),
		b.Rows("dogs", writertest.Narrow, []string{"7", "rex"}),
		b.Truncate("cats"),
		b.Rows("cats", writertest.Narrow, []string{"2", "7"}))
	if err != nil {
		t.Fatal(err)
	}
	err = b.Write(b.Rows("cats", writertest.Narrow, []string{"3", "9"}), b.Rows("dogs", writertest.Narrow, []string{"8", "spot"}))
	if change.ReasonOf(err) != change.ConstraintConflict {
		t.Fatalf("a foreign key that fails at COMMIT gives %v", err)
	}
	wantRows(t, db, "cats", "2 7")
	wantRows(t, db, "dogs", "7 rex")
}

func TestLaterStepFallsBackOrFailsAlone(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, createCatsAndDogs+"ALTER TABLE dogs ADD UNIQUE (name), ADD CHECK (note <> 'bad'); INSERT INTO dogs VALUES (1, 'a'), (2, 'b')")
	b := writertest.NewBatches(t, newTarget(t, db.URL, Settings{}), "cats", "dogs")
	swap := b.Rows("dogs", writertest.Narrow, []string{"1", "b"}, []string{"2", "a"})
	if err := b.Write(b.Rows("cats", writertest.Narrow, []string{"1", "tom"}), swap); err != nil {
		t.Fatal(err)
	}

	err := b.Write(b.Rows("cats", writertest.Narrow, []string{"2", "felix"}), b.Rows("dogs", writertest.Wide, []string{"3", "c", "bad"}))
	if fault := change.Lasting(err); fault == nil || fault.Class != change.BadRecord || fault.Column != "note" {
		t.Fatalf("a row that a CHECK refuses gives %v", err)
	}

	cats, dogs := b.Rows("cats", writertest.Narrow, []string{"2", "felix"}), b.Rows("dogs", writertest.Narrow, []string{"3", "c"})
	db.Exec(t, "ALTER TABLE dogs ALTER name TYPE varchar(9)")
	if err := b.Write(cats, dogs); change.ReasonOf(err) != change.Stale {
		t.Fatalf("a table that was altered after it was bound gives %v", err)
	}
	wantRows(t, db, "cats", "1 tom")
	wantRows(t, db, "dogs", "1 b", "2 a")
}
