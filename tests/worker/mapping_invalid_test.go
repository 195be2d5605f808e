package worker_test

import (
	"fmt"
	"testing"
)

func TestInvalidValues(t *testing.T) {
	const cannot, both, postgres = "", false, true
	var scenarios []scenario
	for _, c := range []struct {
		postgresOnly                               bool
		name, kind, column, value, reason, clamped string
	}{
		{both, "range", "int64", "smallint", "-40000", "out of range", "-32768"},
		{both, "digits", "bytes org.apache.kafka.connect.data.Decimal scale=3", "numeric(4,2)", "-1.235", "would be rounded", "-1.24"},
		{both, "overflow", "bytes org.apache.kafka.connect.data.Decimal scale=3", "numeric(4,2)", "99.995", "out of range", "99.99"},
		{postgres, "length", "string", "varchar(3)", `"äöü` + private + `"`, "too long", "äöü"},
		{both, "nanoseconds", "int64 io.debezium.time.NanoTimestamp", "timestamp", "-1", "would be rounded", "1969-12-31 23:59:59.999999"},
		{postgres, "nul", "string", "text", `"a\u0000b"`, "NUL", "a\ufffdb"},
		{postgres, "nul in json", "string io.debezium.data.Json", "jsonb", `"[\"\\u0000\"]"`, "NUL", "[\"\ufffd\"]"},
		{postgres, "nul in an array", "[]string", "text[]", `["\u0000"]`, "NUL", "{\ufffd}"},
		{postgres, "utf8", "string", "text", "\"a\xffb\"", "UTF-8", "a\ufffdb"},
		{both, "utf8 and escape", "string", "text", "\"a\xff\\\\\"", "UTF-8", "a\ufffd\\"},
		{both, "surrogate", "string", "text", `"a\ud83db"`, "UTF-8", "a\ufffdb"},
		{postgres, "surrogate in an array", "[]string", "text[]", `["\ud83d"]`, "no valid text[]", cannot},
		{both, "nan", "double", "bigint", `"NaN"`, "NaN", cannot},
		{both, "wrong type", "int32", "integer", `"` + private + `"`, "no valid integer", cannot},
		{both, "uuid", "string io.debezium.data.Uuid", "uuid", `"` + private + `"`, "no valid uuid", cannot},
		{both, "inet", "string", "inet", `"` + private + `"`, either("the server refuses", "no such address"), cannot},
		{postgres, "json", "string io.debezium.data.Json", "jsonb", `"{` + private + `"`, "the server refuses", cannot},
		{postgres, "check", "int32", "integer CHECK (v > 0)", "-1", "CHECK", cannot},
	} {
		o := typedOrigin("postgresql", "v "+c.kind, "n int32")
		refused := scenario{
			name: c.name, postgresOnly: c.postgresOnly, existing: []string{"v " + c.column, "n int"},
			records: []message{o.create(1, `"v":null,"n":1`), o.create(2, `"v":`+c.value+`,"n":2`), o.create(3, `"v":null,"n":3`)},
			rows:    []string{"1|NULL|1"}, pauses: []string{`"offset":1`, `"column":"v"`, c.reason},
		}
		if c.name == "range" {
			refused.settings = "columns: {v: {invalid: error}}" // or the column would be widened
		}
		nulled, clamped := refused, refused
		nulled.name, nulled.settings = c.name+" set_null", "columns: {v: {invalid: set_null}}"
		nulled.rows, nulled.pauses = []string{"1|NULL|1", "2|NULL|2", "3|NULL|3"}, nil
		clamped.name, clamped.settings = c.name+" clamp", `columns: {"*": {invalid: clamp}}`
		refused.settled = nulled.rows
		if c.clamped != cannot {
			clamped.rows, clamped.pauses = []string{"1|NULL|1", "2|" + c.clamped + "|2", "3|NULL|3"}, nil
			refused.settled = clamped.rows
		}
		if c.name == "check" {
			refused.differs, nulled.differs = "different 0@1 [v]", "different 0@1 [v]"
		}
		scenarios = append(scenarios, refused, nulled, clamped)
	}
	o := typedOrigin("postgresql", "a string", "b string")
	for _, policy := range []string{"set_null", "clamp"} {
		scenarios = append(scenarios, scenario{
			name: "key " + policy, settings: asRows + `, columns: {"*": {invalid: ` + policy + "}}", existing: []string{"a text"},
			records: []message{{`{"id":1.5}`, `{"a":"x"}`}}, pauses: []string{`"column":"id"`, "would be rounded"},
		})
	}
	runTogether(t, append(scenarios, []scenario{
		{
			name: "later entry wins", settings: `columns: {"*": {invalid: set_null}, b: {invalid: error}}`,
			existing: []string{"a varchar(1)", "b varchar(1)"},
			records:  []message{o.create(1, `"a":"xx","b":"y"`), o.create(2, `"a":"x","b":"yy"`)},
			rows:     []string{"1|NULL|y"}, pauses: []string{`"column":"b"`},
		},
		{
			name: "not null", settings: "columns: {a: {invalid: set_null}}", existing: []string{"a varchar(1) NOT NULL", "b text"},
			records: []message{o.create(1, `"a":"xx"`)}, pauses: []string{"NOT NULL"},
		},
		{
			name: "two refused in a row", settings: `columns: {"*": {invalid: set_null}}`, existing: []string{"a inet", "b inet"},
			records: []message{o.create(1, `"a":"x","b":"y"`), o.create(2, `"a":"::1","b":"y"`)}, rows: []string{"1|NULL|NULL", "2|::1|NULL"},
		},
	}...))
}

func TestInvalidValuesAreCounted(t *testing.T) {
	o := typedOrigin("postgresql", "short_a string", "short_b string", "address string", "body string")
	y := scenario{
		name: "counted", existing: []string{"short_a varchar(1)", "short_b varchar(1)", "address inet", "body text"},
		settings: `columns: {"*": {invalid: set_null}, "short_?": {invalid: clamp}}`,
		records:  []message{o.create(9, `"short_a":"a","short_b":"bb","address":"nowhere"`), o.update(8, `"body":`+unavailable)},
		rows:     []string{"9|a|b|NULL|NULL", "8|NULL|NULL|NULL|NULL"},
	}
	for id := range 3 {
		y.records, y.rows = append(y.records, o.create(id, `"short_a":"aa"`)), append(y.rows, fmt.Sprintf("%d|a|NULL|NULL|NULL", id))
	}
	s := newScenarioSet(t, []scenario{y})
	for _, step := range s.steps() {
		s.produce(step...)
	}
	w := s.run()
	s.catchUp()
	s.wantRows(s.table(y), y.rows...)
	const metric = "tailrace_invalid_values_total"
	table := either(`table="public.counted"`, `table="counted"`)
	s.waitMetric(w, 3, metric, table, `column="short_a"`, `action="clamp"`)
	s.waitMetric(w, 1, metric, table, `column="short_b"`, `action="clamp"`)
	s.waitMetric(w, 1, metric, table, `column="address"`, `action="set_null"`)
	s.waitMetric(w, 1, metric, table, `column="body"`, `action="set_null"`)
	s.waitMetric(w, 6, metric)
}
