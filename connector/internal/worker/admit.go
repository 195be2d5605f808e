package worker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Some records tell more than their row: that a snapshot begins, that the topic has another source table, that earlier
// rows may be wrong. Each check here reports whether the record in w.change may be taken. If not, it has a job store
// what must be remembered, and the record waits in its backlog. So no evidence is passed before its note is safe.

// admitState is what the checks know of a partition since it began to read.
type admitState struct {
	// sourceTable is that of the last record.
	sourceTable preflight.SourceTableID
	// inSnapshot says that the last row was a snapshot's, and not its last.
	inSnapshot bool
	// snapshotOffset and truncateOffset are the last records whose notes have been stored.
	snapshotOffset, truncateOffset int64

	gaps       gapState
	keyFormats keyFormatState
	keyChanges map[int64]*keyChange
}

func newAdmitState(compaction notes.Compaction) *admitState {
	return &admitState{snapshotOffset: noOffset, truncateOffset: noOffset, gaps: gapState{Compaction: compaction}, keyChanges: map[int64]*keyChange{}}
}

func (w *worker) admits(p *partition, record *kgo.Record) bool {
	return w.admitsSourceTable(p, record) && w.admitsSnapshot(p, record) && w.admitsTruncate(p, record) &&
		w.admitsKeyFormat(p, record) && w.admitsUnchanged(p, record) && w.markFirst(p, record, w.change.Suspicion)
}

// noteFirst runs a job that a record waits for, and then what the job has returned. It returns false, for the check to return.
func (w *worker) noteFirst(p *partition, record *kgo.Record, run func(context.Context) (func(), error)) bool {
	w.prepare(&p.feed.noting, jobTimeout, p, record.Offset, "the notes of "+p.id.Topic, run)
	return false
}

func (w *worker) admitsSourceTable(p *partition, record *kgo.Record) bool {
	c, f, a := &w.change, p.feed, p.admit
	if (c.Op != change.Upsert && c.Op != change.Delete) || len(c.Origin.Table) == 0 || f.route.Mode == change.AppendMode {
		return true
	}
	if a.sourceTable.Is(c) {
		return true
	}
	id := preflight.SourceTableOf(c)
	for _, known := range [...]preflight.SourceTableID{id, id.WithAnyKey()} {
		if f.sourceTables[known] {
			a.sourceTable = known
			return true
		}
	}
	admitted := f.sourceTables
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		known, err := w.AdmitSourceTable(ctx, p.id.Topic, id)
		return func() { admitted[known] = true }, err
	})
}

func (w *worker) admitsSnapshot(p *partition, record *kgo.Record) bool {
	c, a := &w.change, p.admit
	if c.Op != change.Upsert && c.Op != change.Delete {
		return true
	}
	if c.Event != change.Snapshotted || c.Origin.IsIncremental() {
		a.inSnapshot = false
		return true
	}
	if a.snapshotOffset == record.Offset || (a.inSnapshot && !c.Origin.BeginsSnapshot()) {
		a.inSnapshot = !c.Origin.EndsSnapshot()
		return true
	}
	start := preflight.SnapshotStart{
		Route: p.feed.route, Columns: p.feed.targetColumns, Partition: p.id, Offset: record.Offset, At: record.Timestamp,
		Position: p.stream.SourcePosition().Change, Replayed: record.Offset < p.stored.FloorOffset,
	}
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return func() { a.snapshotOffset = start.Offset }, w.NoteSnapshot(ctx, start)
	})
}

// admitsTruncate stores a truncate that is ignored, since `verify` must know of it after the record has expired.
func (w *worker) admitsTruncate(p *partition, record *kgo.Record) bool {
	a := p.admit
	if w.change.Op != change.Skip || w.change.Event != change.Truncated || a.truncateOffset == record.Offset {
		return true
	}
	offset := record.Offset
	entry := notes.HistoryEntry{Action: notes.Truncate, At: record.Timestamp, TopicID: p.taken.TopicID, Offsets: map[int32]int64{p.id.Number: offset}}
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return func() { a.truncateOffset = offset }, w.Notes.Record(ctx, p.id.Topic, entry)
	})
}
