package logical

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// Declared is a type that the config gives a column: what its values mean, where the events do not say.
type Declared struct {
	name string // without its arguments and unit
	// scalar is the type of the values or, in an array, of their elements.
	scalar  change.Type
	hasUnit bool
	Array   bool
}

var declarable = map[string]change.Type{
	"boolean": kindOf(change.Bool), "text": kindOf(change.Text), "uuid": kindOf(change.UUID), "json": kindOf(change.JSON),
	"int16": change.SignedInteger(16), "int32": change.SignedInteger(32), "int64": change.SignedInteger(64),
	"uint64": unsigned64().Type, "float32": kindOf(change.Float32), "float64": kindOf(change.Float64),
	"decimal": kindOf(change.Decimal), "bits": kindOf(change.Bits),
	"base64": kindOf(change.Bytes), "base64url": kindOf(change.Bytes), "hex": kindOf(change.Bytes),
	"date": kindOf(change.Date), "time": kindOf(change.Time), "timetz": kindOf(change.TimeTZ),
	"timestamp": kindOf(change.Timestamp), "timestamptz": kindOf(change.TimestampTZ), "interval": kindOf(change.Interval),
}

var (
	unitDigits  = map[string]int{"s": 0, "ms": 3, "us": 6, "ns": 9}
	declaration = regexp.MustCompile(`^([a-z0-9]+)(?:_(s|ms|us|ns))?(?:\((\d{1,4})(?:,(-?\d{1,4}))?\))?(\[\])?$`)

	errDeclaration = errors.New("not a type; write boolean, int16, int32, int64, uint64, float32, float64, decimal, decimal(P,S), " +
		"text, uuid, json, base64, base64url, hex, bits, bits(N), date, timetz, or one of time, timestamp, timestamptz and interval, " +
		"which take a unit for numbers (_s, _ms, _us, _ns); add [] for an array")
	errNumeric = errors.New("not a type; write decimal for numbers and for digits in a string, " +
		"or decimal(P,S) for Debezium's base64 of a decimal with that scale")
)

// ParseDeclared reads a type as the config writes it.
func ParseDeclared(text string) (*Declared, error) {
	match := declaration.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if match == nil {
		return nil, errDeclaration
	}
	name, unit, first, second := match[1], match[2], match[3], match[4]
	if name == "numeric" {
		return nil, errNumeric
	}
	scalar, ok := declarable[name]
	size, _ := strconv.Atoi(first)
	kind := scalar.Kind
	switch {
	case unit != "":
		scalar.Scale = unitDigits[unit]
		ok = first == "" && (kind == change.Time || kind == change.Timestamp || kind == change.TimestampTZ || kind == change.Interval)
	case name == "decimal" && first != "":
		scalar.Precision, ok = size, size > 0
		scalar.Scale, _ = strconv.Atoi(second)
	case name == "bits":
		scalar, ok = bits(size).Type, (size > 0 || first == "") && second == ""
	default:
		ok = ok && first == ""
	}
	if !ok {
		return nil, errDeclaration
	}
	return &Declared{name: name, scalar: scalar, hasUnit: unit != "", Array: match[5] != ""}, nil
}

// IsText reports whether there is a declaration, and it is text.
func (d *Declared) IsText() bool { return d != nil && !d.Array && d.scalar.Kind == change.Text }

// TakesObjects reports whether a JSON object can be a value, or an element, just as it is.
func (d *Declared) TakesObjects() bool {
	return d.scalar.Kind == change.Text || d.scalar.Kind == change.JSON
}

// Declare returns what a schema's values mean under a declared type, or false if they cannot be of that type.
func (in Interpreter) Declare(d *Declared, schema *connect.Schema) (Meaning, bool) {
	switch {
	case !d.Array:
		return in.declareScalar(d, schema)
	case schema.Type == connect.Void:
		return Meaning{Type: change.ArrayOf(d.scalar)}, true
	case schema.Type != connect.Array:
		return Meaning{}, false
	}
	elem, ok := in.declareScalar(d, schema.Items)
	return arrayOf(elem), ok
}

