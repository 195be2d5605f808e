package verify

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// Under `absent: keep` a record may have only some of its row's columns. A state collects the other columns from its key's
// earlier records. Just before it is compared, it gets a wider shape that has them all.

var errLostParts = change.Blocking("the key's rows are partial, and the log does not tell all of their columns",
	"send the whole row again; if it is right as it is, discard its dead letter")

// earlierParts is what a key's earlier records add to a partial row. It is the zero value if there are none.
type earlierParts struct {
	// cells are for the columns that the state's own shape lacks, sorted by name.
	cells []earlierCell
	// first is the earliest of the records. If it is a delete, isDelete is set, and no record before it matters.
	first    recordID
	exist    bool
	isDelete bool
	// hasGap says that some record after first could not be folded in.
	hasGap bool
}

// earlierCell is one encoded value from an earlier record. Its column is at index in the binding's shape.
type earlierCell struct {
	binding *binding
	index   int
	field   chunk.Field
	oldest  timedRecord
}

func (c earlierCell) column() change.Column { return c.binding.shape.Columns[c.index] }

func (p earlierParts) size() (size int) {
	const cellBytes = 64
	for _, cell := range p.cells {
		size += cellBytes + len(cell.field)
	}
	return size
}

// partsBefore returns what a key's state so far adds to its next one.
func partsBefore(next, earlier *state) earlierParts {
	switch {
	case !next.binding.isPartial && !next.SoftDelete, next.deleted():
		return earlierParts{}
	case next.Partition != earlier.Partition, next.startsAnew && !earlier.deleted():
		return earlierParts{first: next.recordID, exist: true, hasGap: true}
	case earlier.deleted():
		return earlierParts{first: earlier.recordID, exist: true, isDelete: true}
	}
	parts := earlier.before
	if !parts.exist {
		parts.first, parts.exist = earlier.recordID, true
	}
	if next.SoftDelete || next.binding == earlier.binding { // the state keeps its shape
		return parts
	}
	for index, field := range earlier.fields() {
		if !field.IsUnchanged() && !next.hasOwn(earlier.binding.shape.Columns[index].Name) {
			parts.cells = append(parts.cells, earlierCell{earlier.binding, index, bytes.Clone(field), earlier.oldest})
		}
	}
	parts.cells = slices.DeleteFunc(parts.cells, func(c earlierCell) bool { return next.hasOwn(c.column().Name) })
	slices.SortFunc(parts.cells, func(a, b earlierCell) int { return cmp.Compare(a.column().Name, b.column().Name) })
	return parts
}

func (s *state) hasOwn(column string) bool { return indexOf(s.binding.shape.Columns, column) >= 0 }

// widen merges the earlier cells of partial rows into the rows themselves.
func (t *topic) widen(ctx context.Context, states []*state) error {
	for _, s := range states {
		cells := s.before.cells
		if len(cells) == 0 || s.deleted() {
			continue
		}
		wide, err := t.widenedBinding(ctx, s.binding, cells)
		if err != nil {
			return err
		}
		if wide.fault != nil {
			s.skipReason = wide.fault
			continue
		}
		var fields []chunk.Field
		for _, cell := range cells {
			fields = append(fields, cell.field)
			if cell.oldest.Offset < s.oldest.Offset {
				s.oldest = cell.oldest
			}
		}
		s.Row = slices.Concat(slices.Insert(s.fields(), endOfRow(s.binding.shape), fields...)...)
		s.binding, s.before.cells = wide, nil
	}
	return nil
}

// endOfRow returns the index at which to add columns. The soft delete column must stay last.
func endOfRow(shape *change.Shape) int {
	if shape.Mode == change.SoftDeleteMode {
		return len(shape.Columns) - 1
	}
	return len(shape.Columns)
}

func (t *topic) widenedBinding(ctx context.Context, narrow *binding, cells []earlierCell) (*binding, error) {
	id := fmt.Append(nil, narrow.number)
	for _, cell := range cells {
		id = fmt.Appendf(id, " %d.%d", cell.binding.number, cell.index)
	}
	if known := t.widened[string(id)]; known != nil {
		return known, nil
	}
	source := *narrow.source
	source.Columns = slices.Clone(source.Columns)
	for _, cell := range cells {
		source.Columns = slices.Insert(source.Columns, endOfRow(&source), cell.column())
	}
	wide, err := t.bindingOf(ctx, &source)
	if len(t.widened) >= maxShapes {
		clear(t.widened)
	}
	t.widened[string(id)] = wide
	return wide, err
}

// hasAllParts reports whether a missing row can be rebuilt from a partial state. Its records must start after a delete, or in a
// log that has lost nothing, or at a record that was never applied: any row from before such a record would still be in the
// table.
func (t *tracker) hasAllParts(s *state) bool {
	first := s.recordID
	if s.before.exist {
		first = s.before.first
	}
	isLogWhole := len(t.cursor.expired) == 0 && len(t.cursor.gaps) == 0
	return !s.before.hasGap && !s.elsewhere.exists && (s.before.isDelete || isLogWhole || t.topic.unapplied[first])
}

// accountsFor reports whether a state has the newest value of each column that an item's record writes.
func (s *state) accountsFor(c *replayItem) bool {
	deletedSince := s.before.isDelete && s.before.first.Partition == c.Partition.Number && s.before.first.Offset > c.Offset
	if !s.binding.isPartial || s.deleted() || deletedSince {
		return true
	}
	return c.columns != nil && !slices.ContainsFunc(c.columns, func(column change.Column) bool {
		isEarlier := slices.ContainsFunc(s.before.cells, func(cell earlierCell) bool { return cell.column().Name == column.Name })
		return !s.hasOwn(column.Name) && !isEarlier
	})
}
