package worker

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// catchUpLinger is how long a chunk may wait for records that Kafka is known to have. Larger writes cost less a row.
const catchUpLinger = time.Second

// truncateTimeout is long, since a truncate may have to delete every row.
const truncateTimeout = 30 * time.Minute

// write is one call to the target, with at most one batch from each partition of a topic.
type write struct {
	feed    *feed
	binding *binding
	members []member
	weight  pace
}

type member struct {
	*partition
	batch     *batch
	fromRound int
}

// flush starts writes while there are connections for them, beginning with the table that has waited longest. Size,
// time, memory and shutdown all come through here.
func (w *worker) flush() {
	w.busyFeeds = 0
	for _, f := range w.feeds {
		if slices.ContainsFunc(f.partitions, (*partition).holdsChanges) {
			w.busyFeeds++
		}
		w.noteBacklog(f)
	}
	for w.writes < w.Config.Target.Connections {
		var next *feed
		for _, f := range w.feeds {
			if (next == nil || f.lastWriteAt.Before(next.lastWriteAt)) && w.mayWrite(f) {
				next = f
			}
		}
		if next == nil {
			return
		}
		w.startWrite(w.gather(next))
	}
}

// noteBacklog lets the end of a long backlog be written at once, since nothing more is coming to make its write larger.
func (w *worker) noteBacklog(f *feed) {
	switch behind := slices.ContainsFunc(f.partitions, func(p *partition) bool { return p.taken.NextOffset < p.stableOffset }); {
	case behind && f.behindSince.IsZero():
		f.behindSince = w.now
	case !behind && !f.behindSince.IsZero():
		if w.Config.Flush.Interval == nil && w.now.Sub(f.behindSince) > w.flushInterval() {
			f.caughtUpAt = w.now
		}
		f.behindSince = time.Time{}
	}
}

func (w *worker) mayWrite(f *feed) bool {
	if f.writing.cause != nil && !w.stopping() {
		// A table in trouble gets one connection, and only now and then.
		busy := slices.ContainsFunc(f.partitions, func(p *partition) bool { return p.writing != nil })
		if busy || w.now.Before(f.writing.retryAt) {
			return false
		}
	}
	return slices.ContainsFunc(f.partitions, func(p *partition) bool { return w.ready(p) != nil })
}

// ready returns the batch that the partition would have written now, if any.
func (w *worker) ready(p *partition) *batch {
	switch {
	case p.writing != nil:
		return nil
	case len(p.sealed) > 0:
		return p.sealed[0]
	case p.open == nil || p.open.alone || p.phase != reading || w.stopping() || w.memory.pressed || w.isFull(p):
		return p.open
	case len(p.backlog) > 0 && !p.order.wantsView: // the next record may wait for this write; a view comes soon without it
		return p.open
	}
	linger := w.flushInterval()
	if p.feed.awaited || (p.overdue && !p.unsaved()) {
		linger = 0
	}
	if p.taken.NextOffset < p.stableOffset {
		linger = max(linger, catchUpLinger)
	}
	if w.now.Sub(p.open.openedAt) < linger && p.open.openedAt.After(p.feed.caughtUpAt) && !w.reachesGoal(p, p.taken) {
		return nil
	}
	return p.open
}

// flushInterval is how long changes gather. Every insert into a versioned target makes a part that it must merge, so
// there the default keeps them to one a second for each table, and to fifty a second in all.
func (w *worker) flushInterval() time.Duration {
	switch {
	case w.Config.Flush.Interval != nil:
		return *w.Config.Flush.Interval
	case w.Target.Traits.Versioned:
		return max(time.Second, time.Duration(w.busyFeeds)*time.Second/50)
	}
	return 0
}

// gather takes the topic's oldest ready batch, and as many others as go with it.
func (w *worker) gather(f *feed) *write {
	var members []member
	for _, p := range f.partitions {
		b := w.ready(p)
		if b == nil && p.writing == nil && w.flushInterval() > 0 {
			b = p.open // it goes along, rather than make a write of its own a moment later
		}
		if b != nil {
			members = append(members, member{p, b, p.round})
		}
	}
	slices.SortFunc(members, func(a, b member) int { return a.batch.openedAt.Compare(b.batch.openedAt) })
	first := members[0].batch
	gathered := &write{feed: f, binding: first.binding}
	for _, m := range members {
		if m.batch != first && (first.alone || m.batch.alone || m.batch.binding != first.binding || gathered.weight+weight(m.batch) > f.pace) {
			continue
		}
		if m.writing = m.batch; m.batch == m.open {
			m.open = nil
		} else {
			m.sealed = m.sealed[1:]
		}
		gathered.members = append(gathered.members, m)
		gathered.weight += weight(m.batch)
	}
	return gathered
}

func (w *worker) startWrite(job *write) {
	chunks := make([]*chunk.Chunk, len(job.members))
	for i, m := range job.members {
		chunks[i] = m.batch.Chunk
	}
	moves, timeout := writer.MovesOf(chunks), job.weight.timeout(job.feed.timeouts)
	apply := func(ctx context.Context) error { return w.Target.Writer.Write(ctx, writer.Batch{Moves: moves}) }
	if job.binding != nil {
		rows := writer.Rows{Table: job.binding.table, Chunks: chunks}
		apply = func(ctx context.Context) error { return w.writeStep(ctx, rows, moves) }
	} else if burial := job.members[0].batch.burial; burial != nil {
		apply = w.bury(burial, moves)
	} else if route, first := job.feed.route, job.members[0].batch; first.truncates {
		timeout = truncateTimeout
		apply = func(ctx context.Context) error {
			step, err := w.TruncateStep(ctx, route, first.sourceTable, moves[0])
			if err != nil {
				return err
			}
			return w.writeStep(ctx, step, moves)
		}
	}
	w.writes++
	job.feed.lastWriteAt = time.Now()
	w.spawn(timeout, func(ctx context.Context) func() {
		began := time.Now()
		err := apply(ctx)
		took, timedOut := time.Since(began), ctx.Err() != nil
		return func() {
			w.writes--
			w.memory.spillFailed = w.memory.spillFailed && err != nil
			if err == nil {
				w.acknowledge(job, took)
			} else {
				w.writeFailed(job, err, timedOut)
			}
		}
	})
}

func (w *worker) writeStep(ctx context.Context, step writer.Step, moves []writer.Move) error {
	return w.Target.Writer.Write(ctx, writer.Batch{Steps: []writer.Step{step}, Moves: moves})
}
