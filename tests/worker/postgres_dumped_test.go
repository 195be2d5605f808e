package worker_test

import (
	"bytes"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A table that inherits has a topic of its own, and keys of its own.
func TestPostgresChangesSpareTheTablesThatInherit(t *testing.T) {
	s := newPostgresScene(t)
	parent := s.items("parent", 1)
	s.target.create("parent", "name text UNIQUE")
	s.target.exec("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (1, 'x'), (2, 'y'), (3, 'z')")
	s.produce(parent.Create(item(1, "a")), parent.Create(item(2, "b")), parent.Create(item(3, "c")))
	s.drain(0)
	s.produce(parent.Delete(item(1, "")), parent.Update(item(2, "aside")), parent.Update(item(3, "b")), parent.Update(item(2, "c")))
	s.drain(0)
	s.wantRows("parent", "2|c", "3|b", "1|x", "2|y", "3|z")
	s.wantRows("child", "1|x", "2|y", "3|z")
	s.produce(parent.Truncate())
	s.drain(0)
	s.wantRows("parent", "1|x", "2|y", "3|z")

	s.config["target.triggers"] = "fire"
	s.target.exec(shoutTrigger, "parent")
	harness.Command(t, s.config, "check").Want(t, 0, "tables that inherit")
}

// Unless told otherwise, Debezium gives each partition a topic.
func TestPostgresPartitionWithItsOwnTopicIsAlteredThroughItsRoot(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(`CREATE TABLE whole (id bigint PRIMARY KEY, name text NOT NULL, n integer) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF whole DEFAULT`)
	part := s.source(shapeOf("part", events.TextColumn("name").Nullable(), events.BigintColumn("n"), events.TextColumn("more")), 1)
	s.produce(part.Create(rowOf(1, events.Null(), events.Int(1), events.Text("x"))),
		part.Create(rowOf(2, events.Null(), events.Int(1<<40), events.Text("y"))))
	s.drain(0)
	s.wantRows("whole", "1|NULL|1|x", "2|NULL|1099511627776|y")
}

func TestPostgresRetypedColumnKeepsItsCollation(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.create("items", `name varchar(2) COLLATE "POSIX"`)
	i.insert(0, 0, 1)
	s.run()
	s.pasteFirstWay(i.partition(0), "ALTER TABLE")
	s.catchUp()
	i.check()
	equal(t, "the collation", pgtest.Value[string](t, s.target.Database, "SELECT collation for (name) FROM items"), `"POSIX"`)
}

func TestPostgresRuleOnDeleteBlocks(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.create("items", "name text")
	s.target.exec("CREATE RULE keep AS ON DELETE TO items DO INSTEAD NOTHING")
	i.insert(0, 0, 2)
	harness.Command(t, s.config, "check").Want(t, exitBlocked, `the rule "keep"`)
	harness.Command(t, withSetting(s.config, "target.triggers", "fire"), "check").Want(t, 0)
	s.run()
	s.pasteFirstWay(i.partition(0), `the rule "keep"`)
	s.catchUp()
	s.produce(i.Delete(item(0, "")))
	s.catchUp()
	i.without(0, 1).check()
}

func TestPostgresCheckWarnsOfTablesThatCanGoWrong(t *testing.T) {
	s := newPostgresScene(t)
	s.mapTables("history, mode: append", "kept, deletes: ignore")
	s.target.exec(`CREATE TABLE kept (id bigint PRIMARY KEY, name text UNIQUE);
		CREATE TABLE history (id bigint, name text, _op text, _topic text, _partition integer, _offset bigint)`)
	for _, name := range []string{"history", "kept"} {
		s.items(name, 1).insert(0, 0, 1)
	}
	warnings := []string{"is read again", "keeps its value"}
	report := harness.Command(t, s.config, "check").Want(t, 0, warnings...)
	s.applyAll(report.Stdout)
	s.target.exec("ALTER TABLE kept DROP CONSTRAINT kept_name_key")
	lacks(t, harness.Command(t, s.config, "check").Want(t, 0).Stdout, warnings...)
}

func TestPostgresIgnoredDeletesNeedNoPrivilege(t *testing.T) {
	s := newPostgresScene(t)
	s.mapTables("items, deletes: ignore")
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.target.exec("REVOKE DELETE, TRUNCATE ON items FROM %s", s.asSetUpRole())
	s.produce(i.Delete(item(0, "")))
	harness.Command(t, s.config, "check").Want(t, 0)
	s.run()
	s.catchUp()
	i.check()

	s.produce(i.Truncate())
	s.pasteFirstWay(i.partition(0), "lacks the privilege TRUNCATE")
	s.catchUp()
	s.wantRows("items")
}

func TestPostgresErrorOfATriggerShowsNoValue(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "fire"
	i := s.items("items", 1)
	s.target.create("items", "name text")
	s.target.exec(
		`CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'TABLE ' || quote_ident(NEW.name); RETURN NEW; END $$;
		CREATE TRIGGER route BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION route()`)
	i.insert(0, 0, 1)
	holds(t, s.drain(exitBlocked), "42P01")
}

// Everything that is restored has a new OID.
func TestPostgresRestoredDumpCatchesUp(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	programs, err := localpg.Find(t.Context(),
		pgtest.Value[int](t, s.target.Database, "SELECT current_setting('server_version_num')::int / 10000"))
	must(t, err)
	dump, err := programs.Command(t.Context(), "pg_dump", "--clean", s.target.URL).Output()
	must(t, err)
	i.insert(0, 3, 6)
	s.produce(i.Delete(item(0, "")))
	s.drain(0)

	restore := programs.Command(t.Context(), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", s.target.URL)
	restore.Stdin, restore.Stderr = bytes.NewReader(dump), t.Output()
	must(t, restore.Run())
	i.without(3, 6).check()
	lacks(t, harness.Command(t, s.config, "check").Want(t, 0, "stored position (offsets to apply: 4").Stdout, "warning", "note")
	s.drain(0)
	i.without(0, 1).check()
}
