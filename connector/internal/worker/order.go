package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/order"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	// viewRecords is how many of a partition's fetched records one view is asked to cover.
	viewRecords = 256
	// orderPollEvery is how often a waiting partition looks at the position of one that another worker has.
	orderPollEvery = 100 * time.Millisecond
)

// orderState keeps a partition's records behind the earlier ones, in other partitions, of keys that have moved to it.
type orderState struct {
	// partitions is how many the topic had when the partition began to read.
	partitions int32
	// placement is nil until the records before the position have been looked at.
	placement *order.Placement
	view      *order.View
	wantsView bool
	// barrier is that of the record at barrierOffset, which is judged once however often it has to wait.
	barrier       order.Barrier
	barrierOffset int64
	// pastGrowth says that a record has been taken which is later than every partition's first.
	pastGrowth bool
	// raisedOffset is the last record before which the partition's version was raised. raising says that this is under way.
	raisedOffset int64
	raising      bool

	// waits are the records that the next one waits for. heldUp is set while one of their partitions has stopped.
	waits        []order.Wait
	waitingSince map[int32]time.Time
	heldUp       *Problem
}

func newOrderState(p *partition) *orderState {
	o := &orderState{partitions: int32(p.feed.route.Partitions), barrierOffset: noOffset, raisedOffset: noOffset}
	if o.partitions == 1 {
		o.placement = order.NewPlacement(0, 1)
	}
	return o
}

// inOrder reports whether the record in w.change may be taken now. If not, it sees to what the record waits for.
func (w *worker) inOrder(p *partition, record *kgo.Record, after offsets.Position) bool {
	o, format := p.order, w.change.Origin.KeyFormat
	if format == 0 || p.feed.route.Mode == change.AppendMode {
		return true
	}
	if o.placement == nil {
		o.wantsView = true
		return false
	}
	if o.barrierOffset != record.Offset {
		o.barrier, o.barrierOffset = o.placement.Take(record, format), record.Offset
	}
	// Under another partitioner than Kafka's, any record up to the first in the newest partition may be a barrier.
	mayBeGrowing := o.placement.HasOwnPartitioner() && !o.pastGrowth
	isBarrier := o.barrier != order.NoBarrier || mayBeGrowing
	if !isBarrier && o.view == nil {
		return true
	}
	if mayBeGrowing && o.view != nil && o.view.GrownMillis == nil {
		o.view = nil
	}
	w.subjects = order.AppendSubjects(w.subjects[:0], record, &w.change)
	if o.barrier == order.KeysMoved {
		w.subjects = append(w.subjects, order.Unreadable)
	}
	earlier, ready := w.awaitEarlier(p, record, w.subjects, isBarrier)
	// A replay must not raise versions without evidence, or it could overwrite newer rows.
	hasMoved := len(earlier) > 0 || o.barrier == order.KeysMoved
	mayHaveMoved := hasMoved || (isBarrier && record.Offset >= p.stored.FloorOffset)
	sharesTime := o.barrier != order.NoBarrier || slices.ContainsFunc(earlier, func(wait order.Wait) bool { return wait.SharesTime })
	if !ready || (mayHaveMoved && !w.raiseVersion(p, record, after, hasMoved, sharesTime)) {
		return false
	}
	if mayBeGrowing {
		o.pastGrowth = record.Timestamp.UnixMilli() > *o.view.GrownMillis
	}
	return true
}

// awaitEarlier returns the view's earlier records about the subjects, and reports whether those have all been applied.
// With needsAll, the view must have every earlier record that is pending.
func (w *worker) awaitEarlier(p *partition, record *kgo.Record, subjects []order.Subject, needsAll bool) (earlier []order.Wait, ready bool) {
	o := p.order
	if o.view == nil {
		o.wantsView = true
		return nil, false
	}
	if !needsAll && !o.view.Has(subjects) {
		return nil, true
	}
	rank := order.RankOf(record, p.stream, &w.change)
	if covered, waits := o.view.Covers(record.Offset, rank); needsAll && !covered {
		o.wantsView = !w.waitFor(p, waits)
		return nil, false
	}
	earlier = o.view.Earlier(subjects, rank)
	return earlier, !w.waitFor(p, slices.Clone(earlier))
}

