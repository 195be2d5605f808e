package fit

import (
	"bytes"
	"math"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

var textToFloat32 = Chain(parseAs(change.Decimal), decimalToFloat(32))

// vectorElements fit a number's text into the elements of pgvector's types, which the server would round in silence.
var vectorElements = map[string]Func{"vector": textToFloat32, "sparsevec": textToFloat32, "halfvec": Chain(textToFloat32, narrowToHalf)}

// checkVector checks the numbers in [value,...] or {index:value,...}/dimensions. The server checks the rest.
func checkVector(fitElement Func) Func {
	if fitElement == nil {
		return nil
	}
	return func(cell *change.Cell, arena *change.Arena) *change.Misfit {
		var (
			worst   *change.Misfit
			nearest []byte // the text up to copied, with the numbers that do not fit replaced
			copied  int
		)
		text, element := cell.Bytes, &arena.Cells(1)[0]
		for at, start := 0, 0; at < len(text); at++ {
			switch text[at] {
			case '[', '{', ':':
				start = at + 1
			case ',', ']', '}':
				*element = change.Cell{Bytes: bytes.TrimSpace(text[start:at])}
				if len(element.Bytes) > 0 {
					misfit := fitElement(element, arena)
					worst = worse(worst, misfit)
					if misfit != nil {
						nearest, copied = strconv.AppendFloat(append(nearest, text[copied:start]...), element.Float, 'g', -1, 32), at
					}
				}
				start = at + 1
			}
		}
		if worst != nil {
			cell.Bytes = append(nearest, text[copied:]...)
		}
		return worst
	}
}

// narrowToHalf holds a float to IEEE 754's 16 bits: 11 significant ones, in steps of at least 2^-24.
func narrowToHalf(cell *change.Cell, _ *change.Arena) *change.Misfit {
	const largest, significantBits, leastExponent = 65504, 11, -24
	value := cell.Float
	switch {
	case math.IsNaN(value):
		return notANumber
	case math.Abs(value) > largest:
		cell.Float = math.Copysign(largest, value)
		return outOfRange
	}
	_, exponent := math.Frexp(value)
	step := math.Ldexp(1, max(exponent-significantBits, leastExponent))
	cell.Float = math.RoundToEven(value/step) * step
	if cell.Float != value {
		return tooPrecise
	}
	return nil
}
