package decode_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/events"
)

// withV gives the column v settings.
func withV(options decode.Options, v decode.ColumnOptions) decode.Options {
	options.Column = func(name string) decode.ColumnOptions { return map[string]decode.ColumnOptions{"v": v}[name] }
	return options
}

func decodeOne(t *testing.T, options decode.Options, record *kgo.Record) *change.Change {
	t.Helper()
	var c change.Change
	options.InferTypes = true
	decoder := decode.New(options)
	decoder.SetTarget(nil, 1)
	must(t, decoder.NewStream().Decode(record, 0, &c))
	return &c
}

func keyed(value string) *kgo.Record {
	return &kgo.Record{Key: []byte(`{"id":1}`), Value: []byte(value), Timestamp: time.Unix(5, 0)}
}

func wantOutcome(t *testing.T, c *change.Change, part string) {
	t.Helper()
	if got := outcome(c, nil); !strings.Contains(got, part) {
		t.Errorf("got %s\nwant %s", got, part)
	}
}

// Users' stored hashes rest on these spellings.
func TestWhatIsHashed(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	for _, c := range [][3]string{
		{`"type":"string"`, `" Añn "`, " Añn "},
		{`"type":"string"`, `""`, ""},
		{`"type":"bytes"`, `"AP8="`, "\x00\xff"},
		{`"type":"int8"`, `-70`, "-70"},
		{`"type":"double"`, `70.0`, "70"},
		{decimal, `70.00`, "70"},
		{decimal, `0.50`, "0.5"},
		{decimal, `0.00`, "0"},
		{`"type":"boolean"`, `true`, "1"},
		{`"type":"string","name":"io.debezium.data.Uuid"`, `"0B5E8F0E-3F0C-4C55-9A3E-2F6D1C7A9B10"`, "0b5e8f0e-3f0c-4c55-9a3e-2f6d1c7a9b10"},
		{`"type":"int32","name":"io.debezium.time.Date"`, `1`, "1970-01-02"},
		{`"type":"int64","name":"io.debezium.time.Timestamp"`, `1500`, "1970-01-01 00:00:01.5"},
		{`"type":"int64","name":"io.debezium.time.NanoTimestamp"`, `1500000000`, "1970-01-01 00:00:01.5"},
		{`"type":"string","name":"io.debezium.time.ZonedTimestamp"`, `"1970-01-01T02:00:01+02:00"`, "1970-01-01 00:00:01+00"},
	} {
		mac := hmac.New(sha256.New, []byte("k"))
		mac.Write([]byte(c[2]))
		options := withV(decode.Options{Envelope: decode.RowEnvelope{}}, decode.ColumnOptions{Pepper: []byte("k")})
		wantOutcome(t, decodeOne(t, options, keyed(typed(c[0], c[1]))), stored("text", fmt.Sprintf("%x", mac.Sum(nil))))
	}
}

func TestMalformedValueIsNotLeftForClamp(t *testing.T) {
	options := withV(decode.Options{Envelope: decode.RowEnvelope{}}, decode.ColumnOptions{Pepper: []byte("k"), Invalid: change.Clamp})
	if cell := decodeOne(t, options, keyed(`{"v":"secret\ud800"}`)).Cells[0]; cell.State != change.Malformed || cell.Bytes != nil {
		t.Errorf("the cell is %+v", cell)
	}
}

func TestDroppedColumnNeedNotBeDecodable(t *testing.T) {
	value := typed(`"type":"string","parameters":{"__debezium.source.column.type":"BYTEA"}`, `"AA=="`)
	reading{}.want(t, "blocked", keyOne+value)
	table := decodeOne(t, withV(decode.Options{Envelope: decode.RowEnvelope{}}, decode.ColumnOptions{Drop: true}), keyed(value)).Shape
	if len(table.Columns) != 1 || fmt.Sprint(table.SourceNames) != "[v id]" {
		t.Errorf("the table is %+v", table)
	}
}

func TestFlatDeleteSurvivesInclude(t *testing.T) {
	options := decode.Options{Envelope: decode.RowEnvelope{},
		Column: func(name string) decode.ColumnOptions { return decode.ColumnOptions{Drop: name != "id"} }}
	if op := decodeOne(t, options, keyed(`{"id":1,"v":2,"__deleted":"true"}`)).Op; op != change.Delete {
		t.Errorf("the operation is %d", op)
	}
}

func TestAppendedDeleteInventsNothingWithoutItsKey(t *testing.T) {
	table := events.NewTable("a.b.c", []string{"v"}, events.BigintColumn("n"), events.BigintColumn("v"))
	c := decodeOne(t, withV(decode.Options{Mode: change.AppendMode}, decode.ColumnOptions{Drop: true}),
		table.Delete(events.Row{events.Int(1), events.Int(2)}))
	if c.Cells[0].State != change.Null || c.Shape.Columns[1].Name != "_op" {
		t.Errorf("got %s", outcome(c, nil))
	}
}

func TestAppendedTruncateNeedsNoKey(t *testing.T) {
	c := decodeOne(t, decode.Options{Mode: change.AppendMode, Key: []string{"id"}},
		&kgo.Record{Value: []byte(`{"before":null,"after":null,"op":"t"}`)})
	wantOutcome(t, c, `"_op" text 0 t `)
}

func TestKeyReadFromTheRowsMoves(t *testing.T) {
	moved := &kgo.Record{Value: []byte(`{"before":{"v":1},"after":{"v":2},"op":"u"}`)}
	options := withV(decode.Options{Key: []string{"v"}}, decode.ColumnOptions{Pepper: []byte("k")})
	first := decodeOne(t, options, &kgo.Record{Value: []byte(`{"after":{"v":1},"op":"c"}`)})
	if before := decodeOne(t, options, moved).Before; string(before[0].Bytes) != string(first.Cells[0].Bytes) {
		t.Errorf("the old key is %+v", before[0])
	}
	options.IgnoreDeletes = true
	if before := decodeOne(t, options, moved).Before; before != nil {
		t.Errorf("the old key is deleted: %+v", before)
	}
}

func TestTimeWithoutSchemas(t *testing.T) {
	options := decode.Options{Added: []decode.AddedColumn{{Name: "v", From: "$time"}}}
	for source, want := range map[string]string{`{"ts_ms":1001,"ts_us":1001002}`: "01.001002", `{"ts_ms":1001,"ts_us":null}`: "01.001",
		`{}`: "05", `null`: "05"} {
		wantOutcome(t, decodeOne(t, options, keyed(`{"after":{"id":1},"op":"c","ts_ms":9000,"source":`+source+`}`)),
			stored("timestamptz", "1970-01-01 00:00:"+want+"+00"))
	}
}

// Whether the table has the column yet depends on batching.
func TestRowHasNullsOfUnknownType(t *testing.T) {
	options := decode.Options{Envelope: decode.RowEnvelope{}, Added: []decode.AddedColumn{{Name: "v", From: "$row"}}}
	wantOutcome(t, decodeOne(t, options, keyed(`{"a":null,"b":[1]}`)), stored("json", `{"a":null,"b":[1],"id":1}`))
}
