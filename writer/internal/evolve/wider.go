package evolve

import (
	"math"
	"slices"
	"strconv"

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

// TooNarrow reports whether a column should be wider than it is: it is known not to hold every value of the source's, and
// the user has not chosen what happens to the values that do not fit.
func TooNarrow(from change.Column, holds change.Type) bool {
	_, narrow := Wider(from.Type, holds)
	return narrow && !from.Inferred && !from.HasInvalidPolicy
}

func widerDecimal(from, to change.Type) (change.Type, bool) {
	stored := to
	if from.Scale > 0 {
		stored = asDecimal(to)
	}
	if stored.Kind != change.Decimal || stored.Precision == 0 {
		return to, false
	}
	wide := change.Type{Kind: change.Decimal, NotNull: to.NotNull}
	wide.Precision, wide.Scale = digitsForBoth(from, stored)
	return wide, wide.Precision > stored.Precision
}

// digitsForBoth returns the size of the smallest decimal that holds two others.
func digitsForBoth(a, b change.Type) (precision, scale int) {
	scale = max(a.Scale, b.Scale)
	return max(a.Precision-a.Scale, b.Precision-b.Scale) + scale, scale
}

// DefaultSecondDigits are the fractional digits for timestamps whose type does not say how many they can have.
const DefaultSecondDigits = 6

// HoldingBoth returns a type for all values of an event's type and all that a column already has. Unlike [Wider] it
// always answers, and may change the kind, so it is for remedies that a person runs.
func HoldingBoth(event, stored change.Type) change.Type {
	event.NotNull = event.NotNull && stored.NotNull
	either := func(kind change.Kind) bool { return event.Kind == kind || stored.Kind == kind }
	both := func(kinds ...change.Kind) bool {
		return slices.Contains(kinds, event.Kind) && slices.Contains(kinds, stored.Kind)
	}
	switch {
	case both(change.Array):
		event.Elem = new(HoldingBoth(*event.Elem, *stored.Elem))
	case both(change.Map):
		event.Elem = new(HoldingBoth(*event.Elem, *stored.Elem))
		event.Fields = []change.Column{{Type: HoldingBoth(event.Fields[0].Type, stored.Fields[0].Type)}}
	case both(change.Integer):
		event.Min, event.Max = min(event.Min, stored.Min), max(event.Max, stored.Max)
	case both(change.Integer, change.Decimal):
		event = asDecimal(event)
		if event.Precision > 0 {
			event.Precision, event.Scale = digitsForBoth(event, asDecimal(stored))
		}
	case both(change.Float32, change.Float64):
		if either(change.Float64) {
			event.Kind = change.Float64
		}
	case both(change.Integer, change.Decimal, change.Float32, change.Float64):
		event.Kind = change.Text // no number holds both a float and exact digits
	case both(change.Timestamp, change.TimestampTZ) && (event.Scale > 0 || stored.Scale > DefaultSecondDigits):
		event.Scale = max(event.Scale, stored.Scale)
	case event.Kind == change.Date && both(change.Date, change.Timestamp, change.TimestampTZ):
		event.Kind, event.Scale = stored.Kind, stored.Scale
	}
	return event
}

func asDecimal(t change.Type) change.Type {
	if t.Kind == change.Integer {
		t.Kind, t.Precision, t.Scale = change.Decimal, len(strconv.FormatInt(t.Max, 10)), 0
	}
	return t
}
