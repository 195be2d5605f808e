package chunk

import (
	"encoding/binary"
	"iter"
)

// A row is its cells in turn, each a big-endian int32 and then that many bytes in the target's wire format. These
// lengths stand for cells without bytes. Apart from the second, that is a row of PostgreSQL's binary COPY.
const (
	nullLength      = -1
	unchangedLength = -2
	lengthBytes     = 4
	// Only in a [Row]'s outline: the value's offset in the log and its size follow.
	largeLength     = -3
	largeFieldBytes = lengthBytes + 8 + 4
)

// Field is one cell of an encoded row, with its length in front.
type Field []byte

// NullField is the field of a NULL.
var NullField = Field{0xff, 0xff, 0xff, 0xff}

func (f Field) length() int32 { return int32(binary.BigEndian.Uint32(f)) }

// IsNull reports whether the cell is NULL.
func (f Field) IsNull() bool { return f.length() == nullLength }

// IsUnchanged reports whether the cell is to keep the value that the stored row has.
func (f Field) IsUnchanged() bool { return f.length() == unchangedLength }

// IsLarge reports whether the cell's bytes are left out of an outline, for [Row.Large] to give.
func (f Field) IsLarge() bool { return f.length() == largeLength }

// Value returns the bytes of a cell that is not large.
func (f Field) Value() []byte { return f[lengthBytes:] }

func cutField(row []byte) (Field, []byte) {
	size := lengthBytes + max(int(Field(row).length()), 0)
	if Field(row).IsLarge() {
		size = largeFieldBytes
	}
	return row[:size], row[size:]
}

// Fields yields the fields of an encoded row or key, with their indexes.
func Fields(row []byte) iter.Seq2[int, Field] {
	return func(yield func(int, Field) bool) {
		for index := 0; len(row) > 0; index++ {
			var field Field
			field, row = cutField(row)
			if !yield(index, field) {
				return
			}
		}
	}
}

// AppendField appends a value with its length in front.
func AppendField(row, value []byte) []byte {
	return append(appendLength(row, int32(len(value))), value...)
}

func appendLength(row []byte, length int32) []byte {
	return binary.BigEndian.AppendUint32(row, uint32(length))
}
