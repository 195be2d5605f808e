package decode_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// reading is a topic of two partitions, whose column v may be declared and may exist.
type reading struct {
	envelopes bool
	key       []string
	declared  string
	existing  change.Type
}

// want decodes records, each as "KEY => VALUE", and looks for part in what comes of the last one, or in the warnings.
func (r reading) want(t *testing.T, part string, records ...string) (got string) {
	t.Helper()
	var warnings string
	decoder := decode.New(decode.Options{
		Envelope: envelopeOf(!r.envelopes), Key: r.key, InferTypes: true, Warn: func(_, message string) { warnings += " warning: " + message },
		Column: func(name string) decode.ColumnOptions {
			return decode.ColumnOptions{Type: map[string]string{"v": r.declared}[name]}
		},
	})
	var columns []change.Column
	if r.existing.Kind != change.Unknown {
		columns = []change.Column{{Name: "v", Type: r.existing}}
	}
	decoder.SetTarget(columns, 2)
	stream := decoder.NewStream()
	for _, text := range records {
		key, value, _ := strings.Cut(text, " => ")
		var c change.Change
		err := stream.Decode(&kgo.Record{Key: []byte(key), Value: []byte(value)}, 0, &c)
		got = outcome(&c, err)
		if fault, ok := errors.AsType[*change.Fault](err); ok {
			got = fmt.Sprintf("%s: %s; %s", fault.Class, got, fault.Remedy)
		}
	}
	got += warnings
	if !strings.Contains(got, part) {
		t.Errorf("%+v reads %.200q\nas %.500s\nwant %s", r, records, got, part)
	}
	return got
}

func envelopeOf(rows bool) decode.Envelope {
	if rows {
		return decode.RowEnvelope{}
	}
	return decode.DebeziumEnvelope{}
}

const keyOne = `{"id":1} => `

// typed is a struct with the one field v, whose schema has these members.
func typed(schema, value string) string {
	return `{"schema":{"type":"struct","name":"V","fields":[{"field":"v",` + schema + `}]},"payload":{"v":` + value + "}}"
}

// stored is how an outcome shows that v has a value.
func stored(kind, text string) string { return fmt.Sprintf(`"v" %s %d %s`, kind, change.Value, text) }

func TestEventsOwnUnitWins(t *testing.T) {
	for _, c := range []struct{ name, value, declared, want string }{
		{"Timestamp", "1700000000000", "timestamp_us", stored("timestamp", "2023-11-14 22:13:20")},
		{"Timestamp", "1700000000000", "timestamptz_us", stored("timestamptz", "2023-11-14 22:13:20+00")},
		{"Timestamp", "86400000", "date", stored("date", "1970-01-02")},
		{"Date", "20000", "timestamp_us", stored("timestamp", "2024-10-04 00:00:00")},
		{"Time", "1500", "interval_ns", stored("interval", "P0M0DT0H0M1.5S")},
		{"Time", "1500", "timestamp_us", "cannot be read as"},
		{"Year", "2024", "timestamp_us", "cannot be read as"},
		{"Date", "-1", "uint64", "cannot be read as"},
	} {
		reading{declared: c.declared}.want(t, c.want, keyOne+typed(`"type":"int64","name":"io.debezium.time.`+c.name+`"`, c.value))
	}
}

func TestFlatRowsKeyedByTheConfig(t *testing.T) {
	byV := reading{key: []string{"v"}}
	byV.want(t, "may hold an invented value", keyOne+`{"id":1,"v":0,"__deleted":"true"}`)
	byV.want(t, stored("integer", "0"), `{"v":0} => {"id":1,"v":0,"__deleted":"true"}`)
	byV.want(t, "blocked: the records have no key and the topic has several partitions", ` => {"v":1}`)
}

