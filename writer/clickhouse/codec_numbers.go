package clickhouse

import (
	"encoding/binary"
	"math/big"
	"math/bits"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// integerCodec takes the integers that do not all fit an int64 for decimals without a fraction.
func integerCodec(width int, signed bool) codec {
	switch {
	case signed && width <= 64:
		return codec{holds: change.SignedInteger(width), write: writeInt(width / 8)}
	case width < 64:
		return codec{holds: change.Type{Kind: change.Integer, Max: 1<<width - 1}, write: writeInt(width / 8)}
	}
	count := new(big.Int).Lsh(big.NewInt(1), uint(width))
	var lowest []byte // its magnitude
	if signed {
		lowest = count.Rsh(count, 1).Append(nil, 10)
	}
	highest := count.Sub(count, big.NewInt(1)).Append(nil, 10)
	outOfRange := &change.Misfit{Reason: "is out of range", Clamped: true}
	return codec{
		holds: change.Type{Kind: change.Decimal, Precision: len(highest)}, write: writeDigits(width / 8),
		check: func(cell *change.Cell, _ *change.Arena) *change.Misfit {
			limit := highest
			if cell.Negative {
				limit = lowest
			}
			if len(cell.Bytes) < len(limit) || (len(cell.Bytes) == len(limit) && string(cell.Bytes) <= string(limit)) {
				return nil
			}
			cell.Bytes = limit
			return outOfRange
		},
	}
}

func decimalCodec(precision, scale int) codec {
	size := 32
	switch {
	case precision <= 9:
		size = 4
	case precision <= 18:
		size = 8
	case precision <= 38:
		size = 16
	}
	return codec{holds: change.Type{Kind: change.Decimal, Precision: precision, Scale: scale}, write: writeDigits(size)}
}

// writeDigits writes a decimal's unscaled value in little-endian two's complement.
func writeDigits(size int) func([]byte, *change.Cell) []byte {
	wordCount := (size + 7) / 8
	return func(dst []byte, c *change.Cell) []byte {
		var all [4]uint64
		words := all[:wordCount]
		for _, digit := range c.Bytes {
			carry := uint64(digit - '0')
			for i, word := range words {
				high, low := bits.Mul64(word, 10)
				words[i], carry = bits.Add64(low, carry, 0)
				carry += high
			}
		}
		end, borrow := len(dst)+size, uint64(0)
		for _, word := range words {
			if c.Negative {
				word, borrow = bits.Sub64(0, word, borrow)
			}
			dst = binary.LittleEndian.AppendUint64(dst, word)
		}
		return dst[:end]
	}
}
