package worker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/order"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// A gap in a partition's offsets is an aborted transaction, or the work of compaction. Compaction keeps each key's last
// record, which is enough unless that was a tombstone and has expired too, or leaves a value out as unchanged.

type gapState struct {
	notes.Compaction
	// passedOffset is the record after the last gap that has been judged.
	passedOffset int64
	// harmless is a gap that has cost nothing, provided that no key has moved. judgedMove says that this has been looked into.
	harmless            *preflight.Gap
	sawMove, judgedMove bool
	judgedLoadAt        time.Time
}

// passesGap reports whether a record may be taken although offsets are missing before it.
func (w *worker) passesGap(p *partition, record *kgo.Record) bool {
	g := &p.admit.gaps
	g.sawMove = g.sawMove || p.order.barrier == order.KeysMoved
	if g.sawMove && g.harmless != nil && !g.judgedMove {
		gap := *g.harmless
		return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
			return func() { g.judgedMove = true }, w.JudgeEarlyGap(ctx, gap, preflight.MovedKeys)
		})
	}
	if record.Offset == p.taken.NextOffset || record.Offset == g.passedOffset {
		return true
	}
	gap := preflight.Gap{
		Route: p.feed.route, Partition: p.id, TopicID: p.taken.TopicID, EndOffset: p.endOffset,
		// What has been applied before, or was there before the table had any row, cannot leave a row behind.
		Offsets: kafka.Range{From: max(p.taken.NextOffset, p.taken.FloorOffset, g.HarmlessBefore), To: record.Offset},
		After:   time.UnixMilli(min(p.takenMillis, record.Timestamp.UnixMilli())),
	}
	if gap.Offsets.From >= gap.Offsets.To {
		gap.Offsets.From = p.taken.NextOffset
		return w.passesEarlyGap(p, record, gap)
	}
	if record.Offset <= g.CompactedBefore && !gap.MayHideDelete(g.DeleteRetention) {
		return true
	}
	known := g.Compaction
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		found, err := w.JudgeGap(ctx, gap, known)
		return func() { g.Compaction, g.passedOffset = found, gap.Offsets.To }, err
	})
}

// slowLoad is how long a first load runs before, and between, the checks whether its tombstones can have expired.
const slowLoad = time.Hour

func (w *worker) passesEarlyGap(p *partition, record *kgo.Record, gap preflight.Gap) bool {
	g := &p.admit.gaps
	if g.harmless == nil {
		g.harmless = new(gap)
	}
	if record.Offset > g.HarmlessBefore || g.HarmlessAt.IsZero() || w.now.Sub(g.HarmlessAt) < slowLoad || w.now.Sub(g.judgedLoadAt) < slowLoad {
		return true
	}
	gap.After = g.HarmlessAt
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return func() { g.judgedLoadAt = w.now }, w.JudgeEarlyGap(ctx, gap, preflight.SlowLoad)
	})
}

// admitsUnchanged blocks at a value that is left out as unchanged, where compaction may have taken the record that set it.
func (w *worker) admitsUnchanged(p *partition, record *kgo.Record) bool {
	c, known := &w.change, p.admit.gaps.Compaction
	if record.Offset >= known.CompactedBefore || record.Offset < known.CompactedFrom || !c.LeavesUnchanged() {
		return true
	}
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return nil, w.BlockOnCompaction(ctx, p.id, known, notes.LostValue)
	})
}
