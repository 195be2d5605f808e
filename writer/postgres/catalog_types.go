package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// columnType is what a column holds, and how its values get there.
type columnType struct {
	holds change.Type
	wire  wireType
	// cast names the type that a value is cast to on arrival. It has no modifier, because a cast to varchar(n) cuts
	// text where an assignment would refuse it.
	cast string
	// takesWire says that the wire's binary form is also the column's own, so that COPY needs no cast.
	takesWire bool
	// enum names the enumeration that the column holds, if it holds one.
	enum string
}

// appendPrefix is the encoder's AppendPrefix. A value of these kinds has nothing in front of it.
func (t columnType) appendPrefix() func([]byte, int) []byte {
	if kind := t.holds.Kind; kind != change.Text && kind != change.JSON && kind != change.Bytes && kind != change.Opaque {
		return nil
	}
	return func(dst []byte, _ int) []byte { return dst }
}

// baseType is the type under a column's domains and array.
type baseType struct {
	pgclient.BaseType
	inArray   bool
	delimiter string
	cast      string
}

// maxPrecision is that of numeric.
const maxPrecision = 1000

// binaryWires has the types that do not travel as text.
var binaryWires = map[int64]wireType{
	pgtype.BoolOID: boolWire, pgtype.Int2OID: int2Wire, pgtype.Int4OID: int4Wire, pgtype.Int8OID: int8Wire, pgtype.OIDOID: int8Wire,
	pgtype.Float4OID: float4Wire, pgtype.Float8OID: float8Wire, pgtype.NumericOID: numericWire, pgclient.MoneyOID: numericWire,
	pgtype.ByteaOID: byteaWire, pgtype.UUIDOID: uuidWire, pgtype.DateOID: dateWire, pgtype.TimeOID: timeWire, pgtype.TimetzOID: timetzWire,
	pgtype.TimestampOID: timestampWire, pgtype.TimestamptzOID: timestamptzWire, pgtype.IntervalOID: intervalWire,
}

func (b baseType) columnType() columnType {
	t := columnType{holds: b.Holds(), wire: textWire, cast: b.cast}
	if wire, isBinary := binaryWires[b.OID]; isBinary {
		t.wire = wire
	}
	if b.Labels != nil {
		t.enum = strings.TrimSuffix(b.cast, "[]")
	}
	if b.inArray {
		// As text, because unnest flattens an array of arrays.
		t.holds, t.wire = change.ArrayOf(t.holds), arrayWire(t.holds, b.delimiter)
	}
	isPlainText := b.OID == pgtype.VarcharOID || b.OID == pgtype.BPCharOID || b.OID == pgtype.JSONOID || b.Labels != nil
	t.takesWire = !b.inArray && (b.OID == int64(t.wire.oid) || isPlainText)
	return t
}
