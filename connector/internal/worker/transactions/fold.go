package transactions

import (
	"bytes"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// foldedRow is the net effect of a key's entries so far.
type foldedRow struct {
	key     string
	binding *decoding.Binding
	// row is nil if the key has been deleted.
	row []byte
	// isRecreated says that the stored row has been deleted, and isMarked that the last entry was a soft delete. onlyMarked
	// says that all were.
	isRecreated, isMarked, onlyMarked bool
	// storedUnder, if not nil, is the other key whose stored row has the cells that are still unchanged. isOrphan says that no
	// row has them. origin is the first record that has left them out.
	storedUnder []byte
	isOrphan    bool
	origin      change.RecordID
	// order is the number of its last entry.
	order int
}

// foldedRowBytes estimates a row's memory apart from its key and its cells.
const foldedRowBytes = 200

func (r *foldedRow) isPartial() bool { return chunk.Step{Row: r.row}.IsPartial() }

// fold has one topic's rows.
type fold struct {
	topic   *topic
	rows    map[string]*foldedRow
	entries int
	// left is the row that the first half of a key change has taken from its key, at a place in the source's log.
	left       *foldedRow
	leftChange uint64
}

func newFold(t *topic) *fold { return &fold{topic: t, rows: map[string]*foldedRow{}} }

// add applies an entry that is no truncate.
func (f *fold) add(e *entry) error {
	f.entries++
	current := f.rows[string(e.key)]
	if e.half == change.OldKeyHalf {
		f.left, f.leftChange = &foldedRow{key: string(e.key), storedUnder: bytes.Clone(e.key)}, e.change
		if current != nil && !current.onlyMarked {
			f.left = new(*current)
			f.left.row = bytes.Clone(current.row)
		}
	}
	if e.action == leave {
		return nil
	}
	earlier := foldedRow{}
	if current == nil {
		current = &foldedRow{key: string(e.key)}
		f.rows[current.key] = current
	} else {
		earlier = *current
	}
	*current = foldedRow{
		key: current.key, binding: f.topic.bindings[e.binding], order: f.entries, isRecreated: earlier.isRecreated || e.action == remove,
		isMarked: e.action == mark, onlyMarked: e.action == mark && (earlier.binding == nil || earlier.onlyMarked),
		origin: change.RecordID{Partition: e.partition, Offset: e.offset},
	}
	switch {
	case e.action == remove:
		return nil
	case !chunk.Step{Row: e.row}.IsPartial():
		current.row = append(earlier.row[:0], e.row...)
		return nil
	case e.half == change.NewKeyHalf && f.left != nil && f.leftChange == e.change:
		return current.inherit(e.row, f.left)
	case earlier.binding != nil:
		return current.inherit(e.row, &earlier)
	}
	// An insert must not take values from a deleted row that has stayed under its key.
	current.row, current.isOrphan = bytes.Clone(e.row), e.event == change.Inserted && decoding.KeepsDeletedRows(f.topic.route)
	return nil
}

// inherit sets the row, and fills its unchanged cells from an earlier state of it, which may have had another key.
func (r *foldedRow) inherit(row []byte, earlier *foldedRow) error {
	r.storedUnder = earlier.storedUnder
	if r.storedUnder == nil && earlier.key != r.key {
		r.storedUnder = []byte(earlier.key)
	}
	if earlier.binding == nil || earlier.row == nil || (earlier.isMarked && !r.isMarked) {
		r.row, r.isOrphan = bytes.Clone(row), earlier.binding != nil
		return nil
	}
	if earlier.isPartial() && !earlier.onlyMarked {
		r.origin, r.isOrphan = earlier.origin, earlier.isOrphan
	}
	if r.isMarked && r.binding != earlier.binding { // a soft delete's shape may lack columns, so the row keeps its own
		var err error
		r.row, err = overlay(earlier.row, earlier.binding, row, r.binding, true)
		r.binding = earlier.binding
		return err
	}
	var err error
	r.row, err = overlay(row, r.binding, earlier.row, earlier.binding, false)
	return err
}

// overlay returns a row whose unchanged cells are taken from another, or all that the other has if that one wins.
func overlay(row []byte, binding *decoding.Binding, other []byte, otherBinding *decoding.Binding, otherWins bool) ([]byte, error) {
	var others []chunk.Field
	for _, field := range chunk.Fields(other) {
		others = append(others, field)
	}
	merged := make([]byte, 0, len(row)+len(other))
	for i, field := range chunk.Fields(row) {
		at := i
		if binding != otherBinding {
			name := binding.Shape.Columns[i].Name
			at = slices.IndexFunc(otherBinding.Shape.Columns, func(c change.Column) bool { return c.Name == name })
		}
		if at >= 0 && !others[at].IsUnchanged() && (otherWins || field.IsUnchanged()) {
			if binding.Encoders[i].TypeName != otherBinding.Encoders[at].TypeName {
				return nil, writer.ErrStale // the column has been altered between the two
			}
			field = others[at]
		}
		merged = append(merged, field...)
	}
	return merged, nil
}

// sorted returns the rows in the order of their last entries. So a row takes a unique value only after another has given it up.
func (f *fold) sorted() []*foldedRow {
	rows := make([]*foldedRow, 0, len(f.rows))
	for _, row := range f.rows {
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b *foldedRow) int { return a.order - b.order })
	return rows
}
