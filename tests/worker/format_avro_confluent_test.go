package worker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// Each context counts its ids from 1, so here one id stands for three schemas that read the same bytes.
func TestAvroSchemaIsTakenFromItsContext(t *testing.T) {
	s := newScene(t)
	registry := harness.NewRegistry(t, nil)
	s.config["schema_registry.url"] = registry.URL
	columns := map[string]string{"": "name", ":.eu:": "city", ":.us:": "state"}
	for context, column := range columns {
		a := &avroTopic{items: s.items(column, 1), registry: registry}
		a.key = a.writerUnder(context+a.Topic()+"-key", avroKey)
		row := avroRow(fmt.Sprintf(`{"name":%q,"type":"string"}`, column))
		a.value = a.writerUnder(context+a.Topic()+"-value", avroEnvelope(row, avroSource))
		equal(t, "the id", a.value.schema.ID, 2)
		s.produce(a.event("c", 1, fmt.Sprintf(`%q:"x"`, column)))
	}
	s.drain(0)
	for _, column := range columns {
		got, want := s.target.columns(s.target.table(column), "id bigint, "+column+" text")
		equal(t, "the columns", got, want)
		s.wantRows(s.target.table(column), "1|x")
	}
}

// writerUnder takes the schema's whole subject.
func (a *avroTopic) writerUnder(subject, schema string) avroWriter {
	aside := avroTopic{items: a.items, registry: harness.NewRegistry(a.scene.t, nil)}
	w := aside.writer("aside", schema)
	w.schema = a.registry.Register(subject, schema)
	return w
}

func TestAvroSubjectNeedNotBeNamedAfterItsTopic(t *testing.T) {
	s := newScene(t)
	a := s.avroItems(nil)
	a.registry.RequireSubjects()
	a.value = a.writerUnder("com.example.Item", avroEnvelope(avroRow(`{"name":"name","type":["null","string"]}`), avroSource))
	a.replay()
}

func encryptingRule(more string) string {
	return `,"ruleSet":{"domainRules":[{"name":"hide","kind":"TRANSFORM","mode":"WRITEREAD","type":"ENCRYPT"` + more + `}]}`
}

func TestAvroEncryptedFieldBlocksUntilDropped(t *testing.T) {
	type sealed struct{ field, value, extras string }
	const tagged = `"type":"string","confluent:tags":["PII"]`
	byTag := encryptingRule(`,"tags":["PII"]`)
	inScenes(t, map[string]sealed{
		"tagged in the schema":   {tagged, `"c2VhbGVk"`, byTag},
		"tagged in the metadata": {`"type":"string"`, `"c2VhbGVk"`, byTag + `,"metadata":{"tags":{"**.ss*":["PII"]}}`},
		"a part of the column": {
			`"type":{"type":"record","name":"Card","fields":[{"name":"digits",` + tagged + `}]}`, `{"digits":"c2VhbGVk"}`, byTag,
		},
	}, func(s *scene, c sealed) {
		a := s.avroItems(nil)
		a.value = a.writer("value", avroEnvelope(avroRow(avroItemFields+`,{"name":"ssn",`+c.field+`}`), avroSource))
		a.value.schema.Extras = c.extras
		s.produce(a.event("c", 1, `"name":{"string":"a"},"ssn":`+c.value))
		s.command("check").Want(s.t, exitBlocked, "ciphertext")
		holds(s.t, finalError(s.t, s.drain(exitBlocked)), `column "ssn"`, "ciphertext", "drop: true")
		s.wantRows(a.table)

		s.config["tables"] = `[{topic: "*", columns: {ssn: {drop: true}}}]`
		s.drain(0)
		s.wantRows(a.table, "1|a")
	})
}

func TestAvroRulesThatEncryptEverythingBlock(t *testing.T) {
	inScenes(t, map[string]string{
		"every field": encryptingRule(""),
		"the payload": `,"ruleSet":{"encodingRules":[{"name":"hide","kind":"TRANSFORM","mode":"WRITEREAD","type":"ENCRYPT_PAYLOAD"}]}`,
	}, func(s *scene, extras string) {
		a := s.avroItems(nil)
		a.value.schema.Extras = extras
		s.produce(a.create(1))
		holds(s.t, finalError(s.t, s.drain(exitBlocked)), `the schema's rule "hide"`, "holds the key")
		s.wantRows(a.table)
	})
}

func TestAvroRulesThatLeaveValuesAlonePass(t *testing.T) {
	s := newScene(t)
	a := s.avroItems(nil)
	a.value.schema.Extras = `,"ruleSet":{"domainRules":[{"name":"valid","kind":"CONDITION","mode":"WRITEREAD","type":"CEL"},
		{"name":"off","kind":"TRANSFORM","mode":"WRITEREAD","type":"ENCRYPT","disabled":true},
		{"name":"unused","kind":"TRANSFORM","mode":"WRITEREAD","type":"ENCRYPT","tags":["PII"]}]}`
	a.replay()
}

// Confluent's serializers leave out the length of a datum that is only bytes, and Apicurio's do not.
func TestAvroKeyOfBytes(t *testing.T) {
	inScenes(t, map[string]bool{"Confluent": true, "Apicurio": false}, func(s *scene, isBare bool) {
		a := s.avroItems(nil)
		s.config["events"], s.config["tables"] = "rows", "[{topic: '*', key: [id]}]"
		a.key = a.writer("key", `"bytes"`)
		a.value = a.writer("value", `{"type":"record","name":"Value","fields":[{"name":"name","type":"string"}]}`)
		if isBare {
			a.key.frame = func(side string, schema *harness.Schema, datum []byte) ([]byte, kgo.RecordHeader) {
				return confluentPrefix(side, schema, slices.Delete(datum, 0, 1))
			}
		} else {
			avroSetUp{value: apicurioHeader("globalId", globalID), apicurio: "v2"}.apply(a)
		}
		const looksPrefixed = "\x02\xff"
		s.produce(a.record(avroLatin1(looksPrefixed), `{"name":"a"}`), a.record(avroLatin1("\xfe"), `{"name":"b"}`),
			a.record(avroLatin1("gone"), `{"name":"c"}`), a.record(avroLatin1("gone"), ""))
		s.drain(0)
		s.wantRows(a.table, `a|\x02ff`, `b|\xfe`)
	})
}
