package decoding

import (
	"iter"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Buffer is a chunk of one partition's records, with what its write needs. It holds rows of one binding, or one truncate,
// or one dead letter, or only a position.
type Buffer struct {
	*chunk.Chunk
	// Binding is nil while the buffer has no rows.
	Binding *Binding
	// Truncates says that the buffer is a truncate, and Place is that of its record.
	Truncates  bool
	Place      notes.Place
	DeadLetter *writer.AddDeadLetter

	OpenedAt time.Time
	// FirstTimestamp is that of the first record. It is zero in the second half of a split.
	FirstTimestamp time.Time
	// Alone closes the buffer to further records and gives it a write of its own, so that a failure is known to be its own.
	Alone bool
	// Refusals counts the writes in a row that the target has refused for no known reason.
	Refusals int

	replaced []replacement
}

// replacement is a value that a column's `invalid` policy has replaced.
type replacement struct {
	offset int64
	column int
}

// accepts reports whether an entry may be added. The binding is nil for a record that only moves the position.
func (b *Buffer) accepts(binding *Binding, entry *chunk.Entry) bool {
	if b.Alone {
		return false
	}
	return binding == nil || b.Binding == nil || (b.Binding == binding && b.Admits(entry))
}

// Halve keeps the first half of the records, and returns a buffer of the rest. It returns nil if there is only one record.
func (b *Buffer) Halve() *Buffer {
	rest := *b
	rest.Chunk, rest.FirstTimestamp = b.Split(), time.Time{}
	if rest.Chunk == nil {
		return nil
	}
	return &rest
}

// Offset returns that of the first record which writes anything.
func (b *Buffer) Offset() int64 {
	switch {
	case b.Len() > 0:
		return b.FirstOffset()
	case b.Truncates || b.DeadLetter != nil:
		return b.To.NextOffset - 1
	}
	return b.From.NextOffset
}

// Events counts the buffer's records by what happened at the source.
func (b *Buffer) Events() change.EventCounts {
	if b.Truncates {
		return change.EventCounts{change.Truncated: 1}
	}
	return b.Chunk.Events()
}

// Replaced yields the column of each value that a policy has replaced.
func (b *Buffer) Replaced() iter.Seq[*change.Column] {
	return func(yield func(*change.Column) bool) {
		for _, r := range b.replaced {
			isOwn := r.offset >= b.From.NextOffset && r.offset < b.To.NextOffset // the halves of a split share the list
			if isOwn && !yield(&b.Binding.Shape.Columns[r.column]) {
				return
			}
		}
	}
}

// WriteBytes is how much the buffer's write sends.
func (b *Buffer) WriteBytes() int64 { return b.RowBytes() + b.deadLetterBytes() }

// MemoryBytes is how much memory the buffer takes.
func (b *Buffer) MemoryBytes() int64 { return b.Chunk.MemoryBytes() + b.deadLetterBytes() }

func (b *Buffer) deadLetterBytes() int64 {
	if b.DeadLetter == nil {
		return 0
	}
	return b.DeadLetter.Record.Bytes()
}
