package worker

import (
	"errors"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

// acknowledge is the only place where a position moves forward, and so the only source of Kafka commits.
func (w *worker) acknowledge(job *write, took time.Duration) {
	f := job.feed
	w.attempted(&f.writing, "", nil)
	w.Metrics.FlushDuration.Observe(took.Seconds())
	f.pace, f.timeouts = f.pace.after(job.weight, took), 0
	for _, m := range job.members {
		f.metrics.Changed(m.batch.events())
		f.metrics.FlushRows.Add(float64(m.batch.Len()))
		f.metrics.FlushBytes.Add(float64(m.batch.RowBytes()))
		w.status.written += int64(m.batch.Len())
		for _, r := range m.batch.replaced {
			if r.offset >= m.batch.From.NextOffset && r.offset < m.batch.To.NextOffset { // the halves of a split share the list
				w.Metrics.Replaced(f.route.Table.String(), &job.binding.shape.Columns[r.column])
			}
		}
		if m.batch.burial != nil {
			w.noteBuried(f, m.batch.burial.letter)
		}
		m.written, m.writing, m.wroteRows = m.batch.To, nil, m.wroteRows || (m.batch.RowBytes() > 0 && !job.binding.shape.KeyOnly)
		if !w.Target.Traits.Versioned {
			m.stored, m.storedAt = m.written, w.now
		}
		m.amendments.forgetBefore(m.written.NextOffset)
		m.batch.Close()
		if m.problem != nil && m.problem.Offset != noOffset && m.written.NextOffset > m.problem.Offset {
			w.resume(m.partition)
		}
	}
}

func (b *batch) events() change.EventCounts {
	if b.truncates {
		return change.EventCounts{change.Truncated: 1}
	}
	return b.Events()
}

func (w *worker) writeFailed(job *write, err error, timedOut bool) {
	f := job.feed
	// Each batch goes back to the head of its queue, unless its partition has started afresh meanwhile.
	var current []*partition
	for _, m := range job.members {
		if m.writing = nil; m.round != m.fromRound {
			m.batch.Close()
			continue
		}
		m.sealed = slices.Insert(m.sealed, 0, m.batch)
		current = append(current, m.partition)
	}
	fault := w.faultOf(f, err)
	if fault == nil && change.ReasonOf(err) == change.Refused && len(current) > 0 {
		fault = w.countRefusal(current, err)
	}
	var settle func(*partition)
	switch {
	case change.ReasonOf(err) == change.MissingRows:
		redo, _ := errors.AsType[*change.Fault](err)
		settle = func(p *partition) { w.lookAhead(p, redo.Missing.List) }
	case change.ReasonOf(err) == change.Stale:
		settle = func(p *partition) { w.startAgain(p, err) }
	case change.ReasonOf(err) == change.TooLarge:
		f.pace = min(f.pace, job.weight).halved()
		settle = func(p *partition) {
			if p.sealed[0].alone = true; len(job.members) == 1 && !p.splitFirst() {
				w.isolate(p, change.Blocking(err.Error(), "raise the target's limit"))
			}
		}
	case errors.Is(err, spill.ErrUnreadable):
		settle = func(p *partition) { w.spillLost(p, err) }
	case fault != nil && len(job.members) > 1:
		settle = func(p *partition) { p.sealed[0].alone = true }
	case fault != nil:
		settle = func(p *partition) { w.isolate(p, fault) }
	default:
		w.attempted(&f.writing, "table "+f.route.Table.String(), err)
		if timedOut {
			f.pace, f.timeouts = f.pace.halved(), f.timeouts+1
		}
		settle = func(p *partition) {
			if w.stopping() {
				p.recover(w.now)
			} else if timedOut {
				p.splitFirst()
			}
		}
	}
	for _, p := range current {
		settle(p)
	}
}

// refusalsBeforeNarrowing is how often a write may be refused without a known cause before a row is taken to be that.
const refusalsBeforeNarrowing = 3

// countRefusal returns a fault once the batches have been refused often enough. Their halves inherit the count.
func (w *worker) countRefusal(partitions []*partition, err error) *change.Fault {
	lasting := false
	for _, p := range partitions {
		p.sealed[0].refusals++
		lasting = lasting || p.sealed[0].refusals >= refusalsBeforeNarrowing || (p.problem != nil && p.problem.Reason == change.Unexplained)
	}
	if !lasting {
		return nil
	}
	w.attempted(&partitions[0].feed.writing, "", nil)
	return &change.Fault{
		Class: change.BadRecord, Reason: change.Unexplained, Cause: "the write keeps failing: " + err.Error(),
		Remedy: "the server's log has the message; mend the trigger, view or setting that it names",
	}
}

// splitFirst halves the batch at the head of the queue, if it can be halved.
func (p *partition) splitFirst() bool {
	first := p.sealed[0]
	rest := *first
	rest.firstTimestamp = time.Time{}
	if rest.Chunk = first.Split(); rest.Chunk == nil {
		return false
	}
	p.sealed = slices.Insert(p.sealed, 1, &rest)
	return true
}
