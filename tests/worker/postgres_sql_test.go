package worker_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func ownSQL(name, upsert, remove string) string {
	return fmt.Sprintf("%s, sql: {upsert: %q, delete: %q}", name, upsert, remove)
}

func TestPostgresOwnStatementsRunInOrder(t *testing.T) {
	inEachBatchingOnPostgres(t, func(s postgresScene, apply func(...*kgo.Record)) {
		table := s.source(events.NewTable("shop.public.t", []string{"id"},
			events.TextColumn("Full Name").Nullable(), events.DecimalColumn("price", 6, 2),
			events.TextColumn("tags").Array(), events.BigintColumn("id")), 1)
		s.target.exec(`CREATE TABLE steps (n serial, step text);
			CREATE PROCEDURE forget(id bigint) LANGUAGE sql AS $$ INSERT INTO steps (step) VALUES ('forget ' || id) $$`)
		s.mapTables(ownSQL("t",
			`INSERT INTO steps (step) VALUES (concat_ws(' ', :id, coalesce(:"Full Name", 'nobody'),
				:price * 2, (:tags)[1:1])); -- not :this; nor that
			 INSERT INTO steps (step) VALUES (':id; ' || :id::text)`, "CALL forget(:id)"))
		row := func(id int64, name events.Value) events.Row {
			return events.Row{name, events.Decimal(150), events.Raw(`["x","y"]`), events.Int(id)}
		}
		hostile := events.Text("'); DROP TABLE steps; --")
		apply(table.Create(row(1, hostile)), table.Update(row(1, events.Null())),
			table.Delete(row(1, hostile)), table.Create(row(1, events.Text(""))))
		apply(table.Tombstone(row(2, hostile)))
		s.wantRows("steps", "1|1 '); DROP TABLE steps; -- 3.00 {x}", "2|:id; 1", "3|1 nobody 3.00 {x}", "4|:id; 1",
			"5|forget 1", "6|1  3.00 {x}", "7|:id; 1", "8|forget 2")
		equal(s.t, "the topic's own table existing", s.target.exists("t"), false)
		harness.Command(s.t, s.config, "check").Want(s.t, 0)
	})
}

func TestPostgresOwnStatementSeesEachAppendedChange(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE steps (n serial, op text, id bigint)")
	s.mapTables(`items, mode: append, sql: {upsert: "INSERT INTO steps (op, id) VALUES (:_op, :id)"}`)
	s.produce(i.Create(item(1, "a")), i.Update(item(1, "b")), i.Delete(item(1, "")), i.Tombstone(item(1, "")))
	s.drain(0)
	s.wantRows("steps", "1|c|1", "2|u|1", "3|d|1")
}

func TestPostgresOwnStatementsNeedOnlyTheValuesThatTheyUse(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec("CREATE TABLE steps (step text)")
	s.mapTables(ownSQL("unused", "INSERT INTO steps VALUES (:id)", "SELECT"), ownSQL("used", "INSERT INTO steps VALUES (:name)", "SELECT"))
	for _, name := range []string{"unused", "used"} {
		s.produce(s.items(name, 1).Update(item(1, "__debezium_unavailable_value")))
	}
	holds(t, finalError(t, s.drain(exitBlocked)), "shop.public.used[0]@0", "unchanged")
	s.wantRows("steps", "1")
}

func TestPostgresOwnStatementsTakeEffectOnce(t *testing.T) {
	s := newPostgresScene(t)
	var loser commitLoser
	s.proxyTarget(loser.relay)
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE total (sum bigint CONSTRAINT small CHECK (sum <= 10)); INSERT INTO total VALUES (0)")
	s.mapTables(ownSQL("items", "UPDATE total SET sum = sum + :id", "UPDATE total SET sum = sum - :id"))
	release := s.target.holdWrites("total")
	i.insert(0, 1, 4)
	s.run()
	s.waitHeld(1)
	loser.victim.Store(s.target.heldSessions()[0])
	release()
	s.catchUp()
	equal(t, "having lost a reply", loser.lost.Load(), true)
	s.wantRows("total", "6")

	i.insert(0, 4, 7)
	holds(t, s.waitProblem(i.partition(0), true), "@4", "small")
	s.wantRows("total", "10")
	s.target.exec("ALTER TABLE total DROP CONSTRAINT small")
	s.catchUp()
	s.wantRows("total", "21")

	s.produce(i.Truncate())
	holds(t, s.waitProblem(i.partition(0), true), "truncate: ignore")
}

func TestPostgresOwnStatementsAreChecked(t *testing.T) {
	s := newPostgresScene(t)
	const fine = "SELECT :id"
	late := s.items("late", 1)
	late.insert(0, 0, 2)
	s.mapTables(ownSQL("late", "INSERT INTO later VALUES (:id, :name)", fine))
	harness.Command(t, s.config, "check").Want(t, exitBlocked, `sql.upsert: the server refuses the statement: relation "later" does not exist`,
		"correct the statement")
	w := s.run()
	w.WaitLog(t, "the server refuses the statement")
	s.target.create("later", "name text")
	s.catchUp()
	s.wantRows("later", "0|"+itemName(0), "1|"+itemName(1))

	for cause, entry := range map[string]string{
		"the parameter :title is no column":            ownSQL("late", "SELECT :title", fine),
		"sql.delete: the parameter :name is no column": ownSQL("late", fine, "SELECT :name"),
		"starts with COMMIT":                           ownSQL("late", fine+"; commit", fine),
		"$1 has a number":                              ownSQL("late", "SELECT $1", fine),
		"is not closed":                                ownSQL("late", "SELECT 'open", fine),
	} {
		s.mapTables(entry)
		harness.Command(t, s.config, "check").Want(t, exitBlocked, cause)
	}
}
