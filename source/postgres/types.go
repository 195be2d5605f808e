package postgres

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// readFunc fills a zero cell with a value that is not NULL. The cell may point into the value.
type readFunc func(value []byte, cell *change.Cell, arena *change.Arena)

// codec is the format in which to ask for a type's values, and the way to read it.
type codec struct {
	format int16
	read   readFunc
}

func inBinary(read readFunc) codec { return codec{pgtype.BinaryFormatCode, read} }
func inText(read readFunc) codec   { return codec{pgtype.TextFormatCode, read} }

// binaryKinds has the kinds whose binary form is the same for all their types.
var binaryKinds = map[change.Kind]readFunc{
	change.Bool: readUnsigned, change.Integer: readInteger, change.Float32: readFloat32, change.Float64: readFloat64,
	change.Decimal: readNumeric, change.Bytes: readBytes, change.UUID: readBytes, change.Date: readDate, change.Time: readTime,
	change.TimeTZ: readTimeTZ, change.Timestamp: readTimestamp, change.TimestampTZ: readTimestamp, change.Interval: readInterval,
}

// reshaped has, by name, the types that Debezium sends in another form than their text.
var reshaped = map[string]struct {
	kind, elem change.Kind
	codec      codec
}{
	"hstore":    {kind: change.JSON, codec: inBinary(readHstore)},
	"point":     {kind: change.Point, codec: inBinary(readPoint)},
	"box":       {kind: change.Geometry, codec: inBinary(readBox)},
	"lseg":      {kind: change.Geometry, codec: inBinary(readSegment)},
	"path":      {kind: change.Geometry, codec: inBinary(readPath)},
	"polygon":   {kind: change.Geometry, codec: inBinary(readPolygon)},
	"circle":    {kind: change.Text, codec: inBinary(readThreeFloats("<(", ",", "),", ">"))},
	"line":      {kind: change.Text, codec: inBinary(readThreeFloats("{", ",", ",", "}"))},
	"geometry":  {kind: change.Geometry, codec: inBinary(readBytes)},
	"geography": {kind: change.Geometry, codec: inBinary(readBytes)},
	"vector":    {change.Vector, change.Float64, inText(readVector(change.Float64))},
	"halfvec":   {change.Vector, change.Float32, inText(readVector(change.Float32))},
	"sparsevec": {kind: change.Text, codec: inText(readSparseVector)},
}

// typeOf returns the type that Debezium's default modes give a base type, with the catalog's bounds.
func typeOf(base pgclient.BaseType) (change.Type, codec) {
	if other, found := reshaped[base.Name]; found {
		t := change.Type{Kind: other.kind, Native: base.Name}
		if other.kind == change.Vector {
			t.Elem = &change.Type{Kind: other.elem}
		}
		return t, other.codec
	}
	t := base.Holds()
	t.Native, t.Unicode = base.Name, false
	switch {
	case base.OID == pgtype.OIDOID:
		return t, inBinary(readUnsigned)
	case base.OID == pgclient.MoneyOID:
		return t, inBinary(readMoney(t.Scale))
	case t.Kind == change.Bits && t.Length == 1:
		return change.Type{Kind: change.Bool, Native: base.Name}, inText(readParsed(change.Bool))
	case t.Kind == change.Decimal && t.Precision == 0:
		t.Length, t.Scale = 0, 0 // those are the server's limits, and not the column's
	case t.Kind == change.Opaque:
		t.Kind = change.Text
	}
	if read, found := binaryKinds[t.Kind]; found {
		return t, inBinary(read)
	}
	return t, inText(readBytes)
}