var decoders = map[string]func(dst, src []byte) ([]byte, error){
	"base64": base64.StdEncoding.AppendDecode, "base64url": base64.URLEncoding.AppendDecode, "hex": hex.AppendDecode,
}

func (in Interpreter) declareScalar(d *Declared, schema *connect.Schema) (Meaning, bool) {
	// An integer with a logical type has its own unit, which a declaration can only convert.
	own, isNamed := in.named(schema)
	t, isBareInteger, isString := d.scalar, schema.Type.IntegerBits() > 0 && !isNamed, schema.Type == connect.String
	if d.hasUnit && isNamed {
		t.Scale = max(t.Scale, own.Type.Scale)
	}
	// Without a schema, bytes look like text, and a decimal's bytes are of no use without its scale.
	isPacked := (d.name == "decimal" && t.Precision > 0) || d.name == "bits"
	switch {
	case schema.Type == connect.Void:
		return Meaning{Type: t}, true
	case isBareInteger && (d.hasUnit || t.Kind == change.Date):
		return counted(t.Kind, t.Scale), true
	case isBareInteger && d.name == "uint64":
		return unsigned64(), true
	case isString && t.Kind == change.Bytes:
		return decoded(decoders[d.name], Meaning{Type: t}), true
	case schema.Type == connect.Bytes && t.Kind == change.Text: // as include.unknown.datatypes sends a value's text
		return Meaning{Type: t}, true
	case isPacked && isString && schema.Inferred:
		return decoded(decoders["base64"], unpacked(t)), true
	case isPacked && schema.Type == connect.Bytes:
		return unpacked(t), true
	case isString && t.Kind == change.TimestampTZ:
		return zonedOrUTC(t), true
	case isString && t.Kind != change.Integer && t.Kind != change.JSON && t.Kind != change.Float32 && t.Kind != change.Float64:
		return spelled(t), true
	}
	base, err := in.meaning(schema, sourceType{})
	if base.Type.Kind == change.Timestamp && t.Kind == change.TimestampTZ {
		base.Type.Kind = change.TimestampTZ // the declaration says that its clock is UTC
		return base, true
	}
	m, possible := converted(base, t)
	return m, possible && err == nil
}

// converted is the meaning that has another's values as a type, if they can be converted to it.
func converted(base Meaning, t change.Type) (Meaning, bool) {
	convert, possible := fit.Converter(base.Type, t)
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) {
		base.Convert(cell, arena)
		if cell.State != change.Malformed && convert(cell, arena) != nil {
			malform(cell)
		}
	}}, possible
}

// zonedOrUTC is the meaning of a timestamp's text, whose clock is UTC unless it names a zone.
func zonedOrUTC(t change.Type) Meaning {
	zoned := spelled(t)
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) {
		text := cell.Bytes
		zoned.Convert(cell, arena)
		if cell.State == change.Malformed {
			textform.Parse(change.Timestamp, text, cell, arena)
		}
	}}
}

// unpacked is the meaning of the bytes of a decimal or of bits.
func unpacked(t change.Type) Meaning {
	if t.Kind == change.Bits {
		return bits(t.Length)
	}
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) {
		connect.SetDecimal(cell, cell.Bytes, int32(t.Scale), arena)
	}}
}

// decoded is the meaning of text that encodes the bytes of another meaning.
func decoded(decode func(dst, src []byte) ([]byte, error), then Meaning) Meaning {
	return Meaning{then.Type, func(cell *change.Cell, arena *change.Arena) {
		raw, err := decode(arena.Spare(), cell.Bytes)
		cell.Bytes = arena.Keep(raw)
		if err != nil {
			malform(cell)
		}
		then.Convert(cell, arena)
	}}
}