func TestRowsThatResembleDebeziumsRecords(t *testing.T) {
	for _, row := range []string{
		`{"op":"login","source":"web","message":"hi"}`, `{"op":"m","source":{},"message":{},"user":"x"}`, `{"op":"add","source":{"app":"web"}}`,
		`{"ts_ms":1}`, `{"ts_ms":"noon"}`, `{"status":"open","id":1,"event_count":2,"data_collections":[]}`,
		`{"source":"a","databaseName":"b","ddl":"c","tableChanges":1}`,
	} {
		reading{}.want(t, fmt.Sprint(change.Upsert, ` "`), keyOne+row)
	}
	for _, key := range []string{`{"serverName":"shop"}`, `Struct{serverName=shop}`} {
		if got := (reading{}).want(t, "", key+` => {"ts_ms":1}`); got != fmt.Sprint(change.Skip) {
			t.Errorf("a heartbeat with the key %s is read as %s", key, got)
		}
	}
	reading{}.want(t, "are Debezium's envelopes", keyOne+`{"before":null,"after":null,"source":{},"op":"d"}`)
}

func TestBareKeysStayApart(t *testing.T) {
	const row, remedy = ` => {"n":1}`, `{"v": {type: text}}`
	byV, bigint := []string{"v"}, change.SignedInteger(64)
	for _, key := range []string{"007", "7.0", "+7", "7e0", " 7", "-0", "true"} {
		reading{key: byV, existing: bigint}.want(t, remedy, key+row)
		reading{key: byV, existing: bigint, declared: "text"}.want(t, remedy, key+row)
		reading{key: byV}.want(t, remedy, `7 => {"v":7}`, key+" => null")
		reading{key: byV}.want(t, stored("text", key), key+row)
	}
	reading{key: byV, existing: bigint}.want(t, stored("integer", "-70"), "-70"+row)
	reading{key: byV, existing: change.Type{Kind: change.Decimal}}.want(t, stored("decimal", "0.05"), "0.05"+row)
	reading{key: byV, existing: bigint, declared: "int64"}.want(t, stored("integer", "7"), "007"+row)
}

func TestBinaryKeysAreNamed(t *testing.T) {
	for _, key := range []string{"\x00\x00\x01\x8b\xcf\xe5\x68\x00", "\x00\x00\x00\x00\x00\x00\x00\x07"} {
		reading{key: []string{"v"}}.want(t, "LongSerializer", key+` => {"n":1}`)
	}
}

func TestObjectsInRowsAreNotGuessed(t *testing.T) {
	const object = `{"scale":2,"value":"BNI="}`
	record := keyOne + `{"v":` + object + "}"
	reading{}.want(t, stored("json", object), record)
	reading{declared: "json"}.want(t, stored("json", object), record)
	reading{existing: change.Type{Kind: change.Text, Native: change.AnyString}}.want(t, stored("json", object), record)
	reading{declared: "text[]"}.want(t, "BNI=", keyOne+`{"v":[`+object+"]}")
	reading{}.want(t, stored("json", `{"wkb"`), keyOne+`{"v":{"wkb":"good","srid":1}}`)
	reading{declared: "decimal"}.want(t, stored("decimal", "12.34"), record)
	reading{existing: change.Type{Kind: change.Decimal}}.want(t, stored("decimal", "12.34"), record)
}

