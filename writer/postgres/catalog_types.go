package postgres

import (
	"math"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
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
	oid        int64
	name       string
	modifier   int
	inArray    bool
	delimiter  string
	cast       string
	labels     []string
	moneyScale int
}

// The ranges of PostgreSQL's types, in the units of cells.
const (
	minDay             = -2440588 // 4714-11-24 BC
	maxDay             = 2145042905
	minTimestamp       = minDay * textform.SecondsPerDay
	maxTimestamp       = 9224318015999
	maxIntervalSeconds = math.MaxInt64/1_000_000 - 1
	maxWholeDigits     = 131072
	maxScale           = 16383
	maxPrecision       = 1000
	modifierHeader     = 4
)

func (b baseType) columnType() columnType {
	t := columnType{cast: b.cast}
	t.holds, t.wire = b.scalar()
	if b.labels != nil {
		t.enum = strings.TrimSuffix(b.cast, "[]")
	}
	if b.inArray {
		// As text, because unnest flattens an array of arrays.
		t.holds, t.wire = change.ArrayOf(t.holds), arrayWire(t.holds, b.delimiter)
	}
	isPlainText := b.oid == pgtype.VarcharOID || b.oid == pgtype.BPCharOID || b.oid == pgtype.JSONOID || b.labels != nil
	t.takesWire = !b.inArray && (b.oid == int64(t.wire.oid) || isPlainText)
	return t
}

func (b baseType) scalar() (change.Type, wireType) {
	switch b.oid {
	case pgtype.BoolOID:
		return change.Type{Kind: change.Bool}, boolWire
	case pgtype.Int2OID:
		return change.SignedInteger(16), int2Wire
	case pgtype.Int4OID:
		return change.SignedInteger(32), int4Wire
	case pgtype.Int8OID:
		return change.SignedInteger(64), int8Wire
	case pgtype.OIDOID:
		return change.Type{Kind: change.Integer, Max: math.MaxUint32}, int8Wire
	case pgtype.Float4OID:
		return change.Type{Kind: change.Float32}, float4Wire
	case pgtype.Float8OID:
		return change.Type{Kind: change.Float64}, float8Wire
	case pgtype.NumericOID:
		return b.numeric(), numericWire
	case moneyOID:
		return change.Type{Kind: change.Decimal, Precision: 19, Scale: b.moneyScale}, numericWire
	case pgtype.ByteaOID:
		return change.Type{Kind: change.Bytes}, byteaWire
	case pgtype.UUIDOID:
		return change.Type{Kind: change.UUID}, uuidWire
	case pgtype.DateOID:
		return change.Type{Kind: change.Date, Min: minDay, Max: maxDay, Infinity: true}, dateWire
	case pgtype.TimeOID:
		return change.Type{Kind: change.Time, Max: textform.NanosPerDay, Scale: b.secondDigits()}, timeWire
	case pgtype.TimetzOID:
		return change.Type{Kind: change.TimeTZ, Max: textform.NanosPerDay, Scale: b.secondDigits()}, timetzWire
	case pgtype.TimestampOID:
		return b.timestamp(change.Timestamp), timestampWire
	case pgtype.TimestamptzOID:
		return b.timestamp(change.TimestampTZ), timestamptzWire
	case pgtype.IntervalOID:
		return b.interval(), intervalWire
	}
	return b.textual(), textWire
}

const moneyOID = 790

func (b baseType) textual() change.Type {
	holds := change.Type{Kind: change.Opaque, Unicode: true, Native: b.name}
	switch {
	case b.oid == pgtype.TextOID || b.name == "citext":
		holds.Kind = change.Text
	case b.oid == pgtype.VarcharOID || b.oid == pgtype.BPCharOID:
		holds.Kind, holds.Length = change.Text, max(b.modifier-modifierHeader, 0)
		holds.Padded = b.oid == pgtype.BPCharOID && holds.Length > 0
	case b.oid == pgtype.NameOID:
		holds.Kind, holds.Max = change.Text, maxNameBytes
	case b.oid == pgtype.QCharOID:
		holds.Kind, holds.Max = change.Text, 1
	case b.oid == pgtype.JSONOID || b.oid == pgtype.JSONBOID:
		holds.Kind = change.JSON
	case b.oid == pgtype.BitOID || b.oid == pgtype.VarbitOID:
		holds.Kind, holds.Length = change.Bits, max(b.modifier, 0)
		holds.Padded = b.oid == pgtype.BitOID && holds.Length > 0
	case b.labels != nil:
		holds.Kind, holds.Labels = change.Text, b.labels
	}
	return holds
}

func (b baseType) numeric() change.Type {
	if b.modifier < modifierHeader {
		return change.Type{Kind: change.Decimal, Length: maxWholeDigits, Scale: maxScale, NaN: true, Infinity: true}
	}
	// The scale is the low 11 bits, signed.
	packed := b.modifier - modifierHeader
	return change.Type{Kind: change.Decimal, Precision: packed >> 16, Scale: (packed&0x7ff ^ 0x400) - 0x400, NaN: true}
}

// secondDigits reads a precision from the modifier's low half, which is all ones if none was given.
func (b baseType) secondDigits() int { return min(b.modifier&0xffff, 6) }

func (b baseType) timestamp(kind change.Kind) change.Type {
	return change.Type{Kind: kind, Min: minTimestamp, Max: maxTimestamp, Scale: b.secondDigits(), Infinity: true}
}

// interval reads which fields a type such as INTERVAL DAY keeps, for the server drops the smaller ones silently.
func (b baseType) interval() change.Type {
	holds := change.Type{Kind: change.Interval, Min: -maxIntervalSeconds, Max: maxIntervalSeconds, Scale: b.secondDigits()}
	const month, day, hour, minute, second = 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12
	fields := b.modifier >> 16
	switch {
	case fields&second != 0:
	case fields&minute != 0:
		holds.Smallest = change.Minute
	case fields&hour != 0:
		holds.Smallest = change.Hour
	case fields&day != 0:
		holds.Smallest = change.Day
	case fields&month != 0:
		holds.Smallest = change.Month
	default:
		holds.Smallest = change.Year
	}
	return holds
}
