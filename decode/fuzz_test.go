package decode_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

var declarations = strings.Fields(`boolean int16 int64 uint64 float32 float64 decimal decimal(6,2) text uuid json base64 base64url hex
	bits(10) date time time_us timetz timestamp timestamp_s timestamptz timestamptz_ns interval interval_ms int32[] text[] uuid[] date[]`)

// columnTypes has a column of every kind that a target has, and an array of each.
var columnTypes = func() []change.Type {
	types := []change.Type{
		{Kind: change.Bool}, change.SignedInteger(16), change.SignedInteger(64), {Kind: change.Float32}, {Kind: change.Float64},
		{Kind: change.Decimal, Precision: 6, Scale: 2}, {Kind: change.Decimal, Length: 100, Scale: 50, NaN: true, Infinity: true},
		{Kind: change.Text, Unicode: true}, {Kind: change.Text, Unicode: true, Length: 3, Padded: true}, {Kind: change.Bytes},
		{Kind: change.UUID},
		{Kind: change.Date, Min: -1e6, Max: 1e6, Infinity: true}, {Kind: change.Time, Max: textform.NanosPerDay, Scale: 6},
		{Kind: change.TimeTZ, Max: textform.NanosPerDay}, {Kind: change.Timestamp, Min: -1e11, Max: 1e11, Scale: 3},
		{Kind: change.TimestampTZ, Min: -1e11, Max: 1e11, Scale: 6, Infinity: true}, {Kind: change.Interval, Min: -1e12, Max: 1e12, Scale: 6},
		{Kind: change.JSON, Unicode: true, Native: "jsonb"}, {Kind: change.Bits, Length: 10},
		{Kind: change.Opaque, Unicode: true, Native: "hstore"}, {Kind: change.Opaque, Unicode: true, Native: "geometry"},
	}
	for _, t := range types {
		types = append(types, change.ArrayOf(t))
	}
	return types
}()

// variedDecoder takes its options from the bits of flags. The column v may be declared, and may exist.
func variedDecoder(flags, declared, existing uint8) *decode.Decoder {
	options := decode.Options{Envelope: envelopeOf(flags&1 != 0), Column: func(name string) (column decode.ColumnOptions) {
		if name == "v" && declared > 0 {
			column.Type = declarations[int(declared-1)%len(declarations)]
		}
		if name == "v" && flags&64 != 0 {
			column.Pepper = []byte("k")
		}
		column.Drop = name == "id" && flags>>6 == 3
		return column
	}}
	options.InferTypes, options.Absent = true, decode.AbsentIsKept // a record's outcome must not depend on those before it
	if flags&128 != 0 {
		options.Mode, options.Added = change.SoftDeleteMode, []decode.AddedColumn{{Name: "doc", From: "$row"}, {Name: "at", From: "$time"}}
	}
	if flags&2 != 0 {
		options.Mode = change.AppendMode
	}
	options.Key = [][]string{nil, {"id"}, {"v"}, {"id", "v"}}[flags>>2&3]
	if flags&16 != 0 {
		options.Placeholder = "hex:61"
	}
	var columns []change.Column
	if existing > 0 {
		columns = []change.Column{{Name: "v", Type: columnTypes[int(existing-1)%len(columnTypes)]}}
	}
	decoder := decode.New(options)
	decoder.SetTarget(columns, 1+int(flags>>5&1))
	return decoder
}

