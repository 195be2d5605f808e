package events

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// A Value is one cell, as the JSON text that stands for it in an event. It is not checked against its
// column, so that tests can send what no source would.
type Value struct{ json string }

// A Row has one value for each column of its table, in order.
type Row []Value

// Raw is written into the event as it is, valid or not.
func Raw(json string) Value { return Value{json} }

// Null is SQL's NULL.
func Null() Value { return Value{"null"} }

// Bool is a boolean.
func Bool(b bool) Value { return Value{strconv.FormatBool(b)} }

// Int is an integer of any width.
func Int(n int64) Value { return Value{strconv.FormatInt(n, 10)} }

// Real is a 32-bit float, NaN and the infinities included.
func Real(f float32) Value { return javaFloat(float64(f), 32) }

// Double is a 64-bit float, NaN and the infinities included.
func Double(f float64) Value { return javaFloat(f, 64) }

// Text is a string.
func Text(s string) Value { return Value{quote(s)} }

// Bytes is a byte string.
func Bytes(b []byte) Value { return Value{`"` + base64.StdEncoding.EncodeToString(b) + `"`} }

// UUID is a uuid in its usual spelling.
func UUID(u [16]byte) Value {
	return Value{fmt.Sprintf(`"%x-%x-%x-%x-%x"`, u[:4], u[4:6], u[6:8], u[8:10], u[10:])}
}

// Decimal is a number without its point, which the column places: 12.50 in a numeric(8,2) is Decimal(1250).
func Decimal(unscaled int64) Value { return BigDecimal(big.NewInt(unscaled)) }

// BigDecimal is a [Decimal] of any length.
func BigDecimal(unscaled *big.Int) Value {
	// Java's BigInteger writes the shortest two's complement that has room for the sign.
	if unscaled.Sign() >= 0 {
		return Bytes(unscaled.FillBytes(make([]byte, unscaled.BitLen()/8+1)))
	}
	inverse := new(big.Int).Not(unscaled)
	b := inverse.FillBytes(make([]byte, inverse.BitLen()/8+1))
	for i := range b {
		b[i] = ^b[i]
	}
	return Bytes(b)
}

// VariableDecimal is unscaled / 10^scale.
func VariableDecimal(unscaled *big.Int, scale int32) Value {
	return Value{fmt.Sprintf(`{"scale":%d,"value":%s}`, scale, BigDecimal(unscaled).json)}
}

// Date is the day on which t falls in UTC.
func Date(t time.Time) Value { return Int(t.Truncate(24*time.Hour).Unix() / (24 * 60 * 60)) }

// Time is a time of day, to the microsecond.
func Time(sinceMidnight time.Duration) Value { return Int(sinceMidnight.Microseconds()) }

// Timestamp is what a clock in UTC shows at t, to the microsecond.
func Timestamp(t time.Time) Value { return Int(t.UnixMicro()) }

// ZonedTimestamp is the instant t, to the microsecond, in the years 0 to 9999.
func ZonedTimestamp(t time.Time) Value {
	return Value{t.UTC().Format(`"2006-01-02T15:04:05.000000Z"`)}
}

// javaFloat spells f as Java does: always with a point, and with an exponent outside [0.001, 10000000).
func javaFloat(f float64, bits int) Value {
	switch {
	case math.IsNaN(f):
		return Text("NaN")
	case math.IsInf(f, 1):
		return Text("Infinity")
	case math.IsInf(f, -1):
		return Text("-Infinity")
	}
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		format = 'E'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if scientific {
		digits += "E" + strings.Replace(strings.TrimLeft(exponent, "+0"), "-0", "-", 1)
	}
	return Value{digits}
}

// quote escapes what Kafka's JsonConverter escapes. Unlike Go's encoders, that includes everything past U+FFFF.
func quote(s string) string {
	const shortEscapes, shortLetters = "\"\\\b\t\n\f\r", `"\btnfr`
	var b strings.Builder
	b.Grow(len(s) + 2)
	b.WriteByte('"')
	for _, r := range s {
		if r > 0xFFFF {
			high, low := utf16.EncodeRune(r)
			fmt.Fprintf(&b, `\u%04X\u%04X`, high, low)
		} else if r >= ' ' && r != '"' && r != '\\' {
			b.WriteRune(r)
		} else if i := strings.IndexRune(shortEscapes, r); i >= 0 {
			b.WriteByte('\\')
			b.WriteByte(shortLetters[i])
		} else {
			fmt.Fprintf(&b, `\u%04X`, r)
		}
	}
	b.WriteByte('"')
	return b.String()
}
