package worker_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	placeholderText = "__debezium_unavailable_value"
	unavailable     = `"` + placeholderText + `"`
	unchangedBody   = `"body":` + unavailable
)

var (
	articles    = typedOrigin("postgresql", "body string", "n int32")
	orphanError = []string{`"column":"body"`, "no row to take it from", "REPLICA IDENTITY FULL"}
)

func TestUnchangedCells(t *testing.T) {
	o, two := articles, typedOrigin("postgresql", "body string", "note string")
	written, touched := o.create(1, `"body":"text","n":1`), o.update(1, unchangedBody+`,"n":2`)
	const setNull = "columns: {body: {invalid: set_null}}"
	keyChange := []message{written, o.delete(1), o.tombstone(1), o.create(2, unchangedBody+`,"n":1`)}
	runScenarios(t, []scenario{
		{name: "kept", records: []message{written, touched, o.update(1, unchangedBody+`,"n":3`)}, rows: []string{"1|text|3"}},
		{name: "changed between", records: []message{written, touched, o.update(1, `"body":"new","n":3`), touched}, rows: []string{"1|new|2"}},
		{name: "null is kept", records: []message{written, o.update(1, `"body":null,"n":3`), touched}, rows: []string{"1|NULL|2"}},
		{name: "not null", existing: []string{"body text NOT NULL", "n int"}, records: []message{written, touched}, rows: []string{"1|text|2"}},
		{name: "set_null keeps it too", settings: setNull, records: []message{written, touched}, rows: []string{"1|text|2"}},
		{
			name: "in turn", rows: []string{"1|b|y"},
			records: []message{two.create(1, `"body":"a","note":"x"`), two.update(1, `"body":"b","note":`+unavailable),
				two.update(1, unchangedBody+`,"note":"y"`)},
		},
		{name: "across a new column", records: []message{written,
			typedOrigin("postgresql", "body string", "n int32", "m int32").update(1, unchangedBody+`,"n":2,"m":3`)}, rows: []string{"1|text|2|3"}},
		{name: "after a delete", records: []message{written, o.delete(1), touched},
			pauses: append([]string{`"offset":2`}, orphanError...), settled: []string{"1|NULL|2"}},
		{name: "key change", records: keyChange, pauses: append([]string{`"offset":3`}, orphanError...), settled: []string{"2|NULL|1"}},
		{name: "key change with set_null", settings: setNull, records: keyChange, rows: []string{"2|NULL|1"}},
		{name: "clamp is no way out", settings: "columns: {body: {invalid: clamp}}", records: []message{touched}, pauses: orphanError},
		{name: "sent again", records: []message{written, o.delete(1), touched, o.create(2, `"body":"x","n":1`), o.delete(1)},
			rows: []string{"2|x|1"}},
		{name: "sent again twice", records: []message{touched, touched, o.tombstone(1), written, touched}, rows: []string{"1|text|2"}},
		{name: "sent again and reborn", records: []message{touched, o.delete(1), touched, o.delete(1), written}, rows: []string{"1|text|1"}},
		{name: "whole row follows", records: []message{touched, o.update(1, `"body":"whole","n":3`)}, rows: []string{"1|whole|3"}},
		{name: "another key is deleted", records: []message{touched, o.delete(2)}, pauses: orphanError},
		{name: "appended", settings: "mode: append", records: []message{touched}, pauses: orphanError,
			settled: []string{"1|NULL|2|u|shop.public.appended|0|0"}},
		{name: "flat", settings: asRows, records: []message{o.flat(1, `"body":"text","n":1`), o.flat(1, unchangedBody+`,"n":2`)},
			rows: []string{"1|text|2"}},
		{
			name: "custom", settings: "unavailable_value_placeholder: same", rows: []string{"1|" + placeholderText + "|3"},
			records: []message{written, touched, o.update(1, `"body":"same","n":3`)},
		},
	})
}

