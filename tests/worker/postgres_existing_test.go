package worker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// links is a source table (id, ref), whose ref is the id of another row, or NULL.
func (s *scene) links(name string) *events.Table {
	return s.source(events.NewTable("shop.public."+name, []string{"id"}, events.BigintColumn("id"), events.BigintColumn("ref").Nullable()), 1)
}

// link has NULL for a ref of 0.
func link(id, ref int64) events.Row {
	if ref == 0 {
		return events.Row{events.Int(id), events.Null()}
	}
	return events.Row{events.Int(id), events.Int(ref)}
}

const shoutTrigger = `CREATE OR REPLACE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
		AS $$ BEGIN NEW.name := upper(NEW.name); RETURN NEW; END $$;
	CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION shout()`

const cycleOfKeys = `CREATE TABLE teams (id bigint PRIMARY KEY, ref bigint);
	CREATE TABLE people (id bigint PRIMARY KEY, ref bigint REFERENCES teams);
	ALTER TABLE teams ADD FOREIGN KEY (ref) REFERENCES people`

func TestPostgresSkippedTriggersAndForeignKeys(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "skip"
	i, always, teams, people := s.items("items", 1), s.items("always", 1), s.links("teams"), s.links("people")
	for _, table := range []string{i.table, always.table} {
		s.target.create(table, "name text")
		s.target.exec(shoutTrigger, table)
	}
	s.target.exec("ALTER TABLE always ENABLE ALWAYS TRIGGER shout; " + cycleOfKeys)
	s.produce(i.Create(item(1, "quiet")), always.Create(item(1, "loud")), teams.Create(link(1, 7)),
		people.Create(link(7, 1)), people.Create(link(8, 2)))
	harness.Command(t, s.config, "check").Want(t, 0, `fire in spite of`)
	s.drain(0)
	s.wantRows(i.table, "1|quiet")
	s.wantRows(always.table, "1|LOUD")
	s.wantRows("teams", "1|7")

	// TRUNCATE itself would refuse a table that another refers to.
	s.produce(teams.Truncate(), teams.Create(link(2, 8)))
	s.drain(0)
	s.wantRows("teams", "2|8")
	s.wantRows("people", "7|1", "8|2")
}

func TestPostgresFiredTriggersAndForeignKeys(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "fire"
	i, teams, people := s.items("items", 1), s.links("teams"), s.links("people")
	s.target.create(i.table, "name text")
	s.target.exec(shoutTrigger+"; "+cycleOfKeys, i.table)
	s.produce(i.Create(item(1, "loud")), people.Create(link(7, 1)))
	harness.Command(t, s.config, "check").Want(t, 0, "cycle of foreign keys")
	s.run()
	holds(t, s.waitProblem(harness.Partition{Topic: people.Topic()}, true), "a foreign key is violated", "people_ref_fkey")

	// Folded, the team's two changes need the person, who needs the team.
	s.produce(teams.Create(link(1, 0)), teams.Update(link(1, 7)))
	s.catchUp()
	s.wantRows(i.table, "1|LOUD")
	s.wantRows("teams", "1|7")
	s.wantRows("people", "7|1")

	// This person's team has come and gone.
	s.produce(people.Create(link(8, 2)))
	s.waitProblem(harness.Partition{Topic: people.Topic()}, true)
	s.produce(people.Delete(link(8, 0)))
	s.catchUp()
	s.wantRows("people", "7|1")
}

func TestPostgresFiredDeletesSpareTheRowsThatStay(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"], s.config["flush.interval"] = "fire", "1h"
	tree, parents := s.links("tree"), s.links("parents")
	s.target.create("tree", "ref bigint REFERENCES tree ON DELETE CASCADE")
	s.target.create("parents", "ref bigint", "own text DEFAULT 'default'")
	s.produce(tree.Create(link(1, 0)), tree.Create(link(2, 1)), tree.Create(link(3, 0)),
		parents.Create(link(1, 0)), parents.Create(link(2, 0)))
	s.drain(0)
	s.target.create("children", "ref bigint REFERENCES parents ON DELETE CASCADE")
	s.target.exec("INSERT INTO children VALUES (1, 1), (2, 2); UPDATE parents SET own = 'by hand'")
	harness.Command(t, s.config, "check").Want(t, 0, "a delete cascades", "children_ref_fkey")

	s.produce(tree.Update(link(2, 3)), tree.Delete(link(1, 0)), parents.Delete(link(1, 0)),
		parents.Create(link(1, 5)), parents.Delete(link(2, 0)))
	s.drain(0)
	s.wantRows("tree", "2|3", "3|NULL")
	s.wantRows("parents", "1|5|default")
	s.wantRows("children", "1|1")
}

