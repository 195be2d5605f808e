package logical

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// Logical names that other packages give to schemas.
const (
	DateName                 = "io.debezium.time.Date"
	IsoDateName              = "io.debezium.time.IsoDate"
	IsoTimestampName         = "io.debezium.time.IsoTimestamp"
	VariableScaleDecimalName = "io.debezium.data.VariableScaleDecimal"
	GeometryName             = "io.debezium.data.geometry.Geometry"
	PointName                = "io.debezium.data.geometry.Point"
	CircleName               = "io.debezium.data.geometry.Circle"
	LineName                 = "io.debezium.data.geometry.Line"
	SparseVectorName         = "io.debezium.data.SparseDoubleVector"
	// AvroPrefix comes before the name of a logical type that only Avro declares.
	AvroPrefix = "avro."
)

// counts are the logical types that are integers.
var counts = map[string]struct {
	kind   change.Kind
	digits int // of a second
}{
	"org.apache.kafka.connect.data.Date":      {change.Date, 0},
	"org.apache.kafka.connect.data.Time":      {change.Time, 3},
	"org.apache.kafka.connect.data.Timestamp": {change.Timestamp, 3},
	DateName:                              {change.Date, 0},
	"io.debezium.time.Time":               {change.Time, 3},
	"io.debezium.time.MicroTime":          {change.Time, 6},
	"io.debezium.time.NanoTime":           {change.Time, 9},
	"io.debezium.time.Timestamp":          {change.Timestamp, 3},
	"io.debezium.time.MicroTimestamp":     {change.Timestamp, 6},
	"io.debezium.time.NanoTimestamp":      {change.Timestamp, 9},
	"io.debezium.time.MicroDuration":      {change.Interval, 6},
	"io.debezium.time.NanoDuration":       {change.Interval, 9},
	AvroPrefix + "date":                   {change.Date, 0},
	AvroPrefix + "time-millis":            {change.Time, 3},
	AvroPrefix + "time-micros":            {change.Time, 6},
	AvroPrefix + "timestamp-millis":       {change.TimestampTZ, 3},
	AvroPrefix + "timestamp-micros":       {change.TimestampTZ, 6},
	AvroPrefix + "timestamp-nanos":        {change.TimestampTZ, 9},
	AvroPrefix + "local-timestamp-millis": {change.Timestamp, 3},
	AvroPrefix + "local-timestamp-micros": {change.Timestamp, 6},
	AvroPrefix + "local-timestamp-nanos":  {change.Timestamp, 9},
}

// texts are the logical types that are strings.
var texts = map[string]change.Type{
	"io.debezium.time.ZonedTimestamp": kindOf(change.TimestampTZ),
	"io.debezium.time.ZonedTime":      kindOf(change.TimeTZ),
	IsoDateName:                       kindOf(change.Date),
	"io.debezium.time.IsoTime":        kindOf(change.Time),
	IsoTimestampName:                  kindOf(change.Timestamp),
	"io.debezium.time.Interval":       kindOf(change.Interval),
	"io.debezium.data.Uuid":           kindOf(change.UUID),
	AvroPrefix + "uuid":               kindOf(change.UUID),
	"io.debezium.data.Json":           kindOf(change.JSON),
	"io.debezium.data.Enum":           kindOf(change.Text),
	"io.debezium.data.EnumSet":        kindOf(change.Text),
	"io.debezium.data.Xml":            {Kind: change.Text, Native: "xml"},
	"io.debezium.data.Ltree":          {Kind: change.Text, Native: "ltree"},
	"io.debezium.data.Tsvector":       {Kind: change.Text, Native: "tsvector"},
}

