package worker

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// unsaved reports whether rows are in the target, and their position is not yet. Only a versioned target has such times.
func (p *partition) unsaved() bool { return p.written != p.stored }

// advance stores the positions of a versioned target: those of a whole round of writes together, and only after their
// rows. Dying before it makes the next owner write the rows again, under the same versions.
func (w *worker) advance() {
	if !w.advances.due(w.now) {
		return
	}
	var (
		moves   []writer.Move
		owners  []*partition
		awaited = w.stopping()
	)
	for id, p := range w.partitions {
		if p.unsaved() {
			move := writer.Move{Partition: id, From: p.stored, To: p.written}
			if p.wroteRows {
				move.Table = p.feed.route.Table
			}
			moves, owners = append(moves, move), append(owners, p)
			awaited = awaited || p.feed.awaited || p.overdue || p.phase != reading || w.reachesGoal(p, p.written)
		}
	}
	roundIsOver := w.now.Sub(w.advancedAt) >= w.flushInterval()*9/10 && (w.writes == 0 || w.now.Sub(w.advancedAt) >= 2*w.flushInterval())
	if len(moves) == 0 || (!awaited && !roundIsOver) {
		return
	}
	w.advancedAt = w.now
	w.start(&w.advances, jobTimeout, func(ctx context.Context) func() {
		stale, err := w.Target.Writer.Checkpoint(ctx, moves)
		return func() { w.settleAdvance(owners, moves, stale, err) }
	})
}

func (w *worker) settleAdvance(owners []*partition, moves []writer.Move, stale []offsets.Partition, err error) {
	succeeded := w.attempted(&w.advances.wait, "the target to take positions", err)
	for i, p := range owners {
		switch {
		case succeeded && !slices.Contains(stale, p.id):
			p.stored, p.storedAt, p.overdue = moves[i].To, w.now, false
		case p.phase == abandoned:
		case succeeded:
			w.startAgain(p, writer.ErrStale)
			p.written = p.stored
		case w.stopping():
			p.recover(w.now)
			p.written = p.stored
		}
	}
}
