package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// A truncate on a topic of several partitions takes three steps. Each can be repeated, and the truncate's own position moves
// only after the last, so whoever has its partition after a crash completes them.
//
//  1. Store it as a note.
//  2. Raise every partition's generation. Workers then read the note, and write no more rows from before the truncate.
//  3. Delete the rows that they have written until then, which are those without a record after the truncate.

// Truncater applies truncates for a worker.
type Truncater struct {
	Operator admin.Operator
	Spill    *spill.Store
}

// errFenced sends the truncate's partition back to its stored position, like all the others.
var errFenced = &change.Fault{Class: change.Redo, Reason: change.Stale, Cause: "the source has truncated the table"}

// Truncate applies the record that a move passes. The move must start at the partition's stored position.
func (t Truncater) Truncate(ctx context.Context, step writer.Truncate, move writer.Move, place notes.Place) error {
	if step.Only.Column == "" {
		place.SourceTable = ""
	}
	run := &truncation{Truncater: t, step: step, move: move, record: notes.TruncateRecord{
		Place: place, TopicID: move.To.TopicID, Partition: move.Partition.Number, Offset: move.To.NextOffset - 1,
	}}
	stored, err := intake.LoadTruncates(ctx, t.Operator.Clients, step.Route)
	if err != nil {
		return err
	}
	fenced := slices.DeleteFunc(stored, func(other notes.TruncateRecord) bool { return !other.Fenced })
	switch {
	case slices.ContainsFunc(fenced, func(other notes.TruncateRecord) bool { return other.Name() == run.record.Name() }):
		return run.deleteRows(ctx)
	case fenced.Include(place):
		return nil // the partition of that later truncate deletes the rows
	}
	if err := run.fence(ctx); err != nil {
		return err
	}
	return errFenced
}

// truncation is one attempt to apply a truncate.
type truncation struct {
	Truncater
	step   writer.Truncate
	move   writer.Move
	record notes.TruncateRecord

	topic *topic
	// from has an offset in each partition from which the log has all the records after the truncate.
	from map[int32]int64
	// binding is that of the last row that was read, or nil.
	binding *binding
	stale   sizedList[*state]
}

// fence is done once for each truncate. Otherwise two of them could keep restarting each other's partitions.
func (t *truncation) fence(ctx context.Context) error {
	clients, name := t.Operator.Clients, t.step.Route.Topic
	note := notes.Note[notes.TruncateRecord]{Topic: name, Name: t.record.Name(), Body: t.record}
	if err := notes.Truncates.Put(ctx, clients.Notes, note); err != nil {
		return err
	}
	err := clients.Target.Positions.Update(ctx, name, func(stored map[int32]writer.Stored) (map[int32]writer.Stored, error) {
		if !t.isAt(stored[t.record.Partition].Position) {
			return nil, writer.ErrStale
		}
		for number, s := range stored {
			if clients.Target.Traits.Versioned { // what is written from now on outranks the deletes, and a frozen worker's rows
				s.Position.LastVersion = offsets.EndOfMillis(max(s.Position.Millis(), t.record.RecordMillis+1))
				stored[number] = s
			}
		}
		return stored, nil
	})
	if err != nil {
		return err
	}
	note.Body.Fenced = true
	return notes.Truncates.Put(ctx, clients.Notes, note)
}

// isAt reports whether the truncate is still the next record of its partition, and this worker's to apply.
func (t *truncation) isAt(stored offsets.Position) bool {
	return stored.Generation == t.move.From.Generation && stored.NextOffset == t.move.From.NextOffset
}

func (t *truncation) deleteRows(ctx context.Context) error {
	found, err := inspectTopic(ctx, t.Operator, t.step.Route.Topic)
	if err != nil {
		return err
	}
	if !t.isAt(found.Positions[t.record.Partition]) {
		return writer.ErrStale
	}
	if err := found.Err(); err != nil {
		return err
	}
	t.topic, err = newTopic(ctx, t.Operator, found)
	if err != nil {
		return err
	}
	stored := t.topic.truncates
	t.topic.truncates = nil // records are read as they are
	if len(t.topic.columns) > 0 {
		if err := t.deleteFromTable(ctx); err != nil {
			return err
		}
	}
	var outdated []string
	for _, other := range stored {
		if t.record.Includes(other.Place) && !other.Includes(t.record.Place) {
			outdated = append(outdated, other.Name())
		}
	}
	return notes.Truncates.Remove(ctx, t.topic.clients.Notes, t.topic.name, outdated...)
}

// refuseUnfinishedTruncate keeps a command from taking the rows that a worker is about to delete for wrong ones.
func (t *topic) refuseUnfinishedTruncate() error {
	for _, truncate := range t.truncates {
		position, started := t.stored[truncate.Partition]
		if started && position.InTopic(truncate.TopicID) && position.NextOffset <= truncate.Offset &&
			truncate.Offset < t.logs[truncate.Partition].EndOffset {
			return change.Blocking(fmt.Sprintf("the truncate at %s[%d]@%d is being applied", t.name, truncate.Partition, truncate.Offset),
				"try again when a worker has caught up")
		}
	}
	return nil
}
