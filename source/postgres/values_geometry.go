package postgres

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// Debezium sends the geometric types as little-endian well-known binary, which begins with one of these.
const (
	pointHeader = "\x01\x01\x00\x00\x00"
	lineHeader  = "\x01\x02\x00\x00\x00"
	ringHeader  = "\x01\x03\x00\x00\x00\x01\x00\x00\x00"
)

const (
	floatBytes = 8
	pointBytes = 2 * floatBytes
)

var float64Type = change.Type{Kind: change.Float64}

// appendCoordinates reverses the bytes of the server's doubles.
func appendCoordinates(wkb, floats []byte) []byte {
	for ; len(floats) >= floatBytes; floats = floats[floatBytes:] {
		wkb = binary.LittleEndian.AppendUint64(wkb, binary.BigEndian.Uint64(floats))
	}
	return wkb
}

// outline returns a line string or a ring whose coordinates are the parts, one after the other.
func outline(header string, arena *change.Arena, parts ...[]byte) []byte {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	wkb := binary.LittleEndian.AppendUint32(append(arena.Spare(), header...), uint32(size/pointBytes))
	for _, part := range parts {
		wkb = appendCoordinates(wkb, part)
	}
	return arena.Keep(wkb)
}

func firstPoint(points []byte) []byte { return points[:min(len(points), pointBytes)] }

func readPoint(value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	cell.Elems = arena.Cells(2)
	for i := range cell.Elems {
		readFloat64(f.take(floatBytes), &cell.Elems[i], arena)
	}
	cell.Bytes = arena.Keep(appendCoordinates(append(arena.Spare(), pointHeader...), value))
	f.finish(cell)
}

func readSegment(value []byte, cell *change.Cell, arena *change.Arena) {
	cell.Bytes = outline(lineHeader, arena, value)
}

func readBox(value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	right, top, left, bottom := f.take(floatBytes), f.take(floatBytes), f.take(floatBytes), f.take(floatBytes)
	cell.Bytes = outline(ringHeader, arena, right, top, right, bottom, left, bottom, left, top, right, top)
	f.finish(cell)
}

func readPath(value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	isClosed := unsigned(f.take(1)) != 0
	points := f.take(f.count(pointBytes) * pointBytes)
	var closing []byte
	if isClosed {
		closing, cell.Int = firstPoint(points), 1
	}
	cell.Bytes = outline(lineHeader, arena, points, closing)
	f.finish(cell)
}

func readPolygon(value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	points := f.take(f.count(pointBytes) * pointBytes)
	closing := firstPoint(points)
	if bytes.HasSuffix(points, closing) {
		closing = nil
	}
	cell.Bytes = outline(ringHeader, arena, points, closing)
	f.finish(cell)
}

// readThreeFloats writes a circle or a line as text, with the numbers spelled as they are from an event.
func readThreeFloats(open, second, third, end string) readFunc {
	return func(value []byte, cell *change.Cell, arena *change.Arena) {
		f, text := fields{rest: value}, arena.Spare()
		for _, before := range [...]string{open, second, third} {
			text = textform.Append(append(text, before...), &float64Type, &change.Cell{Float: math.Float64frombits(uint64(f.int64()))})
		}
		cell.Bytes = arena.Keep(append(text, end...))
		f.finish(cell)
	}
}
