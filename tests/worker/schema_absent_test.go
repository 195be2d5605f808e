package worker_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	wholeRows   = asRows + ", absent: set_null"
	partialRows = asRows + ", absent: keep"
)

var absentQuestion = []string{"which earlier rows had", "`absent: keep`", "`absent: set_null`"}

// document is a row with a schema of its own, as Debezium's flattened MongoDB documents have.
func document(id int, members string, fields ...string) message {
	return message{origin{}.key(id), inline(typedStruct("shop.documents", append([]string{"id int64"}, fields...)...), rowJSON(id, members))}
}

func TestAbsentFields(t *testing.T) {
	var bare origin
	cleared := []message{bare.flat(1, `"error":"late"`), bare.flat(2, `"error":"lost"`), bare.flat(1, ""), bare.flat(3, "")}
	unset := []message{document(1, `"error":"late"`, "error string"), document(1, "")}
	contacts := []message{bare.flat(1, `"phone":"p"`), bare.flat(2, `"email":"e"`), bare.flat(1, `"email":"f"`)}
	runScenarios(t, []scenario{
		{
			name: "asked", settings: asRows, records: cleared, rows: []string{"1|late", "2|lost"}, blocks: absentQuestion,
			settled: []string{"1|late", "2|lost", "3|NULL"},
		},
		{name: "whole", settings: wholeRows, records: cleared, rows: []string{"1|NULL", "2|lost", "3|NULL"}},
		{name: "partial", settings: partialRows, records: cleared, rows: []string{"1|late", "2|lost", "3|NULL"}},
		{name: "document asked", settings: asRows, records: unset, rows: []string{"1|late"}, blocks: absentQuestion},
		{name: "whole document", settings: wholeRows, records: unset, rows: []string{"1|NULL"}},
		{
			name: "growing", settings: asRows, rows: []string{"1|a|NULL", "2|b|2"},
			records: []message{bare.flat(1, `"a":"a"`), bare.flat(2, `"a":"a","b":1`), bare.flat(2, `"b":2,"a":"b"`)},
		},
		{
			name: "deletes lack fields", settings: asRows, rows: []string{"3|c"},
			records: []message{
				bare.flat(1, `"a":"a"`), bare.flat(2, `"a":"b"`), bare.flat(1, `"__deleted":"true"`), bare.tombstone(2), bare.flat(3, `"a":"c"`),
			},
		},
		{
			name: "dropped field", settings: asRows + ", include: [id, a]", rows: []string{"1|b"},
			records: []message{bare.flat(1, `"a":"a","b":1`), bare.flat(1, `"a":"b"`)},
		},
		{
			name: "column dropped at the source", settings: asRows, rows: []string{"1|b|1"},
			records: []message{typedOrigin("", "a string", "b int32").flat(1, `"a":"a","b":1`), typedOrigin("", "a string").flat(1, `"a":"b"`)},
		},
		{
			name: "own columns stay", settings: wholeRows, existing: []string{"error text", "own int DEFAULT 7"},
			records: cleared, rows: []string{"1|NULL|7", "2|lost|7", "3|NULL|7"},
		},
		{
			name: "default until the field appears", settings: wholeRows, existing: []string{"n int DEFAULT 7"},
			records: []message{bare.flat(1, ""), bare.flat(2, `"n":1`), bare.flat(3, "")}, rows: []string{"1|7", "2|1", "3|NULL"},
		},
		{
			name: "mapped", settings: wholeRows + ", columns: {error: {name: fault, hash: " + pepper + "}}", records: cleared,
			rows: []string{"1|NULL", "2|" + hashed("lost"), "3|NULL"},
		},
		{name: "whole contacts", settings: wholeRows, records: contacts, rows: []string{"1|NULL|f", "2|NULL|e"}},
		{name: "partial contacts", settings: partialRows, records: contacts, rows: []string{"1|p|f", "2|NULL|e"}},
		{
			name: "log", settings: asRows + ", mode: append", records: contacts[:2],
			rows: []string{"1|p|u|shop.public.log|0|0|NULL", "2|NULL|u|shop.public.log|0|1|e"},
		},
		{
			name: "new name asked", settings: asRows, records: contacts[:2], rows: []string{"1|p"},
			blocks: []string{`if "email" is its new name`, `{name: "phone"}`},
		},
		{name: "new name", settings: asRows + ", columns: {email: {name: phone}}", records: contacts, rows: []string{"1|f", "2|e"}},
	})
}

func plainRow(topic string, partition int32, id int, members string) *kgo.Record {
	record := origin{}.flat(id, members).record(topic)
	record.Partition = partition
	return record
}

// The key moves to a partition that has never had the field, and which a new worker reads.
func TestAbsentFieldInAnotherPartition(t *testing.T) {
	s := newScene(t)
	s.config["events"] = "rows"
	i := s.items("items", 2)
	s.produce(plainRow(i.Topic(), 0, 1, `"error":"late"`))
	s.drain(0)
	s.produce(plainRow(i.Topic(), 1, 1, ""))
	holds(t, finalError(t, s.drain(exitBlocked)), absentQuestion...)
	s.wantRows(i.table, "1|late")
	s.config["absent"] = "set_null"
	s.drain(0)
	s.wantRows(i.table, "1|NULL")
}

func TestRowsFromBeforeAFieldAreReadAgainWithoutAQuestion(t *testing.T) {
	s := newScene(t)
	s.config["events"] = "rows"
	i := s.items("items", 1)
	s.produce(plainRow(i.Topic(), 0, 1, `"a":1`), plainRow(i.Topic(), 0, 2, `"a":2,"b":2`))
	s.drain(0)
	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	s.drain(0)
	s.wantRows(i.table, "1|1|NULL", "2|2|2")
}

// Without their notes, the rows are as an earlier release has left them. The newest lacks the field too.
func TestFieldsOfRowsWithoutNotesAreFoundInTheLog(t *testing.T) {
	s := newScene(t)
	s.config["events"], s.config["absent"] = "rows", "keep"
	i := s.items("items", 1)
	s.target.create(i.table, "name text", "error text", "own int DEFAULT 7")
	s.produce(plainRow(i.Topic(), 0, 1, `"name":"a","error":"late"`), plainRow(i.Topic(), 0, 2, `"name":"b"`))
	s.drain(0)
	s.target.exec("DROP TABLE %s", strings.Replace(s.positionsTable(), "positions", "notes", 1))
	delete(s.config, "absent")
	s.produce(plainRow(i.Topic(), 0, 1, `"name":"c"`))
	holds(t, finalError(t, s.drain(exitBlocked)), absentQuestion...)
	s.config["absent"] = "set_null"
	s.drain(0)
	s.wantRows(i.table, "1|c|NULL|7", "2|b|NULL|7")
	equal(t, "the verdict", s.verify(0).Verdict, "equal")
}

func TestRepairClearsFieldsThatWereKept(t *testing.T) {
	s := newScene(t)
	s.config["events"], s.config["absent"] = "rows", "keep"
	i := s.items("items", 1)
	s.produce(plainRow(i.Topic(), 0, 1, `"error":"late"`), plainRow(i.Topic(), 0, 1, ""))
	s.drain(0)
	equal(t, "the verdict", s.verify(0).Verdict, "equal")
	s.config["absent"] = "set_null"
	s.wantFixed("different 0@1 [error]")
	s.wantRows(i.table, "1|NULL")
}
