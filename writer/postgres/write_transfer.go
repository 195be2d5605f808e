package postgres

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/internal/stream"
)

// rowSource is a list of encoded rows. Each is valid until the next is asked for.
type rowSource interface {
	Len() int
	Row(i int) (chunk.Row, error)
}

// picked is some of a list's rows.
type picked struct {
	from    rowSource
	indexes []int
}

func pick(from rowSource, test func(i int) bool) picked {
	some := picked{from: from}
	for i := range from.Len() {
		if test(i) {
			some.indexes = append(some.indexes, i)
		}
	}
	return some
}

func (p picked) Len() int { return len(p.indexes) }

func (p picked) Row(i int) (chunk.Row, error) { return p.from.Row(p.indexes[i]) }

// maxArrayBytes bounds the arrays of one statement, and so the memory that a write takes.
const maxArrayBytes = 1 << 20

// queueArrays runs a statement on rows that travel as one array for each column.
func (p *pipeline) queueArrays(ctx context.Context, sql string, wires []wireType, rows rowSource, check check) error {
	oids := arrayOIDs(wires)
	for next := 0; next < rows.Len(); {
		arrays, count, err := buildArrays(wires, rows, next, maxArrayBytes)
		if err != nil {
			return err
		}
		next += count
		if err := p.send(ctx, sql, arrays, oids, check); err != nil {
			return err
		}
		if p.queuedBytes >= maxArrayBytes {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func arrayOIDs(wires []wireType) []uint32 {
	oids := make([]uint32, len(wires))
	for i, wire := range wires {
		oids[i] = wire.arrayOID
	}
	return oids
}

// buildArrays takes as many rows from first on as fit. An array's elements have the same form as a row's fields.
func buildArrays(wires []wireType, rows rowSource, first, maxBytes int) (arrays []argument, count int, err error) {
	const dimensions, mayHoldNulls, lowerBound, lengthAt = 1, 1, 1, 12
	arrays = make([]argument, len(wires))
	for i, wire := range wires {
		for _, word := range []int32{dimensions, mayHoldNulls, int32(wire.oid), 0, lowerBound} {
			arrays[i].bytes = putInt32(arrays[i].bytes, word)
		}
	}
	for size := 0; first+count < rows.Len() && size < maxBytes; count++ {
		row, err := rows.Row(first + count)
		if err != nil {
			return nil, 0, err
		}
		for i, field := range chunk.Fields(row.Outline) {
			size += arrays[i].appendElement(row, field)
		}
	}
	for _, array := range arrays {
		binary.BigEndian.PutUint32(array.bytes[lengthAt:], uint32(count))
	}
	return arrays, count, nil
}

// copyInto streams rows from wherever they are, memory or disk.
func (p *pipeline) copyInto(ctx context.Context, table string, columns int, rows rowSource) error {
	if err := p.flush(ctx); err != nil {
		return err
	}
	return stream.Pipe(
		func(sink *bufio.Writer) error { return writeCopy(sink, columns, rows) },
		func(source io.Reader) error {
			_, err := p.conn.CopyFrom(ctx, source, "COPY "+table+" FROM STDIN (FORMAT binary)")
			return err
		})
}

const copyHeader, copyTrailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00", "\xff\xff"

func writeCopy(sink *bufio.Writer, columns int, rows rowSource) error {
	fieldCount := putInt16(nil, columns)
	_, _ = sink.WriteString(copyHeader)
	for i := range rows.Len() {
		row, err := rows.Row(i)
		if err != nil {
			return err
		}
		_, _ = sink.Write(fieldCount)
		if _, err := row.WriteTo(sink); err != nil {
			return err
		}
	}
	_, err := sink.WriteString(copyTrailer)
	return err
}

// partialRows gives rows with unchanged cells, and then whole ones, the form that updateSQL takes.
type partialRows struct {
	partial, whole *chunk.Changes
	form           partialForm
}

func (p *partialRows) Len() int { return p.partial.Len() + p.whole.Len() }

func (p *partialRows) Row(number int) (chunk.Row, error) {
	rows, i := p.partial, number
	if i >= p.partial.Len() {
		rows, i = p.whole, i-p.partial.Len()
	}
	row, err := rows.Row(i)
	return p.form.of(row, number, rows == p.whole || rows.Record(i).SoftDelete), err
}

// partialList does the same for the rows of a list.
type partialList struct {
	*chunk.List
	takesMarked bool
	form        partialForm
}

func (p *partialList) Row(i int) (chunk.Row, error) {
	row, err := p.List.Row(i)
	return p.form.of(row, i, p.takesMarked), err
}

// partialForm holds one row at a time.
type partialForm struct{ row, unchanged []byte }

func (p *partialForm) of(row chunk.Row, number int, takesMarked bool) chunk.Row {
	p.row, p.unchanged = p.row[:0], p.unchanged[:0]
	for column, field := range chunk.Fields(row.Outline) {
		if column%8 == 0 {
			p.unchanged = append(p.unchanged, 0)
		}
		if field.IsUnchanged() {
			p.unchanged[column/8] |= 1 << (column % 8)
			field = chunk.NullField
		}
		p.row = append(p.row, field...)
	}
	var flag [1]byte
	if takesMarked {
		flag[0] = 1
	}
	p.row = chunk.AppendField(chunk.AppendField(p.row, p.unchanged), putInt32(nil, int32(number)))
	p.row = chunk.AppendField(p.row, flag[:])
	row.Outline = p.row
	return row
}

// encodedRows are rows in memory.
type encodedRows [][]byte

func (e encodedRows) Len() int { return len(e) }

func (e encodedRows) Row(i int) (chunk.Row, error) { return chunk.Row{Outline: e[i]}, nil }

// queueTexts queues one statement that takes a text array for each column of the rows. A nil value is NULL.
func (p *pipeline) queueTexts(sql string, rows [][][]byte, check check) {
	wires := slices.Repeat([]wireType{textWire}, len(rows[0]))
	encoded := make(encodedRows, len(rows))
	for i, row := range rows {
		for _, value := range row {
			if value == nil {
				encoded[i] = append(encoded[i], chunk.NullField...)
			} else {
				encoded[i] = chunk.AppendField(encoded[i], value)
			}
		}
	}
	arrays, _, _ := buildArrays(wires, encoded, 0, math.MaxInt) // nothing is read from disk
	p.queueBinary(sql, valuesOf(arrays), arrayOIDs(wires), check)
}