func addSeeds(f *testing.F) {
	const integer, double = `{"type":"int32","field":%q},`, `{"type":"double","field":%q},`
	structOf := func(name, format string, fields ...string) string {
		var members string
		for _, field := range fields {
			members += fmt.Sprintf(format, field)
		}
		return `"type":"struct","name":"io.debezium.` + name + `","fields":[` + strings.TrimSuffix(members, ",") + "]"
	}
	for i, seed := range [][2]string{
		{`"type":"boolean"`, "true"}, {`"type":"int8"`, "-128"}, {`"type":"float"`, `"NaN"`}, {`"type":"double"`, "1.5E300"},
		{`"type":"string"`, `"a\u0000\ud83d"`}, {`"type":"string"`, `"__debezium_unavailable_value"`}, {`"type":"bytes"`, `"AP8="`},
		{`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2046"}`, `"BNI="`},
		{`"type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"10"}`, `"BQI="`},
		{`"type":"int32","name":"io.debezium.time.Date"`, "2146033979"}, {`"type":"int64","name":"io.debezium.time.MicroTime"`, "86400000000"},
		{`"type":"int64","name":"io.debezium.time.NanoTimestamp"`, "9223372036854775807"},
		{`"type":"int64","name":"io.debezium.time.MicroDuration"`, "-1"},
		{`"type":"string","name":"io.debezium.time.ZonedTimestamp"`, `"-0043-03-15T12:00:00.5+01:30"`},
		{`"type":"string","name":"io.debezium.time.Interval"`, `"P1Y-2M3DT4H5M-6.78S"`},
		{`"type":"string","name":"io.debezium.data.Json"`, `"{\"a\":null}"`},
		{`"type":"string","name":"io.debezium.data.Uuid"`, `"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`},
		{`"type":"string","parameters":{"__debezium.source.column.type":"NUMERIC","__debezium.source.column.length":"5"}`, `"NAN"`},
		{`"type":"array","items":{"type":"string"}`, `["a",null]`},
		{`"type":"array","name":"io.debezium.data.FloatVector","items":{"type":"float"}`, "[1,2.5]"},
		{`"type":"map","keys":{"type":"int16"},"values":{"type":"double"}`, "[[1,2]]"},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, `{"a":"b"}`},
		{`"type":"struct","name":"io.debezium.data.VariableScaleDecimal",` +
			`"fields":[{"type":"int32","field":"scale"},{"type":"bytes","field":"value"}]`, `{"scale":2,"value":"BNI="}`},
		{`"type":"struct","name":"io.debezium.data.geometry.Geometry",` +
			`"fields":[{"type":"bytes","field":"wkb"},{"type":"int32","field":"srid"}]`, `{"wkb":"AQEAAAA=","srid":4326}`},
		{structOf("data.geometry.Point", double, "x", "y"), `{"x":1,"y":-2}`},
		{structOf("data.geometry.Line", double, "a", "b", "c"), `{"a":1,"b":2,"c":3}`},
		{structOf("time.StructuredDate", integer, "year", "month", "day"), `{"year":2024,"month":2,"day":29}`},
		{structOf("time.StructuredDuration", integer, "years", "nanos"), `{"years":1,"nanos":-1}`},
	} {
		rowSchema := `"type":"struct","fields":[{"type":"int64","field":"id"},{` + seed[0] + `,"field":"v"}]`
		row := `{"id":1,"v":` + seed[1] + "}"
		envelope := `{"before":` + row + `,"after":` + row + `,"source":{"connector":"mysql"},"op":"u"}`
		typedRow := `{"schema":{` + rowSchema + `},"payload":` + row + "}"
		typedEnvelope := `{"schema":{"type":"struct","fields":[{` + rowSchema + `,"field":"before"},{` + rowSchema + `,"field":"after"},` +
			`{"type":"struct","name":"io.debezium.connector.mysql.Source","field":"source"},{"type":"string","field":"op"}]},"payload":` +
			envelope + "}"
		f.Add([]byte(`{"id":1}`), []byte(typedRow), uint8(1), uint8(0), uint8(0))
		f.Add([]byte(row), []byte(typedEnvelope), uint8(2*i), uint8(0), uint8(0))
		f.Add([]byte(typedRow), []byte(envelope), uint8(0), uint8(0), uint8(i))
		f.Add([]byte(seed[1]), []byte(row), uint8(9), uint8(0), uint8(0))
		for _, mapping := range []uint8{64, 128, 192 | 8} {
			f.Add([]byte(row), []byte(typedRow), mapping|1, uint8(0), uint8(0))
			f.Add([]byte(nil), []byte(envelope), mapping|8, uint8(0), uint8(i))
		}
		for declared := range declarations {
			f.Add([]byte("1"), []byte([]string{typedRow, row}[(i+declared)%2]), uint8(5), uint8(declared+1), uint8(0))
		}
	}
	f.Add([]byte(`{"id":1}`), []byte(`{"schema":{"type":"struct","fields":[{"type":"bytes","field":"v"}]},"payload":{"v":"AP8="}}`), uint8(1),
		uint8(slices.Index(declarations, "uuid")+1), uint8(0))
	f.Add([]byte(`{"id":1}`), []byte(`{"ts_ms":1}`), uint8(0), uint8(0), uint8(0))
	f.Add([]byte(`{"id":1}`), []byte("null"), uint8(3), uint8(0), uint8(0))
}

