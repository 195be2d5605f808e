package transactions

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// idleLinger is how long a cut without any record waits, so that transactions on other tables do not each cost a write.
const idleLinger = 500 * time.Millisecond

// writes is how the session's writes fare. One runs at a time.
type writes struct {
	task jobs.Task
	// cuts and started count the cuts that have been chosen and the writes that have begun.
	cuts, started int64
	lastAt        time.Time
	// running is the cut that is being written, or nil. isFull says that more is ready after it.
	running *cut
	isFull  bool
	// mostSteps, if not 0, limits the next cut after a failure. takesAll lifts the limit on its size instead.
	mostSteps            int
	takesAll, isUnfolded bool
	timeouts, refusals   int
	// problem is why the unit at the head of the queue cannot be written, or nil.
	problem  *observer.Problem
	attempts int
}

func (w *writes) isMoving(p *partition) bool { return w.running != nil && p.lastWrite == w.started }

// write is one call to the target, and the state that it stores.
type write struct {
	plan    *plan
	batch   writer.Batch
	applied notes.AppliedTransactions
	body    string
	topics  map[*topic]notes.AppliedEvents
	marks   map[string][]change.Suspicion
}

func (s *session) startWrite(ctx context.Context) {
	w := &s.writes
	if !w.task.Due(s.now()) || s.ending != nil {
		return
	}
	mostCost := s.foldBudget()
	if w.takesAll {
		mostCost = math.MaxInt64
	}
	c := s.choose(w.mostSteps, mostCost)
	s.setHead(c.waitsFor, len(c.ends)+len(c.units) > 0)
	if !s.isDue(c) {
		return
	}
	planContext, cancel := context.WithTimeout(ctx, jobs.BindTimeout)
	defer cancel()
	p, err := s.newPlan(planContext, c, w.isUnfolded, s.mostEvents)
	s.jobs.Now = time.Now()
	if err != nil || len(p.missing) > 0 {
		s.failed(ctx, p, err, false)
		p.close()
		return
	}
	s.send(ctx, s.newWrite(p))
}

func (s *session) isDue(c *cut) bool {
	linger := time.Duration(0)
	if interval := s.clients.Config.Flush.Interval; interval != nil {
		linger = *interval
	}
	if len(c.ends) == 0 {
		own := s.partitions[s.boundaries.id]
		if c.resumeOffset == s.applied.NextOffset && len(c.units) == 0 && (own == nil || own.stored.NextOffset >= c.resumeOffset) {
			return false
		}
		linger = max(linger, idleLinger)
	}
	return c.isFull || len(s.queue.ended) >= maxEnded || s.now().Sub(s.writes.lastAt) >= linger
}

// newWrite adds the positions and the state to a plan's steps.
func (s *session) newWrite(p *plan) *write {
	w := &write{plan: p, applied: s.appliedAfter(p), topics: map[*topic]notes.AppliedEvents{}, marks: s.marksFor(p)}
	for _, t := range s.topics {
		if t.isUnnoted {
			w.noteOf(t)
		}
	}
	for from, end := range p.cut.ends {
		last := from.pending.at(end - 1)
		to, high := last.after, last.high
		if p.reached != nil {
			to, high = p.reached[from], from.topic.note.Partitions[from.id.Number].High
		}
		if to != (offsets.Position{}) {
			w.move(from, to)
			w.noteOf(from.topic).Partitions[from.id.Number] = notes.AppliedPartition{NextOffset: to.NextOffset, High: high}
		}
	}
	if own := s.partitions[s.boundaries.id]; own != nil && own.hasPosition && own.stored.NextOffset < w.applied.NextOffset {
		w.move(own, own.stored.MovedTo(w.applied.NextOffset))
	}
	w.body = encodeNote(w.applied)
	put := writer.PutNotes{Replaces: s.appliedBody}
	put.Notes = []writer.Note{{Topic: s.boundaryTopic(), Kind: string(notes.Transactions), Name: notes.Applied, Body: w.body}}
	for t, note := range w.topics {
		put.Notes = append(put.Notes,
			writer.Note{Topic: t.name(), Kind: string(notes.TransactionEvents), Name: notes.Applied, Body: encodeNote(note)})
	}
	w.batch.Steps = append([]writer.Step{put}, p.steps...)
	return w
}

func encodeNote[T notes.AppliedTransactions | notes.AppliedEvents](note T) string {
	body, _ := json.Marshal(note) // it has only numbers and strings
	return string(body)
}

