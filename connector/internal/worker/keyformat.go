package worker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// keyFormatLead is how far ahead a format that comes back is noted, so that two which alternate cost few notes.
const keyFormatLead = time.Hour

// keyFormatState has the format of a partition's last key, and the time up to which each format has been noted.
type keyFormatState struct {
	last        uint64
	notedMillis map[uint64]int64
}

// admitsKeyFormat stores each change in the encoding of keys, since `verify` must know of it after compaction.
func (w *worker) admitsKeyFormat(p *partition, record *kgo.Record) bool {
	known, format := &p.admit.keyFormats, w.change.Origin.KeyFormat
	if format == known.last || format == 0 || p.feed.route.Mode == change.AppendMode {
		return true
	}
	seen := notes.KeyFormat{Format: format, Millis: record.Timestamp.UnixMilli()}
	notedMillis, returns := known.notedMillis[format]
	if returns && seen.Millis <= notedMillis {
		known.last = format
		return true
	}
	if returns {
		seen.Millis += keyFormatLead.Milliseconds()
	}
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return func() {
			if known.notedMillis == nil {
				known.notedMillis = map[uint64]int64{}
			}
			known.notedMillis[format] = seen.Millis
		}, w.Notes.NoteKeyFormat(ctx, p.id, seen)
	})
}
