package chunk

import (
	"encoding/binary"
	"io"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

// A large value is whole only in its Kafka record. An entry points to it there, the chunk's log takes it in pieces, and a
// Row points to it in the log.

// largeCell is a value that an entry's row leaves out.
type largeCell struct {
	at   int // where in the row it belongs
	cell change.Cell
}

// appendLarge writes the start of a cell's field, up to the value.
func (e *Entry) appendLarge(cell *change.Cell, encoder *change.ColumnEncoder) {
	head := encoder.AppendPrefix(nil, cell.Size())
	e.row = append(appendLength(e.row, int32(len(head)+cell.Size())), head...)
	e.large = append(e.large, largeCell{len(e.row), *cell})
}

func (e *Entry) rowBytes() int {
	size := len(e.row)
	for i := range e.large {
		size += e.large[i].cell.Size()
	}
	return size
}

// appendPart appends the entry's row between two fields' starts.
func (c *Chunk) appendPart(entry *Entry, from, to int) {
	for i := range entry.large {
		if large := &entry.large[i]; from < large.at && large.at <= to {
			c.log.Append(entry.row[from:large.at])
			_, _ = large.cell.WriteTo(c.log) // neither fails
			from = large.at
		}
	}
	c.log.Append(entry.row[from:to])
}

// fieldEnd returns where the field that starts at start ends in the entry's row.
func (e *Entry) fieldEnd(start int) int {
	end := start + lengthBytes + max(int(Field(e.row[start:]).length()), 0)
	for i := range e.large {
		if at := e.large[i].at; start < at && at <= end {
			return at
		}
	}
	return end
}

// Row is an encoded row whose large values have been left in the log.
type Row struct {
	// Outline is the row's fields, of which a large one only says where its value is.
	Outline []byte
	log     *spill.Log
}

// In a large row, fields past outlinedBytes count as large, so that a thousand of them do not add up either.
const outlinedBytes = 16 << 10

// Row is like [Changes.Fields], but takes little memory however large the row is. Its outline is valid until the next call.
func (c *Changes) Row(i int) (row Row, err error) {
	p := c.picks[i]
	if r := p.record(); r.size > change.LargeBytes {
		return outline(p.chunk.log, p.chunk.reader, r.at, int64(r.size))
	}
	row.Outline, err = c.Fields(i)
	return row, err
}

func outline(log *spill.Log, reader *spill.Reader, start, rowBytes int64) (Row, error) {
	row := Row{log: log}
	for at := start; at < start+rowBytes; {
		length, err := reader.Range(at, lengthBytes)
		if err != nil {
			return Row{}, err
		}
		size := max(int(Field(length).length()), 0)
		if size > outlinedBytes {
			row.Outline = appendLength(binary.BigEndian.AppendUint64(appendLength(row.Outline, largeLength), uint64(at+lengthBytes)), int32(size))
		} else if field, err := reader.Range(at, lengthBytes+size); err == nil {
			row.Outline = append(row.Outline, field...)
		} else {
			return Row{}, err
		}
		at += int64(lengthBytes + size)
	}
	return row, nil
}

// Large returns the value of one of the row's large fields.
func (r Row) Large(f Field) spill.Section {
	place := f[lengthBytes:]
	return r.log.Section(int64(binary.BigEndian.Uint64(place)), int64(binary.BigEndian.Uint32(place[8:])))
}

// WriteTo writes what [Changes.Fields] returns.
func (r Row) WriteTo(w io.Writer) (written int64, err error) {
	if r.log == nil {
		count, err := w.Write(r.Outline)
		return int64(count), err
	}
	for _, field := range Fields(r.Outline) {
		var value spill.Section
		if field.IsLarge() {
			value = r.Large(field)
			field = appendLength(nil, int32(value.Size()))
		}
		_, err = w.Write(field)
		if err == nil && value.Size() > 0 {
			_, err = value.WriteTo(w)
		}
		if err != nil {
			return written, err
		}
		written += int64(len(field)) + value.Size()
	}
	return written, nil
}

// NewLog returns an empty log in the chunks' store, for large values that their write has to hold for a while.
func (n *Net) NewLog() *spill.Log { return n.store.NewLog() }
