package pgclient

import (
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// TypeStepsSQL begins a query about table $1. It follows each column's type through domains, and through one array. A column's
// deepest step is its [BaseType].
const TypeStepsSQL = `WITH RECURSIVE step AS (
		SELECT attnum, atttypid AS type, atttypmod AS modifier, 0::oid AS array_type, 0 AS depth
		FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
	UNION ALL
		SELECT attnum, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
			CASE WHEN t.typtype = 'd' AND modifier = -1 THEN t.typtypmod ELSE modifier END,
			CASE t.typtype WHEN 'd' THEN array_type ELSE t.oid END, depth + 1
		FROM step JOIN pg_type t ON t.oid = step.type
		WHERE t.typtype = 'd' OR (t.typcategory = 'A' AND t.typelem <> 0 AND array_type = 0)
	)
`

// BaseType is the type under a column's domains and array.
type BaseType struct {
	OID      int64
	Name     string
	Modifier int
	// Labels is nil unless the type is an enumeration.
	Labels     []string
	MoneyScale int
}

// Facts of PostgreSQL that pgx has no names for.
const (
	MoneyOID     = 790
	MaxNameBytes = 63
	// Dates and timestamps count from the year 2000.
	EpochDays    = 10957
	EpochSeconds = EpochDays * textform.SecondsPerDay
)

// The ranges of PostgreSQL's types, in the units of cells.
const (
	minDay             = -2440588 // 4714-11-24 BC
	maxDay             = 2145042905
	minTimestamp       = minDay * textform.SecondsPerDay
	maxTimestamp       = 9224318015999
	maxIntervalSeconds = math.MaxInt64/1_000_000 - 1
	maxWholeDigits     = 131072
	maxScale           = 16383
	modifierHeader     = 4
)

// Holds returns the values that a column of the type can hold.
func (b BaseType) Holds() change.Type {
	switch b.OID {
	case pgtype.BoolOID:
		return change.Type{Kind: change.Bool}
	case pgtype.Int2OID:
		return change.SignedInteger(16)
	case pgtype.Int4OID:
		return change.SignedInteger(32)
	case pgtype.Int8OID:
		return change.SignedInteger(64)
	case pgtype.OIDOID:
		return change.Type{Kind: change.Integer, Max: math.MaxUint32}
	case pgtype.Float4OID:
		return change.Type{Kind: change.Float32}
	case pgtype.Float8OID:
		return change.Type{Kind: change.Float64}
	case pgtype.NumericOID:
		return b.numeric()
	case MoneyOID:
		return change.Type{Kind: change.Decimal, Precision: 19, Scale: b.MoneyScale}
	case pgtype.ByteaOID:
		return change.Type{Kind: change.Bytes}
	case pgtype.UUIDOID:
		return change.Type{Kind: change.UUID}
	case pgtype.DateOID:
		return change.Type{Kind: change.Date, Min: minDay, Max: maxDay, Infinity: true}
	case pgtype.TimeOID:
		return change.Type{Kind: change.Time, Max: textform.NanosPerDay, Scale: b.secondDigits()}
	case pgtype.TimetzOID:
		return change.Type{Kind: change.TimeTZ, Max: textform.NanosPerDay, Scale: b.secondDigits()}
	case pgtype.TimestampOID:
		return b.timestamp(change.Timestamp)
	case pgtype.TimestamptzOID:
		return b.timestamp(change.TimestampTZ)
	case pgtype.IntervalOID:
		return b.interval()
	}
	return b.textual()
}

func (b BaseType) textual() change.Type {
	holds := change.Type{Kind: change.Opaque, Unicode: true, Native: b.Name}
	switch {
	case b.OID == pgtype.TextOID || b.Name == "citext":
		holds.Kind = change.Text
	case b.OID == pgtype.VarcharOID || b.OID == pgtype.BPCharOID:
		holds.Kind, holds.Length = change.Text, max(b.Modifier-modifierHeader, 0)
		holds.Padded = b.OID == pgtype.BPCharOID && holds.Length > 0
	case b.OID == pgtype.NameOID:
		holds.Kind, holds.Max = change.Text, MaxNameBytes
	case b.OID == pgtype.QCharOID:
		holds.Kind, holds.Max = change.Text, 1
	case b.OID == pgtype.JSONOID || b.OID == pgtype.JSONBOID:
		holds.Kind = change.JSON
	case b.OID == pgtype.BitOID || b.OID == pgtype.VarbitOID:
		holds.Kind, holds.Length = change.Bits, max(b.Modifier, 0)
		holds.Padded = b.OID == pgtype.BitOID && holds.Length > 0
	case b.Labels != nil:
		holds.Kind, holds.Labels = change.Text, b.Labels
	}
	return holds
}

func (b BaseType) numeric() change.Type {
	if b.Modifier < modifierHeader {
		return change.Type{Kind: change.Decimal, Length: maxWholeDigits, Scale: maxScale, NaN: true, Infinity: true}
	}
	// The scale is the low 11 bits, signed.
	packed := b.Modifier - modifierHeader
	return change.Type{Kind: change.Decimal, Precision: packed >> 16, Scale: (packed&0x7ff ^ 0x400) - 0x400, NaN: true}
}

// secondDigits reads a precision from the modifier's low half, which is all ones if none was given.
func (b BaseType) secondDigits() int { return min(b.Modifier&0xffff, 6) }

func (b BaseType) timestamp(kind change.Kind) change.Type {
	return change.Type{Kind: kind, Min: minTimestamp, Max: maxTimestamp, Scale: b.secondDigits(), Infinity: true}
}

// interval reads which fields a type such as INTERVAL DAY keeps, for the server drops the smaller ones silently.
func (b BaseType) interval() change.Type {
	holds := change.Type{Kind: change.Interval, Min: -maxIntervalSeconds, Max: maxIntervalSeconds, Scale: b.secondDigits()}
	const month, day, hour, minute, second = 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12
	fields := b.Modifier >> 16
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
