package postgres

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// wireType is a built-in type whose binary form we write. Every other type travels as text, and is cast on arrival.
type wireType struct {
	name          string
	oid, arrayOID uint32
	write         func([]byte, *change.Cell) []byte
	// writeKey is set where equal values have several forms.
	writeKey func([]byte, *change.Cell) []byte
}

var (
	boolWire        = wireType{"bool", pgtype.BoolOID, pgtype.BoolArrayOID, appendBool, nil}
	int2Wire        = wireType{"int2", pgtype.Int2OID, pgtype.Int2ArrayOID, appendInt2, nil}
	int4Wire        = wireType{"int4", pgtype.Int4OID, pgtype.Int4ArrayOID, appendInt4, nil}
	int8Wire        = wireType{"int8", pgtype.Int8OID, pgtype.Int8ArrayOID, appendInt8, nil}
	float4Wire      = wireType{"float4", pgtype.Float4OID, pgtype.Float4ArrayOID, appendFloat4, withoutMinusZero(appendFloat4)}
	float8Wire      = wireType{"float8", pgtype.Float8OID, pgtype.Float8ArrayOID, appendFloat8, withoutMinusZero(appendFloat8)}
	numericWire     = wireType{"numeric", pgtype.NumericOID, pgtype.NumericArrayOID, appendNumeric, appendNumericKey}
	textWire        = wireType{"text", pgtype.TextOID, pgtype.TextArrayOID, appendBytes, nil}
	byteaWire       = wireType{"bytea", pgtype.ByteaOID, pgtype.ByteaArrayOID, appendBytes, nil}
	uuidWire        = wireType{"uuid", pgtype.UUIDOID, pgtype.UUIDArrayOID, appendBytes, nil}
	dateWire        = wireType{"date", pgtype.DateOID, pgtype.DateArrayOID, appendDate, nil}
	timeWire        = wireType{"time", pgtype.TimeOID, pgtype.TimeArrayOID, appendTime, nil}
	timetzWire      = wireType{"timetz", pgtype.TimetzOID, pgtype.TimetzArrayOID, appendTimeTZ, nil}
	timestampWire   = wireType{"timestamp", pgtype.TimestampOID, pgtype.TimestampArrayOID, appendTimestamp, nil}
	timestamptzWire = wireType{"timestamptz", pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, appendTimestamp, nil}
	intervalWire    = wireType{"interval", pgtype.IntervalOID, pgtype.IntervalArrayOID, appendInterval, nil}
)

func putInt16(dst []byte, n int) []byte   { return binary.BigEndian.AppendUint16(dst, uint16(n)) }
func putInt32(dst []byte, n int32) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }
func putInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

func appendBool(dst []byte, c *change.Cell) []byte  { return append(dst, byte(c.Int)) }
func appendInt2(dst []byte, c *change.Cell) []byte  { return putInt16(dst, int(c.Int)) }
func appendInt4(dst []byte, c *change.Cell) []byte  { return putInt32(dst, int32(c.Int)) }
func appendInt8(dst []byte, c *change.Cell) []byte  { return putInt64(dst, c.Int) }
func appendBytes(dst []byte, c *change.Cell) []byte { return append(dst, c.Bytes...) }

func appendFloat4(dst []byte, c *change.Cell) []byte {
	return binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(c.Float)))
}

func appendFloat8(dst []byte, c *change.Cell) []byte {
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(c.Float))
}

func withoutMinusZero(write func([]byte, *change.Cell) []byte) func([]byte, *change.Cell) []byte {
	return func(dst []byte, c *change.Cell) []byte {
		if c.Float == 0 {
			return write(dst, &change.Cell{})
		}
		return write(dst, c)
	}
}

func appendDate(dst []byte, c *change.Cell) []byte {
	switch c.State {
	case change.PlusInfinity:
		return putInt32(dst, math.MaxInt32)
	case change.MinusInfinity:
		return putInt32(dst, math.MinInt32)
	}
	return putInt32(dst, int32(c.Int-pgclient.EpochDays))
}

func appendTime(dst []byte, c *change.Cell) []byte { return putInt64(dst, c.Int/1000) }

func appendTimeTZ(dst []byte, c *change.Cell) []byte {
	return putInt32(appendTime(dst, c), -c.ZoneSeconds) // it counts westwards
}

func appendTimestamp(dst []byte, c *change.Cell) []byte {
	switch c.State {
	case change.PlusInfinity:
		return putInt64(dst, math.MaxInt64)
	case change.MinusInfinity:
		return putInt64(dst, math.MinInt64)
	}
	return putInt64(dst, (c.Int-pgclient.EpochSeconds)*1e6+int64(c.Nanos/1000))
}

func appendInterval(dst []byte, c *change.Cell) []byte {
	return putInt32(putInt32(putInt64(dst, c.Int*1e6+int64(c.Nanos/1000)), c.Days), c.Months)
}

// appendNumeric writes a count of base-10,000 digits, the weight of the first, a sign, the scale shown, and the digits.
func appendNumeric(dst []byte, c *change.Cell) []byte {
	const minus, notANumber, plusInfinity, minusInfinity = 0x4000, 0xC000, 0xD000, 0xF000
	sign := 0
	switch {
	case c.State == change.NaN:
		sign = notANumber
	case c.State == change.PlusInfinity:
		sign = plusInfinity
	case c.State == change.MinusInfinity:
		sign = minusInfinity
	case c.Negative:
		sign = minus
	}
	// Zeros are imagined on both sides of the digits, so that the point falls between two groups of four.
	digits, scale := c.Bytes, int(c.Scale)
	after := -scale & 3
	groups := (len(digits) + after + 3) / 4
	dst = putInt16(putInt16(putInt16(putInt16(dst, groups), groups-1-(scale+after)/4), sign), max(scale, 0))
	for at := len(digits) + after - 4*groups; groups > 0; groups-- {
		group := 0
		for end := at + 4; at < end; at++ {
			group *= 10
			if at >= 0 && at < len(digits) {
				group += int(digits[at] - '0')
			}
		}
		dst = putInt16(dst, group)
	}
	return dst
}

func appendNumericKey(dst []byte, c *change.Cell) []byte {
	shortest := *c
	shortest.Bytes = bytes.TrimRight(c.Bytes, "0")
	shortest.Scale -= int32(len(c.Bytes) - len(shortest.Bytes))
	if len(shortest.Bytes) == 0 {
		shortest.Scale = 0
	}
	return appendNumeric(dst, &shortest)
}

func arrayWire(elem change.Type, delimiter string) wireType {
	wire := textWire
	wire.write = func(dst []byte, c *change.Cell) []byte {
		var text []byte
		dst = append(dst, '{')
		for i := range c.Elems {
			if i > 0 {
				dst = append(dst, delimiter...)
			}
			if c.Elems[i].State == change.Null {
				dst = append(dst, "NULL"...)
				continue
			}
			text = textform.Append(text[:0], &elem, &c.Elems[i])
			dst = textform.AppendQuoted(dst, text)
		}
		return append(dst, '}')
	}
	return wire
}