// named returns the meaning of a logical name, if it is known and the schema has the physical type that goes with it.
func (in Interpreter) named(schema *connect.Schema) (Meaning, bool) {
	name, isInteger := schema.Name, schema.Type.IntegerBits() > 0
	if count, ok := counts[name]; ok && isInteger {
		if count.kind == change.Time && count.digits > 3 && in.Source.IsMySQL() {
			count.kind = change.Interval // a TIME there runs from -838 to 838 hours
		}
		return counted(count.kind, count.digits), true
	}
	if t, ok := texts[name]; ok && schema.Type == connect.String {
		return spelled(t), true
	}
	switch {
	case schema.Type == connect.Decimal:
		return decimal(schema), true
	case name == "io.debezium.time.Year" && isInteger:
		return Meaning{Type: change.SignedInteger(schema.Type.IntegerBits())}, true
	case name == "io.debezium.data.Bits" && schema.Type == connect.Bytes:
		length, _ := strconv.Atoi(schema.Parameters["length"])
		return bits(length), true
	case name == AvroPrefix+"uuid" && schema.Type == connect.Bytes:
		return Meaning{kindOf(change.UUID), func(cell *change.Cell, _ *change.Arena) {
			if len(cell.Bytes) != 16 {
				malform(cell)
			}
		}}, true
	case name == AvroPrefix+"duration" && schema.Type == connect.Bytes:
		return Meaning{change.Type{Kind: change.Interval, Scale: 3}, readAvroDuration}, true
	case schema.Type == connect.Array:
		return in.vector(schema)
	case schema.Type == connect.Struct && strings.HasPrefix(name, "io.debezium.time.Structured"):
		return structuredTemporal(schema)
	case schema.Type == connect.Struct:
		return in.namedStruct(schema)
	}
	return Meaning{}, false
}

// spelled is the meaning of text that spells a value of a type.
func spelled(t change.Type) Meaning {
	if !textform.Readable(t.Kind) {
		return Meaning{Type: t}
	}
	hasDate := t.Kind == change.Date || t.Kind == change.Timestamp || t.Kind == change.TimestampTZ
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) {
		if hasDate && spellsInfinity(cell) {
			return
		}
		textform.Parse(t.Kind, cell.Bytes, cell, arena)
	}}
}

func decimal(schema *connect.Schema) Meaning {
	t := kindOf(change.Decimal)
	// PostgreSQL's negative scales arrive as 2048 plus the scale, with the value padded with zeros to match.
	const largestTrueScale = 1000
	if schema.Scale > largestTrueScale && schema.Scale < 2048 {
		return Meaning{t, func(cell *change.Cell, _ *change.Arena) {
			zeros := min(len(cell.Bytes)-len(bytes.TrimRight(cell.Bytes, "0")), max(int(cell.Scale), 0))
			cell.Bytes, cell.Scale = cell.Bytes[:len(cell.Bytes)-zeros], cell.Scale-int32(zeros)
			if len(cell.Bytes) == 0 {
				cell.Scale = 0
			}
		}}
	}
	if precision, err := strconv.Atoi(schema.Parameters["connect.decimal.precision"]); err == nil && precision > 0 {
		t.Precision, t.Scale = precision, int(schema.Scale)
	}
	return Meaning{Type: t}
}

// bits reads little-endian bytes as a string of this many bits. Without a length, it starts at the first one bit.
func bits(length int) Meaning {
	const longestFixed = 10 << 20
	t := kindOf(change.Bits)
	if length > 0 && length <= longestFixed {
		t.Length, t.Padded = length, true
	}
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) {
		packed := bytes.TrimRight(cell.Bytes, "\x00")
		isSet := func(bit int) bool { return bit/8 < len(packed) && packed[bit/8]>>(bit%8)&1 == 1 }
		count := 8 * len(packed)
		for count > 0 && !isSet(count-1) {
			count--
		}
		if (t.Padded && count > t.Length) || count > math.MaxInt32 || !arena.Pad(t.Length-count) {
			malform(cell)
			return
		}
		text := arena.Spare()
		for bit := max(count, t.Length) - 1; bit >= 0; bit-- {
			text = append(text, '0')
			if isSet(bit) {
				text[len(text)-1] = '1'
			}
		}
		cell.Bytes = arena.Keep(text)
	}}
}

func (in Interpreter) vector(schema *connect.Schema) (Meaning, bool) {
	elem := plainKinds[schema.Items.Type]
	t := change.Type{Kind: change.Vector, Elem: &elem, Native: "vector"}
	isFloats := schema.Name == "io.debezium.data.FloatVector"
	if isFloats && in.Source == PostgreSQL {
		t.Native = "halfvec"
	}
	known := (isFloats || schema.Name == "io.debezium.data.DoubleVector") && (elem.Kind == change.Float32 || elem.Kind == change.Float64)
	return Meaning{t, convertParts([]Meaning{{Type: elem}})}, known
}
