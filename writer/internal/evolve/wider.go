package evolve

import (
	"math"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Wider returns a type that holds both an event's values and a column's, if the column is known not to hold the
// source's. An event's type is often wider than its source's, and then proves nothing.
func Wider(from, to change.Type) (change.Type, bool) {
	wide := to
	switch {
	case from.Kind == change.Array && to.Kind == change.Array:
		elem, ok := Wider(*from.Elem, *to.Elem)
		wide.Elem = &elem
		return wide, ok
	case from.Kind == change.Integer && to.Kind == change.Integer:
		// Unsigned and one-byte integers travel as the next larger signed type.
		if to.Min == 0 || (to.Max == math.MaxInt8 && from.Max == math.MaxInt16) {
			return to, false
		}
		wide.Min, wide.Max = min(from.Min, to.Min), max(from.Max, to.Max)
		return wide, wide.Min < to.Min || wide.Max > to.Max
	case from.Kind == change.Float64 && to.Kind == change.Float32:
		wide.Kind = change.Float64
		return wide, true
	case from.Kind == change.Decimal && from.Precision > 0:
		return widerDecimal(from, to)
	case from.Kind == change.Text && to.Kind == change.Text && to.Length > 0:
		wide.Length, wide.Padded, wide.Native = from.Length, from.Padded && to.Padded, ""
		return wide, from.Length > to.Length || (from.Length == 0 && (from.Native == "text" || from.Native == "varchar"))
	case from.Kind == to.Kind && (from.Kind == change.Timestamp || from.Kind == change.TimestampTZ):
		// Microseconds stand for 4 to 6 digits. No target takes nanoseconds without giving up years.
		wide.Scale = from.Scale
		return wide, from.Scale == 6 && to.Scale <= 3
	}
	return to, false
}

func widerDecimal(from, to change.Type) (change.Type, bool) {
	whole, scale := to.Precision-to.Scale, to.Scale
	switch {
	case to.Kind == change.Integer && from.Scale > 0:
		whole = int(math.Log10(float64(to.Max))) + 1
	case to.Kind != change.Decimal || to.Precision == 0:
		return to, false
	}
	wide := change.Type{Kind: change.Decimal, NotNull: to.NotNull, Scale: max(from.Scale, scale)}
	wide.Precision = max(from.Precision-from.Scale, whole) + wide.Scale
	return wide, wide.Precision > whole+scale
}
