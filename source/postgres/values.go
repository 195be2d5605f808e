package postgres

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// fields reads a binary value from the left. Past the value's end it gives zeros, and finish then marks the cell.
type fields struct {
	rest    []byte
	isShort bool
}

func (f *fields) take(count int) []byte {
	if count < 0 || count > len(f.rest) {
		f.rest, f.isShort = nil, true
		return nil
	}
	taken := f.rest[:count:count]
	f.rest = f.rest[count:]
	return taken
}

func (f *fields) int16() int16 { return int16(unsigned(f.take(2))) }
func (f *fields) int32() int32 { return int32(unsigned(f.take(4))) }
func (f *fields) int64() int64 { return int64(unsigned(f.take(8))) }

// sized takes a value that follows its length.
func (f *fields) sized() (value []byte, isNull bool) {
	size := f.int32()
	if size == -1 {
		return nil, true
	}
	return f.take(int(size)), false
}

// count takes the number of items that follow, each of at least this size.
func (f *fields) count(itemBytes int) int {
	count := int(f.int32())
	if count < 0 || count > len(f.rest)/itemBytes {
		f.isShort = true
		return 0
	}
	return count
}

// finish leaves the cell malformed unless the value was just as long as its fields.
func (f *fields) finish(cell *change.Cell) {
	if f.isShort || len(f.rest) > 0 {
		malform(cell)
	}
}

func malform(cell *change.Cell) { *cell = change.Cell{State: change.Malformed} }

func unsigned(value []byte) uint64 {
	switch len(value) {
	case 8:
		return binary.BigEndian.Uint64(value)
	case 4:
		return uint64(binary.BigEndian.Uint32(value))
	case 2:
		return uint64(binary.BigEndian.Uint16(value))
	case 1:
		return uint64(value[0])
	}
	return 0
}

func signed(value []byte) int64 {
	unused := 64 - 8*min(len(value), 8)
	return int64(unsigned(value)) << unused >> unused
}

func readBytes(value []byte, cell *change.Cell, _ *change.Arena) { cell.Bytes = value }
func readUnsigned(value []byte, cell *change.Cell, _ *change.Arena) {
	cell.Int = int64(unsigned(value))
}
func readInteger(value []byte, cell *change.Cell, _ *change.Arena) { cell.Int = signed(value) }

func readFloat32(value []byte, cell *change.Cell, _ *change.Arena) {
	cell.Float = oneNaN(float64(math.Float32frombits(uint32(unsigned(value)))))
}

func readFloat64(value []byte, cell *change.Cell, _ *change.Arena) {
	cell.Float = oneNaN(math.Float64frombits(unsigned(value)))
}

// oneNaN drops a NaN's sign and payload, as an event does.
func oneNaN(value float64) float64 {
	if math.IsNaN(value) {
		return math.NaN()
	}
	return value
}

func readParsed(kind change.Kind) readFunc {
	return func(value []byte, cell *change.Cell, arena *change.Arena) { textform.Parse(kind, value, cell, arena) }
}

// readNumeric reads a count of base-10,000 digits, the weight of the first, a sign, the scale shown, and the digits.
func readNumeric(value []byte, cell *change.Cell, arena *change.Arena) {
	const minus, notANumber, plusInfinity, minusInfinity = 0x4000, 0xC000, 0xD000, 0xF000
	f := fields{rest: value}
	groups, weight, sign, scale := int(uint16(f.int16())), int(f.int16()), uint16(f.int16()), int(uint16(f.int16()))
	switch sign {
	case notANumber:
		cell.State = change.NaN
	case plusInfinity:
		cell.State = change.PlusInfinity
	case minusInfinity:
		cell.State = change.MinusInfinity
	default:
		digits := arena.Spare()
		for range groups {
			group := uint16(f.int16())
			digits = append(digits, '0'+byte(group/1000), '0'+byte(group/100%10), '0'+byte(group/10%10), '0'+byte(group%10))
		}
		// The groups leave out the zeros at the end, or run past the scale with zeros.
		length := max(4*(weight+1)+scale, 0)
		digits = arena.Keep(textform.AppendZeros(digits, length-len(digits))[:length])
		cell.Negative, cell.Bytes, cell.Scale = sign == minus, bytes.TrimLeft(digits, "0"), int32(scale)
	}
	f.finish(cell)
}

func readMoney(scale int) readFunc {
	return func(value []byte, cell *change.Cell, arena *change.Arena) {
		cell.Bytes, cell.Negative = bytes.CutPrefix(arena.Keep(strconv.AppendInt(arena.Spare(), signed(value), 10)), []byte("-"))
		cell.Scale = int32(scale)
	}
}

// isInfinite reports whether a count is the largest or the smallest of its size, and if so makes the cell that infinity.
func isInfinite(count, largest int64, cell *change.Cell) bool {
	switch count {
	case largest:
		cell.State = change.PlusInfinity
	case -largest - 1:
		cell.State = change.MinusInfinity
	}
	return cell.State != change.Value
}

func readDate(value []byte, cell *change.Cell, _ *change.Arena) {
	days := signed(value)
	if !isInfinite(days, math.MaxInt32, cell) {
		cell.Int = days + pgclient.EpochDays
	}
}

func readTime(value []byte, cell *change.Cell, _ *change.Arena) { cell.Int = signed(value) * 1000 }

func readTimeTZ(value []byte, cell *change.Cell, _ *change.Arena) {
	f := fields{rest: value}
	cell.Int, cell.ZoneSeconds = f.int64()*1000, -f.int32() // it counts westwards
	f.finish(cell)
}

func readTimestamp(value []byte, cell *change.Cell, _ *change.Arena) {
	micros := signed(value)
	if !isInfinite(micros, math.MaxInt64, cell) {
		seconds, rest := textform.Split(micros, 1e6)
		cell.Int, cell.Nanos = seconds+pgclient.EpochSeconds, int32(rest*1000)
	}
}

func readInterval(value []byte, cell *change.Cell, _ *change.Arena) {
	f := fields{rest: value}
	micros, days, months := f.int64(), f.int32(), f.int32()
	// An infinite interval has all three at the same extreme.
	extreme := int32(micros >> 32)
	if days != extreme || months != extreme || !isInfinite(micros, math.MaxInt64, cell) {
		seconds, rest := textform.Split(micros, 1e6)
		cell.Months, cell.Days, cell.Int, cell.Nanos = months, days, seconds, int32(rest*1000)
	}
	f.finish(cell)
}