func TestColumnTypesAreNoDeclarations(t *testing.T) {
	for text, want := range map[string]string{"numeric(12,2)": "digits in a string", "NUMERIC": "base64", "jsonb": "not a type",
		"bytes": "not a type"} {
		if err := decode.CheckType(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}

func TestDeclaredFloatsAreNotRounded(t *testing.T) {
	for _, text := range []string{"9007199254740993", "1e-999"} {
		reading{declared: "float64"}.want(t, fmt.Sprint(`"v" float64 `, change.Malformed), keyOne+`{"v":"`+text+`"}`)
	}
	for _, text := range []string{"0.1", "NaN", "-Infinity"} {
		reading{declared: "float64"}.want(t, stored("float64", text), keyOne+`{"v":"`+text+`"}`)
	}
}

func TestNestedKeyMustHaveTheRowsType(t *testing.T) {
	const narrow = `"type":"struct","fields":[{"field":"a","type":"int32"}]`
	const wide = `"type":"struct","fields":[{"field":"a","type":"int32"},{"field":"b","type":"int32","optional":true}]`
	arrayOf := func(items string) string { return typed(`"type":"array","items":{`+items+"}", `[{"a":1}]`) }
	reading{}.want(t, "differs from the row's", typed(narrow, `{"a":1}`)+" => "+typed(wide, `{"a":1}`))
	reading{}.want(t, "differs from the row's", arrayOf(narrow)+" => "+arrayOf(wide))
	reading{}.want(t, stored("struct[]", `[{"a":1}]`), arrayOf(narrow)+" => "+arrayOf(narrow))
}

func TestRepeatedNamesAreBounded(t *testing.T) {
	record := func(nameBytes int) string {
		items := `{"type":"struct","fields":[{"field":"` + strings.Repeat("n", nameBytes) + `","type":"int32","optional":true}]}`
		return keyOne + typed(`"type":"array","items":`+items, "[{}"+strings.Repeat(",{}", 2500)+"]")
	}
	reading{}.want(t, "long field names", record(15_000))
	reading{}.want(t, stored("struct[]", `[{"nnn`), record(100))
}

func TestBothImagesGiveAColumnItsType(t *testing.T) {
	update := func(before, after string) string {
		return keyOne + `{"before":{"id":1,"v":` + before + `},"after":{"id":1,"v":` + after + `},"op":"u"}`
	}
	integers := reading{envelopes: true, key: []string{"id"}, existing: change.ArrayOf(change.SignedInteger(32))}
	integers.want(t, stored("integer[]", "[]"), update("[1]", "[]"))
	integers.want(t, stored("integer[]", "[null]"), update("[1]", "[null]"))
	integers.want(t, stored("integer[]", "[1]"), update("[]", "[1]"))
	reading{envelopes: true, key: []string{"id"}}.want(t, stored("decimal", "1"), update("1.5", "1"))
}

func TestRowsAreNotConvertedUnasked(t *testing.T) {
	boolean, text := change.Type{Kind: change.Bool}, change.Type{Kind: change.Text, Unicode: true}
	for _, c := range []struct {
		column                  change.Type
		value, declared, result string
	}{
		{change.SignedInteger(64), "true", "int64", stored("integer", "1")},
		{boolean, `"0"`, "boolean", stored("boolean", "false")},
		{boolean, "1", "boolean", stored("boolean", "true")},
		{text, "1e3", "text", stored("text", "1000")},
		{text, "true", "text", stored("text", "true")},
		{change.Type{Kind: change.JSON}, `"123"`, "json", stored("json", "123")},
		{change.ArrayOf(boolean), "[1]", "boolean[]", stored("boolean[]", "[true]")},
	} {
		row := `{"v":` + c.value + "}"
		reading{existing: c.column}.want(t, fmt.Sprintf("{type: %q}", c.declared), keyOne+row)
		reading{existing: c.column, declared: c.declared}.want(t, c.result, keyOne+row)
		reading{existing: c.column, envelopes: true}.want(t, fmt.Sprint(change.Upsert, ` "v"`), keyOne+`{"op":"c","after":`+row+"}")
	}
}

func TestNullPayloadDeletesAfterAnyRecord(t *testing.T) {
	const null = keyOne + `{"schema":null,"payload":null}`
	reading{}.want(t, fmt.Sprint(change.Delete, ` "`), null)
	reading{}.want(t, fmt.Sprint(change.Delete, ` "`), keyOne+`{"schema":"v1","payload":"x"}`, null)
}

func TestDeclaredTimestamptzIsInUTCUnlessZoned(t *testing.T) {
	for _, text := range []string{"2024-01-01T00:00:00", "2024-01-01T02:00:00+02:00"} {
		reading{declared: "timestamptz"}.want(t, stored("timestamptz", "2024-01-01 00:00:00+00"), keyOne+`{"v":"`+text+`"}`)
	}
}
