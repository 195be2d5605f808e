package avrowire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// cellsPerByte keeps a tiny record of values that take no bytes, such as nulls, from asking for much memory or time.
const cellsPerByte = 16

var (
	errShort    = errors.New("it breaks off before its schema does, or has a length that is longer than itself")
	errTrailing = errors.New("it goes on after its schema has ended")
	errRange    = errors.New("it has a number, an index or a length that its schema does not allow")
	errTooDense = fmt.Errorf("it claims more than %d elements for each of its bytes, which is the limit", cellsPerByte)
)

// reader keeps its first error, and reads zeros from then on.
type reader struct {
	data      []byte
	at        int
	arena     *change.Arena
	cellsLeft int
	pastLimit error // what running out of cells means
	depth     int   // how many recursive values enclose the current one
	err       error
}

// Read reads a whole datum into a cell, which may point into data and arena.
func (p *Plan) Read(data []byte, cell *change.Cell, arena *change.Arena) error {
	r := reader{data: data, arena: arena, cellsLeft: p.nodes + cellsPerByte*len(data), pastLimit: errTooDense}
	if r.cellsLeft > connect.MaxElements {
		r.cellsLeft, r.pastLimit = connect.MaxElements, connect.ErrTooManyElements
	}
	r.read(p, cell)
	if r.at < len(data) {
		r.fail(errTrailing)
	}
	return r.err
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.data)
}

func (r *reader) long() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		small := int64(r.data[r.at])
		r.at++
		return small>>1 ^ -(small & 1)
	}
	if len(r.data)-r.at >= 8 { // take up to eight bytes at once, and close up their groups of seven bits
		word := binary.LittleEndian.Uint64(r.data[r.at:])
		if ends := ^word & 0x8080808080808080; ends != 0 {
			r.at += bits.TrailingZeros64(ends)/8 + 1
			word &= ends ^ (ends - 1)
			word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
			word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
			word = word&0x000000000fffffff | word&0x0fffffff00000000>>4
			return int64(word>>1) ^ -int64(word&1)
		}
	}
	value, size := binary.Varint(r.data[r.at:])
	if size <= 0 {
		r.fail(errShort)
		return 0
	}
	r.at += size
	return value
}

var zeros [8]byte

func (r *reader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.data)-r.at) {
		r.fail(errShort)
		return zeros[:]
	}
	start := r.at
	r.at += int(size)
	return r.data[start:r.at:r.at]
}

// index reads a number below count, and returns false if there is none.
func (r *reader) index(count int) (int, bool) {
	index := r.long()
	if index < 0 || index >= int64(count) {
		r.fail(errRange)
	}
	return int(index), r.err == nil
}

// reserve counts cells against the record's limit, and fails the read if they exceed it.
func (r *reader) reserve(cells int64) bool {
	if cells > int64(r.cellsLeft) {
		r.fail(r.pastLimit)
		return false
	}
	r.cellsLeft -= int(cells)
	return true
}

// branch is the inlined fast path for an optional value: it consumes a valid one-byte index, and returns that branch's plan.
func (r *reader) branch(p *Plan) *Plan {
	if p.avroType == avroOptional && r.at < len(r.data) {
		if index := int(r.data[r.at]); index&0x81 == 0 && index>>1 < len(p.parts) {
			r.at++
			return p.parts[index>>1]
		}
	}
	return p
}

func (r *reader) read(p *Plan, cell *change.Cell) {
	p = r.branch(p)
	switch p.avroType {
	case avroNull:
		cell.State = change.Null
	case avroBoolean:
		cell.Int = int64(r.take(1)[0])
		if cell.Int > 1 {
			r.fail(errRange)
		}
	case avroInt:
		r.setInt(p, r.long(), cell)
	case avroLong:
		cell.Int = r.long()
	case avroFloat:
		cell.Float = float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))
	case avroDouble:
		cell.Float = math.Float64frombits(binary.LittleEndian.Uint64(r.take(8)))
	case avroBytes, avroFixed, avroBareBytes:
		cell.Bytes = r.bytes(p)
		if p.Schema.Type == connect.Decimal {
			connect.SetDecimal(cell, cell.Bytes, p.Schema.Scale, r.arena)
		}
	case avroEnum:
		r.setSymbol(p, r.long(), cell)
	case avroOptional:
		if index, ok := r.index(len(p.parts)); ok {
			r.read(p.parts[index], cell)
		}
	case avroUnion:
		r.readUnion(p, cell)
	case avroRecord:
		r.readRecord(p, cell)
	case avroArray, avroMap:
		r.readBlocks(p, cell)
	case avroRecursive:
		r.readRecursive(p, cell)
	}
}

