// Package keychange carries a row's values across a change of its key.
//
// Debezium sends such an update as a delete of the old key and a create of the new one, often in two partitions. The
// create leaves large values out as unchanged, although no row has its key yet. So a worker copies the old row into the
// notes before it applies the delete ([Batch.Prepare]), and takes the values from there for the create ([Fill]).
// [Sweep] removes the notes, and finds the deletes whose create Debezium has lost.
package keychange

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// batchBytes is about how much of old rows is held at a time.
const batchBytes = 4 << 20

// Half is one record of a key change.
type Half struct {
	notes.KeyChangeHalf
	// Key, if not nil, is the encoded key of the row to read: the one that a delete is about to remove, or the one that a
	// replayed create has written before.
	Key []byte
}

// Batch is the next halves of one partition, in order.
type Batch struct {
	Topic string
	// Table is nil if rows cannot be read back.
	Table  writer.Comparer
	Shape  *change.Shape
	Halves []Half
}

// Prepare notes the first halves, at least one and as many as memory allows. For each it returns the old row, if the half
// needs that and it has been stored.
func (b Batch) Prepare(ctx context.Context, store notes.Store) (oldRows []*notes.OldRow, err error) {
	// Nothing tells the rows' size beforehand, so the steps grow only while they stay small.
	for step, held := 1, 0; len(oldRows) < len(b.Halves) && held < batchBytes; step *= 4 {
		halves := b.Halves[len(oldRows):min(len(oldRows)+step, len(b.Halves))]
		rows, size, err := b.prepare(ctx, store, halves)
		if err != nil {
			return nil, err
		}
		oldRows, held = append(oldRows, rows...), held+4*size
	}
	return oldRows, nil
}

func (b Batch) prepare(ctx context.Context, store notes.Store, halves []Half) (oldRows []*notes.OldRow, size int, err error) {
	// The table is read before the notes. A row that is there because its key was used again then finds the first copy stored.
	written, err := b.readRows(ctx, halves, change.NewKeyHalf)
	if err != nil {
		return nil, 0, err
	}
	read, err := b.readRows(ctx, halves, change.OldKeyHalf)
	if err != nil {
		return nil, 0, err
	}
	var ids []string
	var noted []notes.Note[notes.KeyChangeHalf]
	for _, half := range halves {
		noted = append(noted, notes.Note[notes.KeyChangeHalf]{Topic: b.Topic, Name: half.Name(), Body: half.KeyChangeHalf})
		if half.NeedsOldRow || read[half.ID] != nil {
			ids = append(ids, half.ID)
		}
	}
	var stored, fresh []notes.Note[notes.OldRow]
	if len(ids) > 0 {
		stored, err = notes.OldRows.Of(ctx, store, b.Topic, ids...)
		if err != nil {
			return nil, 0, err
		}
	}
	for id, row := range read {
		if !slices.ContainsFunc(stored, func(note notes.Note[notes.OldRow]) bool { return note.Name == id }) {
			fresh = append(fresh, notes.Note[notes.OldRow]{Topic: b.Topic, Name: id, Body: *row})
		}
	}
	for _, note := range stored {
		read[note.Name] = &note.Body
	}
	// The halves go first, since the sweep finds old rows through them.
	if err := notes.KeyChangeHalves.Put(ctx, store, noted...); err != nil {
		return nil, 0, err
	}
	for _, half := range halves {
		var row *notes.OldRow
		if half.NeedsOldRow {
			row = cmp.Or(written[half.ID], read[half.ID])
		}
		oldRows = append(oldRows, row)
	}
	maps.Copy(read, written)
	for _, row := range read {
		for _, value := range row.Values {
			size += len(value.Field)
		}
	}
	return oldRows, size, notes.OldRows.Put(ctx, store, fresh...)
}

// readRows returns the rows that one kind of half has keys for, by the IDs of their key changes.
func (b Batch) readRows(ctx context.Context, halves []Half, kind change.KeyChange) (map[string]*notes.OldRow, error) {
	rows, columns := map[string]*notes.OldRow{}, largeColumns(b.Shape)
	keyed := slices.DeleteFunc(slices.Clone(halves), func(half Half) bool { return half.Key == nil || half.Half != kind })
	if b.Table == nil || len(columns) == 0 || len(keyed) == 0 {
		return rows, nil
	}
	keys := make([][]byte, len(keyed))
	for i, half := range keyed {
		keys[i] = half.Key
	}
	encoded, err := b.Table.Read(ctx, keys, columns)
	for i, row := range encoded {
		if row == nil {
			continue
		}
		old := &notes.OldRow{}
		for at, field := range chunk.Fields(row) {
			column := columns[at]
			old.Values = append(old.Values,
				notes.OldValue{Column: b.Shape.Columns[column].Name, Type: b.Table.Encoders()[column].TypeName, Field: field})
		}
		rows[keyed[i].ID] = old
	}
	return rows, err
}

// fixedSize are the kinds of value that are never left out as unchanged.
var fixedSize = []change.Kind{
	change.Bool, change.Integer, change.Float32, change.Float64, change.Date, change.Time, change.TimeTZ, change.Timestamp,
	change.TimestampTZ, change.Interval, change.UUID,
}

func largeColumns(shape *change.Shape) (columns []int) {
	for i, column := range shape.Columns {
		if !column.Added && !slices.Contains(shape.Key, i) && !slices.Contains(fixedSize, column.Type.Kind) {
			columns = append(columns, i)
		}
	}
	return columns
}

// Fill gives a create's unchanged cells the old row's values, as far as that has them.
func Fill(c *change.Change, encoders []change.ColumnEncoder, old *notes.OldRow) {
	for i, column := range c.Shape.Columns {
		at := slices.IndexFunc(old.Values, func(v notes.OldValue) bool { return v.Column == column.Name && v.Type == encoders[i].TypeName })
		if at >= 0 && c.Cells[i].State == change.Unchanged {
			c.Cells[i] = change.Cell{State: change.Encoded, Bytes: old.Values[at].Field}
		}
	}
}