func (w *write) move(p *partition, to offsets.Position) {
	move := writer.Move{Partition: p.id, From: p.stored, To: to}
	if w.plan.tallies[p.topic] != nil && p.topic.lastRow != nil {
		move.Table = p.topic.route.Table
	}
	w.batch.Moves = append(w.batch.Moves, move)
}

// noteOf returns the note that the write stores for a topic.
func (w *write) noteOf(t *topic) notes.AppliedEvents {
	note, isStored := w.topics[t]
	if !isStored {
		note = notes.AppliedEvents{Partitions: map[int32]notes.AppliedPartition{}, TruncatedAt: t.truncatedAt}
		for _, p := range t.partitions {
			note.Partitions[p.id.Number] = notes.AppliedPartition{NextOffset: p.stored.NextOffset, High: t.note.Partitions[p.id.Number].High}
		}
		w.topics[t] = note
	}
	return note
}

func (s *session) appliedAfter(p *plan) notes.AppliedTransactions {
	applied := s.applied
	applied.Writes++
	applied.TopicID = s.boundaries.topicID
	if p.reached != nil {
		return applied
	}
	applied.NextOffset, applied.Domains = p.cut.resumeOffset, map[string]change.Applied{}
	maps.Copy(applied.Domains, s.applied.Domains)
	var last *unit
	for _, u := range p.cut.units {
		if !u.hasEnd && u.kind != truncate {
			continue
		}
		domain := applied.Domains[u.commit.Domain]
		// The commit may be lower than the last, in a log that has begun anew.
		if last == nil || u.commit.Domain != last.commit.Domain || u.number > last.number || u.commit.Commit > domain.Commit {
			domain.Commit, domain.ID, last = u.commit.Commit, u.id, u
		}
		domain.Millis = max(domain.Millis, u.sourceMillis)
		applied.Domains[u.commit.Domain], applied.EndMillis = domain, max(applied.EndMillis, u.endMillis)
	}
	return applied
}

func (s *session) send(ctx context.Context, w *write) {
	state, c := &s.writes, w.plan.cut
	state.started++
	state.running, state.isFull, state.lastAt = c, c.isFull, s.now()
	for _, u := range c.units {
		u.isSealed = true
	}
	for p, end := range c.ends {
		p.pending.sealed = end
	}
	for _, move := range w.batch.Moves {
		s.partitions[move.Partition].lastWrite = state.started
	}
	// A write gets a minute, and a second for each MiB. That doubles each time that it has not been enough.
	timeout := (time.Minute + time.Duration(c.cost>>20)*time.Second) << min(state.timeouts, 8)
	s.jobs.Start(&state.task, timeout, func(jobContext context.Context) func() {
		began, err := time.Now(), error(nil)
		for topic, marks := range w.marks {
			if err == nil {
				err = s.Services.Checker.MarkSuspect(jobContext, topic, began, marks...)
			}
		}
		if err == nil {
			err = s.clients.Target.Writer.Write(jobContext, w.batch)
		}
		took, timedOut := time.Since(began), jobContext.Err() != nil
		return func() {
			defer w.plan.close()
			state.running = nil
			if err == nil {
				s.Metrics.FlushDuration.Observe(took.Seconds())
				s.succeeded(w)
				return
			}
			for _, u := range c.units {
				u.isSealed = false
			}
			s.failed(ctx, w.plan, err, timedOut)
		}
	})
}

// succeeded is the only place where a position moves past a record.
func (s *session) succeeded(w *write) {
	state := &s.writes
	s.jobs.Succeeded(&state.task.Retry)
	state.mostSteps, state.takesAll, state.isUnfolded = 0, false, false
	state.timeouts, state.refusals, state.attempts, state.problem, s.mostEvents = 0, 0, 0, nil, 0
	s.applied, s.appliedBody = w.applied, w.body
	for t, note := range w.topics {
		t.note, t.isUnnoted = note, false
	}
	for _, move := range w.batch.Moves {
		p := s.partitions[move.Partition]
		p.stored, p.storedAt = move.To, s.now()
		maps.DeleteFunc(s.overrides[p.id], func(offset int64, _ intake.Override) bool { return offset < p.stored.NextOffset })
	}
	for t, counted := range w.plan.tallies {
		s.written.Add(counted.rows)
		t.metrics.Changed(counted.events)
		t.metrics.FlushRows.Add(float64(counted.rows))
		t.metrics.FlushBytes.Add(float64(counted.bytes))
	}
	s.logResumed()
	if w.plan.reached != nil {
		s.end(errReadAgain)
		return
	}
	for p, end := range w.plan.cut.ends {
		s.pendingBytes -= p.pending.drop(end)
	}
	s.queue.remove(w.plan.cut.units)
}