// setInt leaves the cell malformed if the value is a valid int, but too large for the int8 or int16 that Connect declares.
func (r *reader) setInt(p *Plan, value int64, cell *change.Cell) {
	unused := 64 - p.Schema.Type.IntegerBits()
	switch {
	case value != int64(int32(value)):
		r.fail(errRange)
	case value<<unused>>unused != value:
		cell.State = change.Malformed
	default:
		cell.Int = value
	}
}

func (r *reader) setSymbol(p *Plan, index int64, cell *change.Cell) {
	switch {
	case index < 0 || index >= int64(len(p.symbols)):
		r.fail(errRange)
	case r.arena.Pad(len(p.symbols[index]) - connect.FreeNameBytes):
		cell.Bytes = p.symbols[index]
	default:
		cell.State = change.Malformed
	}
}

func (r *reader) bytes(p *Plan) []byte {
	if p.avroType == avroBytes {
		return r.take(r.long())
	}
	if p.avroType == avroFixed {
		return r.take(int64(p.size))
	}
	return r.take(int64(len(r.data) - r.at))
}

func (r *reader) readRecord(p *Plan, cell *change.Cell) {
	if !r.reserve(int64(len(p.parts))) {
		return
	}
	cell.Elems = r.arena.Cells(len(p.parts))
	for i, part := range p.parts {
		if p.Schema.Fields[i].Skip {
			r.skip(part)
			cell.Elems[i].State = change.Null
		} else {
			r.read(part, &cell.Elems[i])
		}
	}
}

func (r *reader) readUnion(p *Plan, cell *change.Cell) {
	chosen, ok := r.index(len(p.parts))
	if !ok || p.parts[chosen].avroType == avroNull || !r.reserve(int64(len(p.Schema.Fields))) {
		cell.State = change.Null
		return
	}
	r.read(p.parts[chosen], r.unionMember(p, chosen, cell))
}

// unionMember makes the cell a struct with a member for each branch but null. It returns the chosen branch's member, and
// sets the others to NULL.
func (r *reader) unionMember(p *Plan, chosen int, cell *change.Cell) (member *change.Cell) {
	cell.Elems = r.arena.Cells(len(p.Schema.Fields))
	rest := cell.Elems
	for i, branch := range p.parts {
		switch {
		case branch.avroType == avroNull:
			continue
		case i == chosen:
			member = &rest[0]
		default:
			rest[0].State = change.Null
		}
		rest = rest[1:]
	}
	return member
}

// blockCells reads the head of a block of an array or a map, and returns how many cells follow.
func (r *reader) blockCells(p *Plan) int {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size in bytes
	}
	if count < 0 || count > math.MaxInt32 {
		r.fail(errRange)
	}
	if cells := count * int64(len(p.parts)); r.err == nil && r.reserve(cells) {
		return int(cells)
	}
	return 0
}

func (r *reader) readBlocks(p *Plan, cell *change.Cell) {
	cell.Elems = r.arena.Cells(0)
	for count := r.blockCells(p); count > 0; count = r.blockCells(p) {
		block := r.arena.Cells(count)
		for i := 0; i < count && r.err == nil; i++ {
			r.read(p.parts[i%len(p.parts)], &block[i])
		}
		if len(cell.Elems) == 0 {
			cell.Elems = block
		} else {
			cell.Elems = append(cell.Elems, block...)
		}
	}
}

func (r *reader) skip(p *Plan) {
	p = r.branch(p)
	switch p.avroType {
	case avroNull:
	case avroBoolean:
		r.take(1)
	case avroInt, avroLong, avroEnum:
		r.long()
	case avroFloat:
		r.take(4)
	case avroDouble:
		r.take(8)
	case avroBytes, avroFixed, avroBareBytes:
		r.bytes(p)
	case avroRecursive:
		r.skipRecursive(p)
	case avroOptional, avroUnion:
		if index, ok := r.index(len(p.parts)); ok {
			r.skip(p.parts[index])
		}
	case avroRecord:
		if r.reserve(int64(len(p.parts))) {
			for _, part := range p.parts {
				part = r.branch(part)
				switch part.avroType { // these three are all of Debezium's source block
				case avroNull:
				case avroLong:
					r.long()
				case avroBytes:
					r.take(r.long())
				default:
					r.skip(part)
				}
			}
		}
	case avroArray, avroMap:
		for count := r.blockCells(p); count > 0; count = r.blockCells(p) {
			for i := 0; i < count && r.err == nil; i++ {
				r.skip(p.parts[i%len(p.parts)])
			}
		}
	}
}
