package notes

import (
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Compaction is what is known of the records that compaction has removed from one partition.
type Compaction struct {
	TopicID uuid.UUID `json:"topic_id"`
	// HarmlessBefore is the log's end when the table was empty, or when an operator accepted the loss.
	HarmlessBefore int64 `json:"harmless_before,omitempty"`
	// HarmlessAt is when that was.
	HarmlessAt time.Time `json:"harmless_at,omitzero"`
	// A record between CompactedFrom and CompactedBefore may have replaced one that was never applied.
	CompactedFrom   int64 `json:"compacted_from,omitempty"`
	CompactedBefore int64 `json:"compacted_before,omitempty"`
	// DeleteRetention is the topic's delete.retention.ms, or 0 if that is unknown.
	DeleteRetention time.Duration `json:"delete_retention_ns,omitempty"`
	// Loss, if not empty, blocks the topic.
	Loss Loss `json:"loss,omitempty"`
}

// Loss is what compaction can have cost.
type Loss string

// The losses.
const (
	LostDelete Loss = "a delete"
	LostValue  Loss = "a large value"
	LostEvent  Loss = "an event"
)

const compactions Kind[Compaction] = "compaction"

// Compactions returns all that the group has stored.
func (s Store) Compactions(ctx context.Context) (map[offsets.Partition]Compaction, error) {
	stored, err := compactions.List(ctx, s, writer.NoteFilter{})
	all := map[offsets.Partition]Compaction{}
	for _, note := range stored {
		if number, err := strconv.ParseInt(note.Name, 10, 32); err == nil {
			all[offsets.Partition{Topic: note.Topic, Number: int32(number)}] = note.Body
		}
	}
	return all, err
}

// PutCompactions replaces what is stored of some partitions.
func (s Store) PutCompactions(ctx context.Context, all map[offsets.Partition]Compaction) error {
	var notes []Note[Compaction]
	for id, body := range all {
		notes = append(notes, Note[Compaction]{Topic: id.Topic, Name: strconv.Itoa(int(id.Number)), Body: body})
	}
	return compactions.Put(ctx, s, notes...)
}
