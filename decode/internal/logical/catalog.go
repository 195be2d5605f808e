package logical

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"unicode/utf8"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// The errors of [Interpreter.FromCatalog].
var (
	ErrUnknownEncoding = errors.New("the values' encoding is not known")
	ErrOtherType       = errors.New("the values are not of the column's type")
)

// FromCatalog returns what the values of a JSON type mean in a column of the source. The meaning always has the column's type.
func (in Interpreter) FromCatalog(t change.Type, encoding change.Encoding, schema *connect.Schema) (Meaning, error) {
	var (
		m   Meaning
		err error
	)
	switch {
	case schema.Type == connect.Void:
		return Meaning{Type: t}, nil
	case schema.Type == connect.Array:
		m, err = in.FromCatalog(*t.Elem, encoding, schema.Items)
		return Meaning{t, arrayOf(m).convert}, err
	case schema.Type == connect.String:
		m, err = in.fromString(t, encoding)
	case schema.Type == connect.Int64 && t.Kind == change.Date:
		m = counted(t.Kind, 0)
	case schema.Type == connect.Int64 && t.Kind == change.Interval && !in.Source.IsMySQL():
		m = counted(t.Kind, unitDigits["us"])
	case schema.Type == connect.Int64 && (t.Kind == change.Time || t.Kind == change.Timestamp || t.Kind == change.Interval):
		digits, isUnit := unitDigits[string(encoding)]
		if !isUnit {
			return m, ErrUnknownEncoding
		}
		m = counted(t.Kind, digits)
	case schema.Type == connect.Number && t.Native == change.Unsigned64:
		m = Meaning{t, unwrapNumber}
	case schema.Type == connect.Boolean && t.Kind == change.Integer: // MariaDB's BOOLEAN
		m.Type = t
	default:
		m, err = in.meaning(schema, sourceType{})
	}
	if err == nil && m.Type.Kind != t.Kind {
		err = ErrOtherType
	}
	return Meaning{t, m.convert}, err
}

var binaryDecoders = map[change.Encoding]func(dst, src []byte) ([]byte, error){
	change.AsBase64: decodeEitherBase64, change.AsHex: hex.AppendDecode,
}

func (in Interpreter) fromString(t change.Type, encoding change.Encoding) (Meaning, error) {
	decode := binaryDecoders[encoding]
	switch {
	case t.Kind == change.Bits, t.Native == change.Unsigned64:
		return decoded(decoders["base64"], unpacked(t)), nil
	case t.Kind == change.JSON:
		return Meaning{Type: t}, nil
	case t.Kind == change.Interval && in.Source.IsMySQL():
		m, _ := converted(spelled(kindOf(change.Time)), t)
		return m, nil
	case t.Kind == change.Decimal && (t.Precision == 0 || encoding == change.AsText):
		return spelled(t), nil
	case t.Kind == change.Decimal && decode != nil && t.Scale >= 0: // releases differ in what they do with a negative scale
		return decoded(decoders["base64"], unpacked(t)), nil
	case t.Kind == change.Bytes && decode != nil:
		return decoded(decode, Meaning{Type: t}), nil
	case t.Kind == change.Text && decode != nil: // as include.unknown.datatypes sends a value's text
		return decoded(decode, Meaning{t, requireUTF8}), nil
	case t.Kind == change.Decimal, t.Kind == change.Bytes, t.Kind == change.Text && encoding == "" && in.Encodings(t) != nil:
		return Meaning{}, ErrUnknownEncoding
	case t.Kind == change.Text:
		return Meaning{Type: t}, nil
	case t.Kind == change.UUID, t.Kind >= change.Date && t.Kind <= change.Interval:
		return spelled(t), nil
	}
	return Meaning{}, ErrOtherType
}

// sentAsText has PostgreSQL's types that Debezium always sends as their text, or as a struct. Any other type that is
// read as text is an enum, or else arrives as bytes.
var sentAsText = map[string]bool{
	"text": true, "varchar": true, "bpchar": true, "char": true, "name": true, "citext": true, "xml": true, "ltree": true, "tsvector": true,
	"inet": true, "cidr": true, "macaddr": true, "macaddr8": true, "circle": true, "line": true, "sparsevec": true,
	"int4range": true, "int8range": true, "numrange": true, "tsrange": true, "tstzrange": true, "daterange": true,
}

// Encodings returns those between which the connector's settings choose for a type, or nil if they do not matter.
func (in Interpreter) Encodings(t change.Type) []change.Encoding {
	t = *t.Scalar()
	switch {
	case t.Kind == change.Time, t.Kind == change.Timestamp, t.Kind == change.Interval && in.Source.IsMySQL():
		return []change.Encoding{change.AsMicros, change.AsMillis, change.AsNanos}
	case t.Kind == change.Decimal && t.Precision > 0 && t.Native != change.Unsigned64:
		return []change.Encoding{change.AsBase64, change.AsText}
	case t.Kind == change.Bytes:
		return []change.Encoding{change.AsBase64, change.AsHex}
	case t.Kind == change.Text && in.Source == PostgreSQL && !sentAsText[t.Native]:
		return []change.Encoding{change.AsText, change.AsBase64, change.AsHex}
	}
	return nil
}

func decodeEitherBase64(dst, src []byte) ([]byte, error) {
	if bytes.ContainsAny(src, "-_") {
		return base64.URLEncoding.AppendDecode(dst, src)
	}
	return base64.StdEncoding.AppendDecode(dst, src)
}

func requireUTF8(cell *change.Cell, _ *change.Arena) {
	if !utf8.Valid(cell.Bytes) {
		malform(cell)
	}
}

var (
	toInt64, _  = fit.Converter(kindOf(change.Decimal), change.SignedInteger(64))
	unwrapInt64 = unsigned64()
)

// unwrapNumber is like unsigned64, for a JSON number that may also be too large for an int64.
func unwrapNumber(cell *change.Cell, arena *change.Arena) {
	if !cell.Negative {
		return
	}
	if toInt64(cell, arena) != nil {
		malform(cell)
	}
	unwrapInt64.Convert(cell, arena)
}

// Refine is like [Interpreter.Meaning], and adds what the source's type would if events propagated it. A type that does
// not go with the schema adds nothing.
func (in Interpreter) Refine(schema *connect.Schema, t change.Type) (Meaning, error) {
	m, err := in.Meaning(schema)
	isPlain, kind := schema.Name == "", m.Type.Kind
	switch {
	case err != nil || propagatedType(schema).name != "":
	case kind == change.Array && t.Kind == change.Array:
		elem, err := in.Refine(schema.Items, *t.Elem)
		return arrayOf(elem), err
	case isPlain && kind == change.Text && t.Kind == change.Decimal:
		m = spelled(t)
	case isPlain && schema.Type == connect.Int64 && t.Kind == change.Decimal && t.Native == change.Unsigned64:
		m = unsigned64()
	case kind == change.Text && t.Kind == change.Text:
		m.Type = t
	case kind == change.Bits && t.Kind == change.Bits && !t.Padded:
		m = bits(0)
	case t.Native != change.Unsigned64 && t.Native != "" && (kind == t.Kind || (kind == change.Map && t.Native == "hstore")):
		m.Type.Native = t.Native
	}
	return m, err
}
