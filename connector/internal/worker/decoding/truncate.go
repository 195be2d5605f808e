package decoding

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// A truncate comes in one partition, and is for all. It is stored as a note, after which every partition loads its position
// again. From then on a record from before it leaves no row. Package verify deletes the rows that were written until then.

type truncateState struct {
	// stored are the topic's truncates, as they were at some time after the position was loaded.
	stored   intake.Truncates
	isLoaded bool
	// removedOffset is the last record that one of them has removed.
	removedOffset int64
}

func (j *Job) loadTruncates() Stop {
	state := &j.Partition.truncates
	if state.isLoaded {
		return nil
	}
	clients, route := j.services().Clients, j.Input.Route
	return NeedsNote{func(ctx context.Context) (func(), error) {
		stored, err := intake.LoadTruncates(ctx, clients, route)
		return func() { state.stored, state.isLoaded = stored, true }, err
	}}
}

// applyTruncates removes the decoded row if it is from before a truncate.
func (j *Job) applyTruncates(record *kgo.Record) {
	state, c := &j.Partition.truncates, &j.reader.Change
	if !j.reader.ApplyTruncates(state.stored, record, j.Partition.stream) {
		return
	}
	state.removedOffset = record.Offset
	if c.Op == change.Delete {
		c.Event = change.Tombstoned // so that the target finds the key's row wherever its sort key has put it
	}
}

// positionAfterRemoved gives a removed record a higher version than its row gets from a frozen worker that knows of no truncate.
func (j *Job) positionAfterRemoved(record *kgo.Record) offsets.Position {
	return j.Taken.After(record.Offset, record.LeaderEpoch, record.Timestamp.UnixMilli()+1)
}

func (j *Job) checkTruncate(record *kgo.Record) Stop {
	place := intake.PlaceOf(record, j.Partition.stream, &j.reader.Change)
	return refuse(preflight.CheckTruncate(j.Input.Route, place, j.Partition.id, record.Offset))
}

func (j *Job) addTruncate(record *kgo.Record, after offsets.Position) Stop {
	if j.Input.Route.Partitions > 1 && (j.hasUnwritten() || j.Input.Unsaved) {
		return UntilStored // the stored position is what shows that this worker still has the partition
	}
	if j.Open != nil {
		return UntilSealed
	}
	j.openBuffer(record)
	j.Open.To, j.Open.Alone = after, true
	j.Open.Truncates, j.Open.Place = true, intake.PlaceOf(record, j.Partition.stream, &j.reader.Change)
	return nil
}