// waitFor has the partition wait for those of some records that have not been applied, and reports whether there are any.
func (w *worker) waitFor(p *partition, waits []order.Wait) bool {
	p.order.waits = w.unapplied(p, waits)
	if len(p.order.waits) > 0 && p.problem != nil {
		w.resume(p) // or a block of the topic would keep the others from ever getting there; it comes back if it still holds
	}
	return len(p.order.waits) > 0
}

func (w *worker) unapplied(p *partition, waits []order.Wait) []order.Wait {
	return slices.DeleteFunc(waits, func(wait order.Wait) bool { return w.newestPosition(p, wait.Partition).NextOffset > wait.Offset })
}

// newestPosition returns the latest stored position that is known of another partition of the topic.
func (w *worker) newestPosition(p *partition, number int32) offsets.Position {
	id, newest := offsets.Partition{Topic: p.id.Topic, Number: number}, p.order.view.Positions[number]
	known := [2]offsets.Position{w.view.stored[id].Position}
	if sibling := w.partitions[id]; sibling != nil {
		known[1] = sibling.stored
	}
	for _, position := range known {
		if position.Generation > newest.Generation || (position.Generation == newest.Generation && position.NextOffset > newest.NextOffset) {
			newest = position
		}
	}
	return newest
}

// raiseVersion gives a record a higher version than the earlier ones that other partitions have applied, and reports whether that
// is done. On a versioned target, waiting alone orders nothing. The raised position is stored before the record is
// written, so that a replay gives the record no lower a version.
func (w *worker) raiseVersion(p *partition, record *kgo.Record, after offsets.Position, hasMoved, sharesTime bool) bool {
	o := p.order
	if !w.Target.Traits.Versioned {
		return true
	}
	if o.raisedOffset == record.Offset {
		o.raising = o.raising && p.unsaved()
		return !o.raising
	}
	hasGrown := slices.ContainsFunc(o.view.Positions, func(other offsets.Position) bool {
		return other.PartitionCount > 0 && other.PartitionCount < o.partitions
	})
	floor := o.view.SkewedVersion(order.RankOf(record, p.stream, &w.change), hasMoved || hasGrown)
	for number := range int32(len(o.view.Positions)) {
		if sharesTime && number != p.id.Number {
			floor = max(floor, min(w.newestPosition(p, number).LastVersion, offsets.EndOfMillis(record.Timestamp.UnixMilli())))
		}
	}
	o.raising = floor >= after.LastVersion
	if o.raising && !p.holdsChanges() {
		p.taken.LastVersion, o.raisedOffset = floor, record.Offset
		p.written = p.taken
	}
	return !o.raising
}

// followWaits ends the waits that are over, and forgets the views that have no more to say.
func (w *worker) followWaits() {
	for _, f := range w.feeds {
		f.awaited = false
		for _, p := range f.partitions {
			o := p.order
			if p.phase != reading && p.phase != seeking {
				continue
			}
			waited := len(o.waits) > 0
			o.waits = w.unapplied(p, o.waits)
			if waited && len(o.waits) == 0 {
				p.stream = f.decoder.NewStream() // which reads again what the other partitions have noted of plain rows' fields
			}
			w.noteHoldUp(p)
			f.awaited = f.awaited || o.raising || len(o.waits) > 0
			isPast := o.view != nil && len(p.backlog) == 0 && (p.takenMillis > o.view.HorizonMillis || p.lag() == 0)
			if isPast && len(w.unapplied(p, o.view.Ends(p.id.Number))) == 0 {
				o.view = nil
			}
		}
	}
}