func TestPostgresTriggerMadeWhileRunningBlocks(t *testing.T) {
	s := newPostgresScene(t)
	plain, parted := s.items("plain", 1), s.items("parted", 1)
	s.target.exec(
		"CREATE TABLE parted (id bigint PRIMARY KEY, name text) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parted DEFAULT")
	plain.insert(0, 0, 1)
	parted.insert(0, 0, 1)
	s.run()
	s.catchUp()
	for table, i := range map[string]*items{"plain": plain, "part": parted} {
		s.target.exec(shoutTrigger, table)
		i.insert(0, 1, 2)
		s.pasteFirstWay(i.partition(0), "target.triggers is not set")
	}
	s.catchUp()
	plain.check()
	parted.check()
}

func TestPostgresIdentityAndGeneratedColumns(t *testing.T) {
	inEachBatchingOnPostgres(t, func(s postgresScene, apply func(...*kgo.Record)) {
		table := s.source(events.NewTable("shop.public.t", []string{"id"}, events.BigintColumn("id"), events.BigintColumn("ticket"),
			events.TextColumn("name"), events.TextColumn("shout")), 1)
		s.target.exec(`CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ticket bigint GENERATED ALWAYS AS IDENTITY, name text,
			shout text GENERATED ALWAYS AS (upper(name)) STORED, own integer GENERATED ALWAYS AS IDENTITY)`)
		row := func(id, ticket int64, name string) events.Row {
			return events.Row{events.Int(id), events.Int(ticket), events.Text(name), events.Text("ignored")}
		}
		apply(table.Create(row(10, 100, "a")), table.Create(row(20, 200, "b")), table.Create(row(30, 300, "c")))
		apply(table.Update(row(10, 100, "renamed")), table.Update(row(20, 201, "b")), table.Update(row(30, 301, "__debezium_unavailable_value")))
		s.wantRows("t", "10|100|renamed|RENAMED|1", "20|201|b|B|2", "30|301|c|C|3")
	})
}

func TestPostgresIdentityThatCannotChangeBlocks(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "fire"
	table := s.links("t")
	s.target.create("t", "ref bigint GENERATED ALWAYS AS IDENTITY", "name text")
	s.target.exec(shoutTrigger, "t")
	s.produce(table.Create(link(1, 5)))
	s.run()
	s.catchUp()
	s.produce(table.Update(link(1, 6)))
	s.pasteFirstWay(harness.Partition{Topic: table.Topic()}, "identity column")
	s.catchUp()
	s.wantRows("t", "1|6|NULL")
}

func TestPostgresUpdateThatATriggerCallsOffHasFoundItsRow(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "fire"
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	s.target.exec("CREATE TRIGGER same BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	for _, name := range []string{"large", "__debezium_unavailable_value"} {
		s.produce(i.Update(item(1, name)))
		s.drain(0)
	}
	s.wantRows(i.table, "1|large")
}

func TestPostgresPartitionedTable(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.exec(`CREATE TABLE items (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (1000); CREATE TABLE high PARTITION OF items FOR VALUES FROM (1000) TO (3000)`)
	i.insert(0, 0, writePaths["copy"])
	s.produce(i.ChangeKey(item(0, itemName(0)), item(2999, "moved"))...)
	i.want[2999] = "moved"
	i.insert(0, 3000, 3002)
	s.run()
	s.pasteFirstWay(i.partition(0), "no partition for a row")
	s.catchUp()
	i.without(0, 1).check()

	s.produce(i.Truncate(), i.Create(item(1, "after")))
	s.catchUp()
	s.wantRows(i.table, "1|after")
}

func inEachBatchingOnPostgres(t *testing.T, test func(s postgresScene, apply func(...*kgo.Record))) {
	t.Parallel()
	for name, oneByOne := range map[string]bool{"together": false, "one by one": true} {
		t.Run(name, func(t *testing.T) {
			s := newPostgresScene(t)
			test(s, s.applier(oneByOne))
		})
	}
}

