package worker_test

import (
	"fmt"
	"strings"
	"testing"
)

// These are the dead letters that a replay must not take for settled, and the tables that have changed under a dead letter.

func TestReplayAddsAColumnThatTheTableLacks(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.produce(i.refused(1))
	s.drain(0)
	fix()
	s.target.exec("ALTER TABLE %s DROP COLUMN name", i.table)

	s.config["target.evolve"] = "false"
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", `column "name"`, "ADD COLUMN")
	s.wantRows(i.table)

	s.config["target.evolve"] = "true"
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	s.wantRows(i.table, "1|"+refusedName)
}

// Only an append table takes a truncate for a row, and so can make a dead letter of it.
func TestReplayRefusesALateTruncate(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	s.mapTables("items, mode: append")
	i := s.items("items", 1)
	i.insert(0, 0, 1)
	s.drain(0)
	s.target.exec("ALTER TABLE %s ADD CONSTRAINT no_truncates CHECK (_op != 't')", i.table)
	s.produce(i.Truncate())
	s.drain(0)

	s.mapTables("items, mode: upsert")
	s.target.exec("DROP TABLE %s", i.table)
	s.target.create(i.table, "name text")
	i.insert(0, 1, 2)
	s.drain(0)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "[0]@1", "cannot be applied late")
	i.without(0, 1).check()
}

func TestReplayTakesNoOtherRowOfAKafkaKeyForTheLetters(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	s.mapTables("items, key: [line]")
	i, o := s.items("items", 1), typedOrigin("mysql", "line int32", "n int32")
	s.produce(o.create(1, `"line":1,"n":1`).record(i.Topic()), o.create(1, `"line":2,"n":"two"`).record(i.Topic()),
		o.create(1, `"line":3,"n":3`).record(i.Topic()))
	s.drain(0)
	s.wantRows(i.table, "1|1|1", "1|3|3")
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "[0]@1", "does not fit")
}

func TestClickHouseReplaySettlesALetterThatHasMovedItsRow(t *testing.T) {
	y := scenario{name: "visits", definition: laidOut(visitColumns, "ORDER BY (day, id)")}
	s := newClickHouseScene(t).scenarioSet([]scenario{y})
	s.config["dead_letter.enabled"] = "true"
	first, moved, last := visit{1, 0, 0, "first"}, visit{1, 0, 1, "moved"}, visit{1, 0, 1, "last"}
	broken := visits.event("u", 1, rowJSON(1, first.members()), rowJSON(1, moved.members()))
	broken.value = broken.value[:len(broken.value)-20]
	for _, m := range []message{visits.create(1, first.members()), broken,
		visits.event("u", 1, rowJSON(1, moved.members()), rowJSON(1, last.members()))} {
		s.produce(m.record(y.topic()))
	}
	s.drain(0)
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	s.wantRows(s.table(y), last.row(1))
}

// The source deletes a row and gives its key to another, whose large value the event leaves out.
func TestPostgresReplayKeepsADeleteWhoseRowHasLentItsCells(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"] = "true"
	i, o := s.items("items", 1), articles
	s.target.create(i.table, "body text", "n int")
	fix := refuseDeletes(s)
	for _, m := range []message{o.create(1, `"body":"of the former row","n":1`), o.delete(1), o.create(1, unchangedBody+`,"n":2`)} {
		s.produce(m.record(i.Topic()))
		s.drain(0)
	}
	s.wantRows(i.table, "1|of the former row|2")
	fix()
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "[0]@1", "the deleted row's")

	s.produce(o.update(1, `"body":"its own","n":3`).record(i.Topic()))
	s.drain(0)
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	s.wantRows(i.table, "1|its own|3")
}

func TestReplayWritesALargeRow(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	i, o := s.items("items", 1), typedOrigin("postgresql", "body string", "numbers []int32", "name string")
	s.target.create(i.table, "body text", "numbers int[]", "name text")
	fix := s.target.refuse(i.table, refusedName)
	text, quoted := largeText(`"é😀`)
	numbers := strings.Repeat("7,", 10_000) + "8"
	row := func(id int, name string) message {
		return o.create(id, fmt.Sprintf(`"body":%s,"numbers":[%s],"name":%q`, quoted, numbers, name))
	}
	s.produceLarge(row(1, refusedName).record(i.Topic()), row(2, "neighbour").record(i.Topic()))
	s.drain(0)
	fix()
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	cells := "|" + text + "|{" + numbers + "}|"
	s.wantRows(i.table, "1"+cells+refusedName, "2"+cells+"neighbour")
}
