package worker

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	longestProbePause = 5 * time.Second
	// reportEvery lets another worker's drain tell a live problem from one that a dead worker left behind.
	reportEvery = 3 * time.Second
	// quietClashes is how often a clash is tried before it is told of. Most are mended by the next write of another partition.
	quietClashes = 3
)

// faultOf returns the fault in an error that waiting will not mend, or nil for a passing error or none.
func (w *worker) faultOf(f *feed, err error) *change.Fault {
	if change.ReasonOf(err) == change.TableVanished {
		return preflight.Vanished(f.route.Topic)
	}
	if change.ReasonOf(err) == change.DeadLetterLimit {
		return w.flood(f.route.Topic)
	}
	if fault := change.Lasting(err); fault != nil {
		return fault
	}
	return nil
}

// isolate deals with a refusal of the batch at the head of a partition's queue. The record to blame is closed in on by
// halving, and all that comes before it is written on the way. That also settles a clash that only folding has made, as
// when two rows swap their values under a unique index.
func (w *worker) isolate(p *partition, fault *change.Fault) {
	first := p.sealed[0]
	first.alone = true
	if p.splitFirst() {
		return
	}
	if fault.Class == change.BadRecord && p.nullRefused(first, fault.Column) {
		p.recover(w.now)
		return
	}
	if fault.Class == change.BadRecord {
		first.offerNull(fault)
	}
	if w.buries(fault) && first.Len() > 0 {
		// The chunk has only the encoded row, so the letter is made when the record is read again.
		p.learn(first.FirstOffset(), amendment{fault: fault})
		p.recover(w.now)
		return
	}
	offset := first.From.NextOffset
	if first.Len() > 0 {
		offset = first.FirstOffset()
	} else if first.truncates || first.burial != nil {
		offset = first.To.NextOffset - 1
	}
	p.taken = first.From
	p.dropUnwritten()
	w.halt(p, offset, fault)
}

// halt stops a partition just before an offset. A blocking fault stops the rest of its topic too.
func (w *worker) halt(p *partition, offset int64, fault *change.Fault) {
	problem := &Problem{Fault: *fault, Partition: p.id, Offset: offset, Table: p.feed.route.Table.String()}
	if fault.Class == change.BadRecord {
		problem.Remedy = preflight.WithSkip(fault.Remedy, p.id, offset)
	}
	known := p.problem
	if block := cmp.Or(p.feed.block(), p.feed.foreseen); block != nil && problem.blocksTopic() {
		known = block
	}
	isNews := known == nil || known.Fault != problem.Fault
	if isNews {
		p.probes = 0
	}
	problem.tentative = fault.Reason == change.ConstraintConflict && p.probes < quietClashes
	if !problem.tentative && (isNews || known.tentative) {
		w.logProblem(problem)
	}
	if fault.Reason != change.Paused {
		w.Metrics.Retry(fault.Class)
	}
	p.amendments.forgetFaults()
	p.order = &orderState{}
	p.phase, p.problem, p.backlog, p.backlogBytes = halted, problem, nil, 0
	pause := time.Duration(p.probes+1) * time.Second
	if fault.Reason == change.ConstraintConflict {
		pause = firstBackoff << min(p.probes, 10)
	}
	p.probes++
	p.notBefore = w.now.Add(min(pause, longestProbePause))
}

func (w *worker) logProblem(p *Problem) {
	message, attributes := "topic blocked", []any{"topic", p.Partition.Topic}
	if !p.blocksTopic() {
		message = "partition paused"
	}
	if p.Offset != noOffset {
		attributes = append(attributes, "partition", p.Partition.Number, "offset", p.Offset)
	}
	attributes = append(attributes, "table", p.Table)
	if p.Column != "" {
		attributes = append(attributes, "column", p.Column)
	}
	level := slog.LevelError
	if p.Reason == change.Paused {
		message, level = "topic paused", slog.LevelInfo
	}
	w.Log.Log(w.jobContext, level, message, append(attributes, "cause", p.Cause, "remedy", p.Remedy)...)
}

// resume notes that a partition has got past its problem.
func (w *worker) resume(p *partition) {
	mended := p.problem
	p.problem, p.probes = nil, 0
	if !mended.tentative && (!mended.blocksTopic() || p.feed.block() == nil) {
		w.Log.Info("resumed", "topic", p.id.Topic, "partition", p.id.Number)
	}
}

// probeStopped tries halted partitions again, so that they go on by themselves once the cause is mended.
func (w *worker) probeStopped() {
	for _, p := range w.partitions {
		if p.phase == halted && !p.holdsChanges() && !w.now.Before(p.notBefore) {
			p.recover(w.now)
		}
	}
}

// obstacle returns the problem that keeps a partition from moving: its own, or its topic's.
func (p *partition) obstacle() *Problem {
	if p.problem != nil && !p.problem.tentative {
		return p.problem
	}
	return cmp.Or(p.feed.block(), p.feed.foreseen, p.order.heldUp)
}

// reportProblems stores beside each position why it does not move.
func (w *worker) reportProblems() {
	if !w.reports.due(w.now) {
		return
	}
	texts, owners := map[offsets.Partition]string{}, []*partition(nil)
	for id, p := range w.partitions {
		text := ""
		if problem := p.obstacle(); problem != nil {
			text = problem.Error()
		}
		if !p.holdsChanges() && (text != p.reported || (text != "" && w.now.Sub(p.reportedAt) > reportEvery)) {
			texts[id], owners = text, append(owners, p)
		}
	}
	w.reports.retryAt = w.now.Add(250 * time.Millisecond)
	if len(owners) == 0 {
		return
	}
	w.start(&w.reports, jobTimeout, func(ctx context.Context) func() {
		err := w.Target.Positions.SetProblems(ctx, texts)
		return func() {
			if err != nil {
				// Whatever keeps this from the target is being told of elsewhere.
				w.reports.retryAt = w.now.Add(reportEvery)
				return
			}
			for _, p := range owners {
				p.reported, p.reportedAt = texts[p.id], w.now
			}
		}
	})
}