// noteHoldUp tells of a wait that will not end until somebody acts.
func (w *worker) noteHoldUp(p *partition) {
	o := p.order
	before := o.heldUp
	o.heldUp = nil
	if len(o.waits) == 0 {
		o.waitingSince = nil
	}
	for _, wait := range o.waits {
		other := offsets.Partition{Topic: p.id.Topic, Number: wait.Partition}
		if !w.hasStopped(o, other) {
			continue
		}
		o.heldUp = &Problem{Partition: p.id, Offset: p.taken.NextOffset, Table: p.feed.route.Table.String(), Fault: change.Fault{
			Class:  change.BadRecord,
			Cause:  fmt.Sprintf("its keys may have moved here, so it waits for earlier records of partition %d, which has stopped", other.Number),
			Remedy: fmt.Sprintf("mend what has stopped %s; `tailrace status` shows it", other),
		}}
		if before == nil {
			w.logProblem(o.heldUp)
		}
		return
	}
}

// hasStopped believes another worker's problem only once that has been reported again, since its worker may be dead.
func (w *worker) hasStopped(o *orderState, id offsets.Partition) bool {
	if sibling := w.partitions[id]; sibling != nil {
		return sibling.obstacle() != nil
	}
	if soon := w.now.Add(orderPollEvery); w.view.target.cause == nil && w.view.target.retryAt.After(soon) {
		w.view.target.retryAt = soon
	}
	stored := w.view.stored[id]
	if o.waitingSince == nil {
		o.waitingSince = map[int32]time.Time{}
	}
	if _, known := o.waitingSince[id.Number]; !known {
		o.waitingSince[id.Number] = stored.ReportedAt
	}
	return stored.Problem != "" && !stored.ReportedAt.Equal(o.waitingSince[id.Number])
}

// readViews reads, in one job, the views of all partitions that want one.
func (w *worker) readViews() {
	if !w.views.due(w.now) {
		return
	}
	var requests []order.Request
	states := map[*partition]*orderState{}
	for _, p := range w.partitions {
		if p.phase == reading && p.order.wantsView && len(p.backlog) > 0 && !w.now.Before(p.feed.viewing.retryAt) {
			requests, states[p] = append(requests, viewRequest(p)), p.order
		}
	}
	if len(requests) == 0 {
		w.attempted(&w.views.wait, "", nil)
		return
	}
	w.start(&w.views, 2*jobTimeout, func(ctx context.Context) func() {
		answers, err := order.Read(ctx, w.Clients, requests)
		return func() {
			if !w.attempted(&w.views.wait, "the records of other partitions", err) {
				return
			}
			for p, o := range states {
				if p.order == o && p.phase == reading && w.attempted(&p.feed.viewing, "the records of "+p.id.Topic, answers[p.id].Err) {
					w.takeView(p, answers[p.id])
				}
			}
		}
	})
}

func viewRequest(p *partition) order.Request {
	o, ahead := p.order, p.backlog
	request := order.Request{
		Partition: p.id, Columns: p.feed.targetColumns, NextOffset: p.taken.NextOffset, KnownOffset: ahead[len(ahead)-1].Offset,
		LookBack: o.placement == nil, Growth: o.placement != nil && o.placement.HasOwnPartitioner() && !o.pastGrowth,
	}
	if !request.Growth {
		ahead = ahead[:min(len(ahead), viewRecords)]
	}
	for _, record := range ahead {
		request.HorizonMillis = max(request.HorizonMillis, record.Timestamp.UnixMilli())
	}
	return request
}

func (w *worker) takeView(p *partition, answer *order.Answer) {
	o := p.order
	if int32(len(answer.View.Positions)) != o.partitions {
		p.recover(w.now)
		return
	}
	o.view, o.wantsView = answer.View, false
	if answer.Placement != nil {
		o.placement = answer.Placement
		o.pastGrowth = answer.View.GrownMillis != nil && answer.LastMillis > *answer.View.GrownMillis
	}
}
