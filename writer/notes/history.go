package notes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Action is something that has been done to a topic or its table, and that the log does not show.
type Action string

// The actions.
const (
	// Reset is `offsets reset`. Offsets has where it has put each partition.
	Reset Action = "reset"
	// Gap is `offsets accept`. Offsets has where it has put the partitions whose logs had changed, or all if the table had.
	Gap Action = "gap"
	// Skip is `offsets skip`. Offsets has the one record.
	Skip Action = "skip"
	// Truncate is a truncate at the source that was ignored or skipped. Offsets has its record, and At is its timestamp.
	Truncate Action = "truncate"
	// Prune is `tailrace prune`. Offsets has each partition's first record since the time that it was given.
	Prune Action = "prune"
	// Snapshot is one that follows earlier records. Offsets has its first records, as far as they are known, and At is
	// just before it began.
	Snapshot Action = "snapshot"
	// SourceRepair is a repair from the source. Offsets has how far the log was known when it last wrote.
	SourceRepair Action = "source_repair"
	// Swap is a column's taking of another's name at the source. At is the timestamp of the first record that shows it.
	Swap Action = "swap"
)

// HistoryEntry is one action. It is stored before the action takes effect.
type HistoryEntry struct {
	Action Action    `json:"action"`
	At     time.Time `json:"at"`
	// TopicID is that of the topic which the Offsets belong to.
	TopicID uuid.UUID       `json:"topic_id"`
	Offsets map[int32]int64 `json:"offsets"`
	// Column is the name that a swap has given to another column.
	Column string `json:"column,omitempty"`
}

const history Kind[HistoryEntry] = "history"

// Record adds to a topic's history. Of truncates, which may come every night, only each partition's latest is kept,
// and of repairs from the source only the latest.
func (s Store) Record(ctx context.Context, topic string, entry HistoryEntry) error {
	name := fmt.Sprintf("%s %d", entry.Action, entry.At.UnixMicro())
	if entry.Action == SourceRepair {
		name = string(entry.Action)
	}
	if entry.Action == Truncate {
		for partition, offset := range entry.Offsets {
			name = fmt.Sprintf("%s in partition %d", entry.Action, partition)
			known, err := history.Of(ctx, s, topic, name)
			if err != nil || (len(known) > 0 && known[0].Body.TopicID == entry.TopicID && known[0].Body.Offsets[partition] >= offset) {
				return err
			}
		}
	}
	return history.Put(ctx, s, Note[HistoryEntry]{Topic: topic, Name: name, Body: entry})
}

// History returns what has been done to a topic, oldest first.
func (s Store) History(ctx context.Context, topic string) ([]HistoryEntry, error) {
	stored, err := history.Of(ctx, s, topic)
	entries := make([]HistoryEntry, len(stored))
	for i, note := range stored {
		entries[i] = note.Body
	}
	slices.SortStableFunc(entries, func(a, b HistoryEntry) int { return a.At.Compare(b.At) })
	return entries, err
}
