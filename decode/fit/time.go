package fit

import (
	"math"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// checkTemporal holds dates, times, timestamps and intervals to a column's range and to its digits of a second.
func checkTemporal(to change.Type) Func {
	stepNanos := int64(math.Pow10(9 - to.Scale))
	isClock := to.Kind == change.Time || to.Kind == change.TimeTZ
	toEnd := func(cell *change.Cell, low bool) {
		cell.State, cell.Int, cell.Nanos = change.Value, to.Min, 0
		if !low {
			cell.Int, cell.Nanos = to.Max, int32(textform.NanosPerSecond-stepNanos)
		}
	}
	return func(cell *change.Cell, _ *change.Arena) *change.Misfit {
		switch {
		case cell.State != change.Value && to.Infinity:
			return nil
		case cell.State != change.Value:
			toEnd(cell, cell.State == change.MinusInfinity)
			return infinite
		case cell.Int < to.Min || cell.Int > to.Max:
			toEnd(cell, cell.Int < to.Min)
			return outOfRange
		case isClock && cell.Int%stepNanos != 0:
			cell.Int -= cell.Int % stepNanos
			return tooPrecise
		case cell.Nanos%int32(stepNanos) != 0:
			cell.Nanos -= cell.Nanos % int32(stepNanos)
			return tooPrecise
		}
		return nil
	}
}

func checkSmallestUnit(unit change.Unit) Func {
	if unit == change.Second {
		return nil
	}
	return func(cell *change.Cell, _ *change.Arena) *change.Misfit {
		kept := change.Cell{Months: cell.Months}
		switch unit {
		case change.Minute:
			kept.Days, kept.Int = cell.Days, cell.Int-cell.Int%60
		case change.Hour:
			kept.Days, kept.Int = cell.Days, cell.Int-cell.Int%3600
		case change.Day:
			kept.Days = cell.Days
		case change.Year:
			kept.Months -= cell.Months % 12
		}
		exact := kept.Months == cell.Months && kept.Days == cell.Days && kept.Int == cell.Int && cell.Nanos == 0
		*cell = kept
		if !exact {
			return tooPrecise
		}
		return nil
	}
}
