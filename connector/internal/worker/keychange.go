package worker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/keychange"
	"github.com/tailrace-cdc/tailrace/connector/internal/order"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// keyChangesAtOnce is how many of a partition's fetched key changes one job prepares.
const keyChangesAtOnce = 256

// keyChange is what has been prepared for one half of a key change.
type keyChange struct {
	// oldRow is nil if none has been found. final says that its delete had been applied when it was looked for.
	oldRow *notes.OldRow
	final  bool
}

// prepareKeyChange reports whether the record in w.change, if it is half of a key change, may be taken now. It then has
// the values that the source left out. Its error is a fault of the record.
func (w *worker) prepareKeyChange(p *partition, record *kgo.Record, bound *binding) (ready bool, err error) {
	c := &w.change
	if (c.Origin.KeyChange == change.NoKeyChange && c.Event != change.Inserted) || c.Shape.Mode == change.AppendMode {
		return true, nil
	}
	needsOldRow := c.Origin.KeyChange != change.OldKeyHalf && c.LeavesUnchanged()
	if c.Origin.KeyChange == change.NoKeyChange && !needsOldRow {
		return true, nil
	}
	position := p.stream.SourcePosition()
	if c.Origin.KeyChange == change.NoKeyChange || position.Change == "" {
		return true, w.refuseOtherRow(p, needsOldRow)
	}
	prepared := p.admit.keyChanges[record.Offset]
	switch {
	case prepared == nil && readsTable(p, record, c.Origin.KeyChange) && p.holdsUnwritten():
		return false, nil // the row is read from the table, which must have all that came before
	case prepared == nil:
		return w.noteKeyChanges(p, record, bound, false), nil
	case needsOldRow && prepared.oldRow == nil && !prepared.final:
		if p.order.partitions > 1 {
			if _, applied := w.awaitEarlier(p, record, []order.Subject{order.KeyChangeSubject(position)}, true); !applied {
				return false, nil
			}
		}
		return w.noteKeyChanges(p, record, bound, true), nil
	case needsOldRow && prepared.oldRow != nil:
		keychange.Fill(c, bound.slots, prepared.oldRow)
	}
	return true, w.refuseOtherRow(p, needsOldRow && c.LeavesUnchanged())
}

// refuseOtherRow keeps a create from taking values from a deleted row that has stayed under its key. Where deletes
// remove rows, one that is there comes from an earlier delivery of the same create, and is right.
func (w *worker) refuseOtherRow(p *partition, lacksValues bool) error {
	c, route := &w.change, p.feed.route
	if !lacksValues || (!route.IgnoreDeletes && route.Mode != change.SoftDeleteMode) {
		return nil
	}
	for i, column := range c.Shape.Columns {
		if c.Cells[i].State != change.Unchanged {
			continue
		}
		if column.Invalid != change.SetNull {
			return orphanFault(column, "drop this record")
		}
		c.Cells[i], w.nulled = change.Cell{State: change.Null}, append(w.nulled, i)
	}
	return nil
}

// noteKeyChanges has a job prepare the record's key change, and those after it in the backlog that do not depend on the
// records in between.
func (w *worker) noteKeyChanges(p *partition, record *kgo.Record, bound *binding, final bool) bool {
	if !p.feed.noting.due(w.now) {
		return false
	}
	halves, prepared := w.upcomingHalves(p, bound), p.admit.keyChanges
	table, _ := bound.table.(writer.Comparer) // the user's own statements have no table to read
	batch := keychange.Batch{Topic: p.id.Topic, Table: table, Shape: bound.shape, Halves: halves}
	offset := record.Offset
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		oldRows, err := batch.Prepare(ctx, w.Notes)
		if err != nil {
			return nil, fmt.Errorf("prepare a key change: %w", err)
		}
		return func() {
			for i, oldRow := range oldRows {
				prepared[halves[i].Offset] = &keyChange{oldRow: oldRow, final: final && halves[i].Offset == offset}
			}
		}, nil
	})
}

// upcomingHalves starts with the backlog's first record.
func (w *worker) upcomingHalves(p *partition, bound *binding) (halves []keychange.Half) {
	var c change.Change
	ahead, touched := p.feed.decoder.NewStream(), map[string]bool{}
	tableIsCurrent := !p.holdsUnwritten()
	for i, record := range p.backlog[:min(len(p.backlog), 4*keyChangesAtOnce)] {
		isCurrent := tableIsCurrent && !touched[string(record.Key)]
		touched[string(record.Key)] = true
		known := p.admit.keyChanges[record.Offset]
		if known != nil && i > 0 && (known.oldRow != nil || decode.KeyChangeOf(record) != change.NewKeyHalf) {
			continue
		}
		if record.Key == nil && !record.Attrs.IsControl() {
			tableIsCurrent = false // a truncate
		}
		if decode.KeyChangeOf(record) == change.NoKeyChange {
			continue
		}
		stream := ahead
		if i == 0 {
			stream = p.stream
		}
		if stream.Decode(record, &c) != nil || c.Shape == nil || (i > 0 && c.Shape != bound.shape) || len(halves) == keyChangesAtOnce {
			break
		}
		if c.Origin.KeyChange == change.NoKeyChange || (readsTable(p, record, c.Origin.KeyChange) && !isCurrent) {
			continue
		}
		if i > 0 && mayFollowSiblings(p, record, &c) {
			break
		}
		position := stream.SourcePosition()
		half := keychange.Half{KeyChangeHalf: notes.KeyChangeHalf{
			ID: position.Change, Half: c.Origin.KeyChange, Partition: record.Partition, Offset: record.Offset, At: record.Timestamp,
			NeedsOldRow: c.Origin.KeyChange == change.NewKeyHalf && c.LeavesUnchanged(),
		}}
		// Only PostgreSQL leaves values out, and only its positions have a commit.
		if readsTable(p, record, c.Origin.KeyChange) && position.Commit != "" {
			half.Key = encodedKey(&c, bound.slots)
		}
		halves = append(halves, half)
	}
	return halves
}

// readsTable reports whether a half needs its row as the table has it. A replayed create does, since the row that is there
// has its values, while the old key may have been used again.
func readsTable(p *partition, record *kgo.Record, half change.KeyChange) bool {
	keepsDeleted := p.feed.route.IgnoreDeletes || p.feed.route.Mode == change.SoftDeleteMode
	return half == change.OldKeyHalf || (record.Offset < p.stored.FloorOffset && !keepsDeleted)
}

// mayFollowSiblings reports whether a record further on may have to wait for another partition, which then changes its row.
func mayFollowSiblings(p *partition, record *kgo.Record, c *change.Change) bool {
	o := p.order
	return o.placement == nil || !o.placement.Continues(record, c.Origin.KeyFormat) || (o.view != nil && o.view.Has(order.AppendSubjects(nil, record, c)))
}

// encodedKey returns nil for a key that the table cannot have.
func encodedKey(c *change.Change, slots []change.ColumnEncoder) []byte {
	var entry chunk.Entry
	c.Op, c.SoftDelete, c.Before = change.Delete, false, nil
	if entry.Encode(c, slots) != nil {
		return nil
	}
	return entry.Steps(nil)[0].Key
}
