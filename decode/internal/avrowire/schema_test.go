package avrowire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

func record(name string, types ...string) string {
	fields := make([]string, len(types))
	for i, fieldType := range types {
		fields[i] = fmt.Sprintf(`{"name":"f%d","type":%s}`, i, fieldType)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func nestedArrays(depth int, items string) string {
	return strings.Repeat(`{"type":"array","items":`, depth) + items + strings.Repeat("}", depth)
}

// doubling is a short schema that has 2^levels nulls.
func doubling(levels int) string {
	text := record("T0", `"null"`)
	for level := range levels {
		text = record(fmt.Sprint("T", level+1), text, fmt.Sprintf(`"T%d"`, level))
	}
	return text
}

// oddSchemas are those that goavro refuses or reads otherwise, each with a datum and its cells.
var oddSchemas = map[string]struct{ text, data, cells string }{
	"optional decimal with a default": {`[{"type":"bytes","logicalType":"decimal","precision":4,"scale":2,"connect.default":"\u00ff"},"null"]`,
		"\x00\x02\x7b", `"123"`},
	"negative scale": {`{"type":"bytes","logicalType":"decimal","precision":2,"scale":-3,
		"connect.name":"org.apache.kafka.connect.data.Decimal",
		"connect.parameters":{"scale":"-3"}}`, "\x02\x05", `"5"`},
	"empty decimal":      {`{"type":"bytes","logicalType":"decimal","precision":4}`, "\x00", "malformed"},
	"int8 past its end":  {`{"type":"int","connect.type":"int8"}`, "\x80\x02", "malformed"},
	"int16 at its start": {`{"type":"int","connect.type":"int16"}`, "\xff\xff\x03", "-32768"},
	"map as entries": {`{"type":"array","items":` + record("io.confluent.connect.avro.MapEntry", `"int"`, `"string"`) + "}",
		"\x02\x06\x02a\x00", `[3 "a"]`},
	"unsanitised names": {`{"type":"record","name":"my-shop.Value","fields":[{"name":"größe$","type":"int"}]}`, "\x02", "[1]"},
	"a field's own notes": {
		`{"type":"record","name":"A","fields":[{"name":"a","type":"int","precision":"10","size":"small","symbols":3}]}`, "\x02", "[1]",
	},
	"a dotted name is a full one": {record("a.Root", record("b.T", `"int"`), record("a.b.T", `"string"`), `"b.T"`), "\x02\x00\x00",
		`[[1] [""] [0]]`},
	"a list": {record("List", `"int"`, `["null","List"]`), "\x02\x02\x04\x00", "[1 [2 null]]"},
	"a map of trees with a repeated key": {
		record("Tree", `{"type":"map","values":"Tree"}`), "\x06\x02b\x00\x02a\x00\x02b\x00\x00", `[["a" [[]] "b" [[]] "b" [[]]]]`,
	},
	"as deep as may be": {nestedArrays(connect.MaxDepth, `"int"`), "\x00", "[]"},
}

func TestOddSchemasAreRead(t *testing.T) {
	for name, schema := range oddSchemas {
		plan, err := Compile(schema.text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, err := read(plan, []byte(schema.data)); got != schema.cells || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, schema.cells)
		}
	}
}

func TestReusedRecordHasOnlyItsOwnFieldsParameters(t *testing.T) {
	plan := mustCompile(t, `{"type":"record","name":"Value","fields":[
		{"name":"first","type":["null",{"type":"record","name":"Geometry","fields":[],"connect.parameters":{"type":"BOX"}}]},
		{"name":"bare","type":["null","Geometry"]},
		{"name":"own","type":["null","Geometry"],"connect.parameters":{"type":"LSEG"}}]}`)
	for i, want := range []string{"BOX", "", "LSEG"} {
		if field := plan.Schema.Fields[i]; field.Schema.Parameters["type"] != want {
			t.Errorf("%s has the parameters %v, want the type %q", field.Name, field.Schema.Parameters, want)
		}
	}
}

// badSchemas are by what their errors say.
var badSchemas = map[string][]string{
	"no Avro schema": {"", "{}", "7", `syntax = "proto3";`, `{"type":"array"}`, `{"type":"fixed","name":"F","size":-1}`, `["int"`,
		`{"type":"record","fields":[{}]}`},
	"not defined":       {`"Missing"`, record("a.A", record("b.B"), `"B"`)},
	"more than 64 deep": {nestedArrays(connect.MaxDepth+1, `"int"`), strings.Repeat("[", 1000) + strings.Repeat("]", 1000)},
	"200000 parts":      {doubling(20), record("Wide", strings.Fields(strings.Repeat(`["null","Wide"] `, 1000))...)},
	"no usable scale":   {`{"type":"bytes","logicalType":"decimal","scale":4294967296}`},
}

func TestBadSchemasAreRefused(t *testing.T) {
	wantRefused := func(text, complaint string) {
		if _, err := Compile(text); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.100s: got %v, want %q", text, err, complaint)
		}
	}
	for complaint, texts := range badSchemas {
		for _, text := range texts {
			wantRefused(text, complaint)
		}
	}
	wantRefused(record("Wide", strings.Fields(strings.Repeat(`"int" `, connect.MaxFields+1))...), "10000 fields")
}

func FuzzCompile(f *testing.F) {
	for _, schema := range oddSchemas {
		f.Add(schema.text, []byte(schema.data))
	}
	for _, texts := range badSchemas {
		for _, text := range texts {
			f.Add(text, []byte{})
		}
	}
	f.Add(everyType, []byte(everyValue))
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		if plan, err := Compile(text); err == nil {
			wantReadWholeOrRefused(t, plan, data)
		}
	})
}
