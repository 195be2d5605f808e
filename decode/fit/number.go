package fit

import (
	"bytes"
	"math"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

func checkRange(least, most int64) Func {
	return func(cell *change.Cell, _ *change.Arena) *change.Misfit {
		if cell.Int < least || cell.Int > most {
			cell.Int = min(max(cell.Int, least), most)
			return outOfRange
		}
		return nil
	}
}

// checkDecimal leaves a value that fits with no leading zeros, and at the column's scale if that is fixed.
func checkDecimal(to change.Type) Func {
	wholeDigits := to.Precision - to.Scale
	if to.Precision == 0 {
		wholeDigits = to.Length
	}
	largest := func(cell *change.Cell, negative bool) {
		*cell = change.Cell{Negative: negative, Bytes: bytes.Repeat([]byte("9"), wholeDigits+to.Scale), Scale: int32(to.Scale)}
	}
	return func(cell *change.Cell, arena *change.Arena) *change.Misfit {
		switch {
		case cell.State == change.NaN && !to.NaN:
			return notANumber
		case cell.State != change.Value && cell.State != change.NaN && !to.Infinity:
			largest(cell, cell.State == change.MinusInfinity)
			return infinite
		case cell.State != change.Value:
			return nil
		}
		scale := to.Scale
		if to.Precision == 0 {
			scale = min(max(int(cell.Scale), 0), to.Scale)
		}
		misfit := rescale(cell, scale, arena)
		if len(cell.Bytes) > 0 && len(cell.Bytes)-scale > wholeDigits {
			largest(cell, cell.Negative)
			return outOfRange
		}
		return misfit
	}
}

// rescale gives a decimal this scale and no leading zeros, rounding half away from zero if it must.
func rescale(cell *change.Cell, scale int, arena *change.Arena) *change.Misfit {
	digits, excess := trimLeadingZeros(cell.Bytes), int(cell.Scale)-scale
	var misfit *change.Misfit
	switch {
	case len(digits) == 0 || excess == 0:
	case excess < 0:
		digits = arena.Keep(textform.AppendZeros(append(arena.Spare(), digits...), -excess))
	default:
		kept := max(len(digits)-excess, 0)
		dropped := digits[kept:]
		digits = digits[:kept]
		if len(trimLeadingZeros(dropped)) > 0 {
			misfit = tooPrecise
		}
		if len(dropped) == excess && dropped[0] >= '5' {
			digits = increment(digits)
		}
	}
	cell.Bytes, cell.Scale, cell.Negative = digits, int32(scale), cell.Negative && len(digits) > 0
	return misfit
}

func trimLeadingZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}

func increment(digits []byte) []byte {
	sum := append([]byte{'0'}, digits...)
	last := len(sum) - 1
	for ; sum[last] == '9'; last-- {
		sum[last] = '0'
	}
	sum[last]++
	return trimLeadingZeros(sum)
}

func integerToDecimal(cell *change.Cell, arena *change.Arena) *change.Misfit {
	digits, negative := bytes.CutPrefix(arena.Keep(strconv.AppendInt(arena.Spare(), cell.Int, 10)), []byte("-"))
	*cell = change.Cell{Negative: negative, Bytes: digits}
	return nil
}

func decimalToInteger(cell *change.Cell, arena *change.Arena) *change.Misfit {
	switch cell.State {
	case change.NaN:
		return notANumber
	case change.PlusInfinity, change.MinusInfinity:
		*cell = change.Cell{Int: extremeInteger(cell.State == change.MinusInfinity)}
		return infinite
	}
	misfit := rescale(cell, 0, arena)
	var magnitude uint64
	for _, digit := range cell.Bytes {
		magnitude = magnitude*10 + uint64(digit-'0')
	}
	value, limit := int64(magnitude), uint64(math.MaxInt64)
	if cell.Negative {
		value, limit = -value, limit+1
	}
	if len(cell.Bytes) > 19 || magnitude > limit {
		value, misfit = extremeInteger(cell.Negative), outOfRange
	}
	*cell = change.Cell{Int: value}
	return misfit
}

func extremeInteger(negative bool) int64 {
	if negative {
		return math.MinInt64
	}
	return math.MaxInt64
}

func floatToInteger(cell *change.Cell, _ *change.Arena) *change.Misfit {
	value := cell.Float
	switch {
	case math.IsNaN(value):
		return notANumber
	case value >= 1<<63 || value < -(1<<63):
		*cell = change.Cell{Int: extremeInteger(value < 0)}
		return outOfRange
	}
	*cell = change.Cell{Int: int64(math.Round(value))}
	if value != math.Round(value) {
		return tooPrecise
	}
	return nil
}

// floatToDecimal takes a float to be the shortest decimal that gives it back, which is how its source shows it.
func floatToDecimal(kind change.Kind) Func {
	from := change.Type{Kind: kind}
	return func(cell *change.Cell, arena *change.Arena) *change.Misfit {
		textform.Parse(change.Decimal, arena.Keep(textform.Append(arena.Spare(), &from, cell)), cell, arena)
		return nil
	}
}

// decimalToFloat accepts a decimal if the float reads back the same, to as many digits as were given.
func decimalToFloat(bits int) Func {
	return func(cell *change.Cell, arena *change.Arena) *change.Misfit {
		if cell.State != change.Value {
			*cell = change.Cell{Float: textform.FloatOf(cell.State)}
			return nil
		}
		digits, negative := trimLeadingZeros(cell.Bytes), cell.Negative
		text := append(append(append(arena.Spare(), '0'), digits...), 'e')
		value, err := strconv.ParseFloat(string(strconv.AppendInt(text, -int64(cell.Scale), 10)), bits)
		var misfit *change.Misfit
		digits = bytes.TrimRight(digits, "0")
		if err != nil {
			value, misfit = largestFloat(bits), outOfRange
		} else if !hasDigits(value, bits, -1, digits, arena) && !hasDigits(value, bits, len(digits)-1, digits, arena) {
			misfit = tooPrecise
		}
		if negative {
			value = -value
		}
		*cell = change.Cell{Float: value}
		return misfit
	}
}

func hasDigits(value float64, bits, precision int, digits []byte, arena *change.Arena) bool {
	mantissa, _, _ := bytes.Cut(strconv.AppendFloat(arena.Spare(), value, 'e', precision, bits), []byte("e"))
	if len(mantissa) > 1 {
		mantissa[1] = mantissa[0] // close up the point
		mantissa = mantissa[1:]
	}
	return bytes.Equal(bytes.TrimRight(mantissa, "0"), digits)
}

func largestFloat(bits int) float64 {
	if bits == 32 {
		return math.MaxFloat32
	}
	return math.MaxFloat64
}

var narrowThroughDecimal = Chain(floatToDecimal(change.Float64), decimalToFloat(32))

// narrowFloat accepts a double that is a single's value, or a single's text: sources send both.
func narrowFloat(cell *change.Cell, arena *change.Arena) *change.Misfit {
	if float64(float32(cell.Float)) == cell.Float {
		return nil
	}
	return narrowThroughDecimal(cell, arena)
}