func TestUnchangedForms(t *testing.T) {
	quoted := func(text string) string { return `"` + text + `"` }
	inBase64, inHex := quoted(base64.StdEncoding.EncodeToString([]byte(placeholderText))), quoted(hex.EncodeToString([]byte(placeholderText)))
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(placeholderText)), " ", ",")
	const textMap = `{"type":"map","keys":{"type":"string"},"values":{"type":"string"}}`
	var scenarios []scenario
	for _, c := range []struct{ name, connector, kind, column, declared, value, placeholder, want string }{
		{"text", "postgresql", "string", "text", "", `"a"`, unavailable, "a"},
		{"json", "postgresql", "string io.debezium.data.Json", "jsonb", "", `"[1]"`, unavailable, "[1]"},
		{"xml", "postgresql", "string io.debezium.data.Xml", "xml", "", `"<a/>"`, unavailable, "<a/>"},
		{"string numeric", "postgresql", "string", "numeric", "decimal", `"1.5"`, unavailable, "1.5"},
		{"bytes", "postgresql", "bytes", "bytea", "base64", `"AP8="`, inBase64, `\x00ff`},
		{"hex", "postgresql", "string", "bytea", "hex", `"00ff"`, unavailable, `\x00ff`},
		{"texts", "postgresql", "[]string", "text[]", "", `["a"]`, "[" + unavailable + "]", "{a}"},
		{"jsons", "postgresql", "[]string io.debezium.data.Json", "jsonb[]", "", `["1"]`, "[" + unavailable + "]", "{1}"},
		{"byteas", "postgresql", "[]bytes", "bytea[]", "base64[]", `["AP8="]`, "[" + inBase64 + "]", either(`{"\\x00ff"}`, `{\x00ff}`)},
		{"integers", "postgresql", "[]int32", "int[]", "", "[95]", numbers, "{95}"},
		{"bigints", "postgresql", "[]int64", "bigint[]", "", "[]", numbers, "{}"},
		{"dates", "postgresql", "[]int32 io.debezium.time.Date", "date[]", "", "[1]", numbers, "{1970-01-02}"},
		{"uuids", "postgresql", "[]string io.debezium.data.Uuid", "uuid[]", "", "[null]", `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`, "{NULL}"},
		{"hstore map", "postgresql", textMap, "jsonb", "", `{"a":"b"}`, "{" + unavailable + ":" + unavailable + "}", `{"a": "b"}`},
		{"hstore json", "postgresql", "string io.debezium.data.Json", "jsonb", "", `"{}"`,
			fmt.Sprintf("%q", "{"+unavailable+":"+unavailable+"}"), "{}"},
		{"nvarchar max", "sqlserver", "string", "text", "", `"a"`, unavailable, "a"},
		{"varbinary max", "sqlserver", "bytes", "bytea", "base64", `"AP8="`, inBase64, `\x00ff`},
		{"varbinary max in hex", "sqlserver", "string", "bytea", "hex", `"00ff"`, inHex, `\x00ff`},
		{"clob", "oracle", "string", "text", "", `"a"`, unavailable, "a"},
		{"blob in base64", "oracle", "string", "bytea", "base64", `"AP8="`, inBase64, `\x00ff`},
		{"blob in base64url", "oracle", "string", "bytea", "base64url", `"AP8="`, inBase64, `\x00ff`},
	} {
		for name, o := range map[string]origin{"typed ": typedOrigin(c.connector, "v "+c.kind, "n int32"), "bare ": {connector: c.connector}} {
			y := scenario{
				name: name + c.name, existing: []string{"v " + c.column, "n int"}, rows: []string{"1|" + c.want + "|2"},
				records: []message{o.create(1, `"v":`+c.value+`,"n":1`), o.update(1, `"v":`+c.placeholder+`,"n":2`)},
			}
			if c.declared != "" && (o.fields == nil || c.kind == "string") {
				y.settings = fmt.Sprintf("columns: {v: {type: %q}}", c.declared)
			}
			scenarios = append(scenarios, y)
		}
	}
	blobs := typedOrigin("postgresql", "v bytes")
	runScenarios(t, append(scenarios, scenario{
		name: "custom bytes", settings: `unavailable_value_placeholder: "hex:ff00"`, rows: []string{`1|\x01`},
		records: []message{blobs.create(1, `"v":"AQ=="`), blobs.update(1, `"v":"/wA="`)},
	}))
}

// resent is what Debezium sends again after a restart: updates of rows that are gone, among others, and then their deletes.
func resent(count int) (y scenario, deletes []message) {
	y.name = "resent"
	for id := range count {
		y.records = append(y.records, articles.update(id, unchangedBody+`,"n":1`), articles.create(count+id, `"body":"text","n":1`))
		y.rows, deletes = append(y.rows, fmt.Sprintf("%d|text|1", count+id)), append(deletes, articles.delete(id))
	}
	return y, deletes
}

func TestResentUpdatesNeverPause(t *testing.T) {
	y, deletes := resent(500)
	// A new column puts the deletes into another write than the updates.
	wider := typedOrigin("postgresql", "body string", "n int32", "m int32")
	y.records = slices.Concat(y.records, []message{wider.delete(-1)}, deletes)
	for i := range y.rows {
		y.rows[i] += "|NULL"
	}
	runTogether(t, []scenario{y})
}

func TestResentUpdatesResumeWhenTheirDeletesArrive(t *testing.T) {
	y, deletes := resent(300)
	s := newScenarioSet(t, []scenario{y})
	s.produce(slices.Concat(s.steps()...)...)
	w := s.run()
	s.waitEvent(w, "partition paused", `"offset":0`, "no row to take it from")
	s.scenarios[0].records = deletes
	s.produce(slices.Concat(s.steps()...)...)
	s.catchUp()
	s.wantRows(s.table(y), y.rows...)
}
