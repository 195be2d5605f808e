package worker_test

import (
	"strings"
	"testing"
)

// avroNode has a date, a decimal and the nodes below it.
const avroNode = `{"type":"record","name":"Node","fields":[
	{"name":"a","type":{"type":"int","logicalType":"date"}},
	{"name":"b","type":["null",{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}]},
	{"name":"c","type":{"type":"array","items":"Node"}}]}`

func TestAvroRecursiveColumnIsJSON(t *testing.T) {
	s := newScene(t)
	a := s.avroItems(nil)
	a.value = a.writer("value", avroEnvelope(avroRow(`{"name":"tree","type":["null",`+avroNode+`]}`), avroSource))
	const tree = `"tree":{"Node":{"a":0,"b":null,"c":[{"a":1,"b":{"bytes":"\u007b"},"c":[{"a":2,"b":null,"c":[]}]}]}}`
	s.produce(a.event("c", 1, tree), a.event("c", 2, `"tree":null`), a.event("c", 3, tree), a.event("d", 3, tree))
	s.drain(0)
	s.wantRows(a.table, "2|NULL",
		`1|{"a": "1970-01-01", "b": null, "c": [{"a": "1970-01-02", "b": 1.23, "c": [{"a": "1970-01-03", "b": null, "c": []}]}]}`)
}

// avroRecursiveRows makes a topic of rows whose type refers to itself.
func (s *scene) avroRecursiveRows(fields string) *avroTopic {
	a := s.avroItems(nil)
	s.config["events"] = "rows"
	a.value = a.writer("value", avroRow(fields))
	return a
}

func TestAvroRecursiveRowHasJSONColumns(t *testing.T) {
	s := newScene(t)
	a := s.avroRecursiveRows(`{"name":"up","type":["null","Value"]},{"name":"down","type":{"type":"array","items":"Value"}}`)
	s.produce(a.record(`{"id":1}`, `{"id":1,"up":{"Value":{"id":2,"up":null,"down":[]}},"down":[{"id":3,"up":null,"down":[]}]}`),
		a.record(`{"id":2}`, `{"id":2,"up":null,"down":[]}`))
	s.drain(0)
	s.wantRows(a.table, `1|{"id": 2, "up": null, "down": []}|[{"id": 3, "up": null, "down": []}]`, "2|NULL|[]")
}

func TestAvroRecursiveValuePastTheDepthLimit(t *testing.T) {
	s := newScene(t)
	a := s.avroRecursiveRows(`{"name":"up","type":["null","Value"]}`)
	chain := func(depth int) string {
		return strings.Repeat(`{"id":1,"up":{"Value":`, depth) + `{"id":1,"up":null}` + strings.Repeat("}}", depth)
	}
	s.produce(a.record(`{"id":1}`, chain(64)), a.record(`{"id":1}`, chain(65)))
	holds(t, finalError(t, s.drain(exitBlocked)), "@1", "recursive value", "more than 64 deep")
	s.wantRows(a.table, "1|"+strings.Repeat(`{"id": 1, "up": `, 64)+"null"+strings.Repeat("}", 64))
}

// Dropping the encrypted column is not enough, since the recursive one has the same field inside it.
func TestAvroRecursiveValueWithAnEncryptedFieldBlocks(t *testing.T) {
	s := newScene(t)
	a := s.avroRecursiveRows(`{"name":"card","type":"string","confluent:tags":["PII"]},{"name":"up","type":["null","Value"]}`)
	a.value.schema.Extras = encryptingRule(`,"tags":["PII"]`)
	s.config["tables"] = `[{topic: "*", columns: {card: {drop: true}}}]`
	s.produce(a.record(`{"id":1}`, `{"id":1,"card":"c2VhbGVk","up":null}`))
	holds(t, finalError(t, s.drain(exitBlocked)), `column "up"`, "ciphertext")
}

func TestAvroRecursiveRowDoesNotExposeAHiddenColumn(t *testing.T) {
	s := newScene(t)
	a := s.avroRecursiveRows(`{"name":"ssn","type":"string"},{"name":"boss","type":["null","Value"]}`)
	s.config["tables"] = `[{topic: "*", columns: {ssn: {drop: true}}}]`
	s.produce(a.record(`{"id":1}`, `{"id":1,"ssn":"`+private+`","boss":{"Value":{"id":2,"ssn":"`+private+`","boss":null}}}`))
	holds(t, finalError(t, s.drain(exitBlocked)), `column "boss"`, `hidden column "ssn"`, "drop: true")
	s.config["tables"] = `[{topic: "*", columns: {ssn: {drop: true}, boss: {drop: true}}}]`
	s.drain(0)
	s.wantRows(a.table, "1")
}