func TestPostgresUniqueValuesSwap(t *testing.T) {
	inEachBatchingOnPostgres(t, func(s postgresScene, apply func(...*kgo.Record)) {
		s.config["target.triggers"] = "fire"
		// No trigger may see a row go that the source has kept.
		plain, watched := s.items("plain", 1), s.items("watched", 1)
		for _, i := range []*items{plain, watched} {
			s.target.create(i.table, "name text UNIQUE", "own serial")
		}
		s.target.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
			CREATE TRIGGER refuse BEFORE DELETE ON watched FOR EACH ROW EXECUTE FUNCTION refuse()`)
		apply(plain.Create(item(1, "a")), plain.Create(item(2, "b")), watched.Create(item(1, "a")), watched.Create(item(2, "b")))
		var records []*kgo.Record
		for _, i := range []*items{plain, watched} {
			records = append(records, i.Update(item(1, "aside")), i.Update(item(2, "a")), i.Update(item(1, "b")))
		}
		apply(records...)
		s.wantRows(plain.table, "1|b|1", "2|a|2")
		s.wantRows(watched.table, "1|b|1", "2|a|2")
	})
}

// A source whose constraint is deferrable swaps with no step between.
func TestPostgresSwapCutInTwoConverges(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "fire"
	immediate, deferrable := s.items("immediate", 1), s.items("late", 1)
	s.target.create(immediate.table, "name text UNIQUE")
	s.target.create(deferrable.table, "name text UNIQUE DEFERRABLE")
	s.run()
	for _, i := range []*items{immediate, deferrable} {
		s.produce(i.Create(item(1, "a")), i.Create(item(2, "b")), i.Update(item(1, "b")))
	}
	for _, i := range []*items{immediate, deferrable} {
		holds(t, s.waitProblem(i.partition(0), true), "a unique index is violated")
		s.wantRows(i.table, "1|a", "2|b")
		s.produce(i.Update(item(2, "a")))
	}
	s.catchUp()
	s.wantRows(immediate.table, "1|b", "2|a")
	s.wantRows(deferrable.table, "1|b", "2|a")
}

func TestPostgresClashBetweenPartitionsDropsNoRow(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 2)
	s.target.create(i.table, "name text CONSTRAINT one_name UNIQUE", "own serial CONSTRAINT own_number UNIQUE",
		"CONSTRAINT with_key UNIQUE (name, id)")
	produce := func(partition int32, record *kgo.Record) {
		record.Partition = partition
		s.produce(record)
	}
	produce(0, i.Create(item(1, private)))
	report := harness.Command(t, s.config, "check").Want(t, 0, `"one_name" can pass between rows of different partitions`)
	lacks(t, report.Stdout, "own_number", "with_key", "items_pkey")
	s.run()
	s.catchUp()

	produce(1, i.Create(item(2, private)))
	problem := s.waitProblem(i.partition(1), true)
	holds(t, problem, "a unique index is violated", "one_name")
	lacks(t, problem, private)
	s.wantSelected("items", "id, name", "1|"+private)

	produce(0, i.Update(item(1, "given up")))
	s.catchUp()
	s.wantSelected("items", "id, name", "1|given up", "2|"+private)
}

func TestPostgresCheckWarnsOfValuesThatSoftDeletesKeep(t *testing.T) {
	s := newPostgresScene(t)
	s.mapTables("items, deletes: soft")
	i := s.items("items", 1)
	s.target.create(i.table, "name text CONSTRAINT always UNIQUE", "_deleted boolean")
	s.target.exec("CREATE UNIQUE INDEX while_live ON items (name) WHERE NOT _deleted")
	s.produce(i.Create(item(1, "a")), i.Delete(item(1, "")), i.Create(item(2, "a")))
	lacks(t, harness.Command(t, s.config, "check").Want(t, 0, `keeps its value under the unique index "always"`).Stdout, "while_live")
	s.target.exec("ALTER TABLE items DROP CONSTRAINT always")
	s.drain(0)
	s.wantRows(i.table, "1|a|t", "2|a|f")
}

func TestPostgresTruncateWithoutItsPrivilegeDeletes(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.produce(i.Create(item(1, "gone")))
	s.target.exec("REVOKE TRUNCATE ON items FROM %s", s.asSetUpRole())
	s.produce(i.Truncate(), i.Create(item(2, "after")))
	s.drain(0)
	s.wantRows(i.table, "2|after")
}

func TestPostgresStagingHidesNoTableFromATrigger(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"], s.config["flush.interval"] = "fire", "1h"
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	s.target.exec(`CREATE TABLE tailrace_staging (staged boolean);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO tailrace_staging VALUES (to_regclass('pg_temp.tailrace_staging') IS NOT NULL); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER INSERT ON items EXECUTE FUNCTION note()`)
	i.insert(0, 0, writePaths["copy"])
	s.drain(0)
	i.check()
	s.wantRows("tailrace_staging", "t")
}

func TestPostgresKeyThatChangesItsCaseKeepsItsRow(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"], s.config["flush.interval"] = "fire", "1h"
	table := s.source(events.NewTable("shop.public.t", []string{"id"}, events.TextColumn("id")), 1)
	s.target.exec("CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY, ref citext REFERENCES t)")
	lower, upper := events.Row{events.Text("a")}, events.Row{events.Text("A")}
	s.produce(table.Create(lower))
	s.drain(0)
	s.produce(table.ChangeKey(lower, upper)...)
	s.drain(0)
	s.wantRows("t", "A|NULL")
}
