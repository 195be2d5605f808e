package notes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/offsets"
)

// KeyFormat says that a topic's keys have been encoded in some way. Compaction can remove every record that shows it,
// and leave older ones of the same rows.
type KeyFormat struct {
	Format uint64 `json:"format,string"`
	// Millis is no earlier than the timestamp at which the partition last changed to the format.
	Millis int64 `json:"millis"`
}

// KeyFormats has a note for each format of each partition.
const KeyFormats Kind[KeyFormat] = "key_format"

// NoteKeyFormat stores that a partition has changed to a format, unless that is the topic's latest already.
func (s Store) NoteKeyFormat(ctx context.Context, id offsets.Partition, seen KeyFormat) error {
	known, err := KeyFormats.Of(ctx, s, id.Topic)
	if err != nil {
		return err
	}
	slices.SortFunc(known, func(a, b Note[KeyFormat]) int { return cmp.Compare(b.Body.Millis, a.Body.Millis) })
	for i, note := range known {
		if note.Body.Format == seen.Format && (i == 0 || note.Body.Millis >= seen.Millis) {
			return nil
		}
	}
	return KeyFormats.PutIfAllowed(ctx, s, Note[KeyFormat]{Topic: id.Topic, Name: fmt.Sprintf("%d %x", id.Number, seen.Format), Body: seen})
}