// A record gives a change or a fault, and the same one the second time, when its plans are known and it takes the fast
// path. Its cells go into any column without a panic, and text that a column accepts is text that it can hold.
func FuzzDecodeJSON(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, key, value []byte, flags, declared, existing uint8) {
		record := &kgo.Record{Topic: "t", Key: bytes.Clone(key), Value: bytes.Clone(value)}
		stream := variedDecoder(flags, declared, existing).NewStream()
		var c change.Change
		err := stream.Decode(record, 0, &c)
		if _, isFault := errors.AsType[*change.Fault](err); err != nil && (!isFault || change.ClassOf(err) == change.Transient) {
			t.Fatalf("the error is no lasting fault: %v", err)
		}
		if err == nil && !json.Valid(bytes.TrimPrefix(value, []byte("\ufeff"))) && value != nil {
			t.Fatal("a value that is not JSON was accepted")
		}
		slow := outcome(&c, err)
		if fast := outcome(&c, stream.Decode(record, 0, &c)); fast != slow {
			t.Fatalf("the first time: %s\nthe second time: %s", slow, fast)
		}
		for i := 0; err == nil && i < len(c.Cells); i++ {
			if slices.Contains(c.Shape.Key, i) && c.Shape.Columns[i].Name != "v" {
				continue // these are nearly always the same, and would take half of the time
			}
			for _, to := range columnTypes {
				checkFitted(t, c.Shape.Columns[i].Type, to, cloneCell(c.Cells[i]), &c.Arena)
			}
		}
		if !bytes.Equal(record.Key, key) || !bytes.Equal(record.Value, value) {
			t.Fatal("the record was written to")
		}
	})
}

func outcome(c *change.Change, err error) string {
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprint(c.Op)
	for i, cell := range slices.Concat(c.Cells, c.Before) {
		column := c.Shape.Columns[i%len(c.Cells)]
		text += fmt.Sprintf(" %q %s %d ", column.Name, column.Type, cell.State)
		if cell.State == change.Value {
			text += string(textform.Append(nil, &column.Type, &cell))
		}
	}
	return text
}

func cloneCell(cell change.Cell) change.Cell {
	cell.Elems = slices.Clone(cell.Elems)
	for i := range cell.Elems {
		cell.Elems[i] = cloneCell(cell.Elems[i])
	}
	return cell
}

func checkFitted(t *testing.T, from, to change.Type, cell change.Cell, arena *change.Arena) {
	fitTo, possible := fit.Compile(from, to)
	if !possible || cell.State == change.Null || cell.State == change.Unchanged {
		return
	}
	if misfit := fitTo(&cell, arena); misfit != nil && !misfit.Clamped {
		return
	}
	text := textform.Append(nil, &to, &cell)
	switch {
	case cell.State == change.Malformed:
		t.Fatalf("a malformed %s went into %s", from, to)
	case to.Unicode && (!utf8.Valid(text) || slices.Contains(text, 0)):
		t.Fatalf("%s went into %s as %q", from, to, text)
	case to.Kind == change.Float32 && float64(float32(cell.Float)) != cell.Float && !math.IsNaN(cell.Float):
		t.Fatalf("%s went into %s as %v", from, to, cell.Float)
	}
}
