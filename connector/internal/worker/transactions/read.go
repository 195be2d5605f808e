package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

const (
	// bindTimeout leaves time to widen a column, which can rewrite its table.
	bindTimeout = 24 * time.Hour
	// olderRecordsPause is how long a record whose shape has come too early lets older records be written.
	olderRecordsPause = 500 * time.Millisecond
)

// partition is one of a topic's.
type partition struct {
	id    offsets.Partition
	topic *topic
	// isBoundaries marks the transaction topic, where the config asks for it. Its position only follows the stored state.
	isBoundaries bool

	// job has the position after the last decoded record, and stored is the one that the target holds.
	job         decoding.Job
	stored      offsets.Position
	hasPosition bool
	storedAt    time.Time
	// lastWrite is the number of the last write that has had the partition.
	lastWrite                            int64
	startOffset, endOffset, stableOffset int64
	nearestOffset                        *int64
	committedOffset                      int64

	pending pending
	// lastOwner is the unit of the last event, high the furthest place in the source's log that an event has had, and lastMillis
	// the timestamp of the last record that has been seen.
	lastOwner, lastTransaction *unit
	high                       change.LogPosition
	lastMillis                 int64
	// table is the source table of the last event, as an END names it, and rawTable as the event does.
	table, rawTable string
	// chosen is the index of the first run that the last cut has not looked at.
	chosen int

	isFetching bool
	// A partition that has stopped at a record is read again from there at retryAt, which is otherwise zero. problem is nil if it
	// only waits. It stays until the record has passed.
	retryAt  time.Time
	attempts int
	problem  *observer.Problem
	// stoppedIn is the unit of that record, if that is known.
	stoppedIn     *unit
	storedProblem string
	problemSentAt time.Time
}

func (p *partition) hasStopped() bool { return p.problem != nil || p.topic.problem != nil }

func (p *partition) nextOffset() int64 { return p.job.Taken.NextOffset }

// take decodes what has been fetched.
func (s *session) take(ctx context.Context, fetches kgo.Fetches) {
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				s.takePartition(ctx, topic.Topic, topic.TopicID, &topic.Partitions[i])
			}
		}
	}
	s.intake.Release()
}

func (s *session) takePartition(ctx context.Context, topic string, topicID [16]byte, fetched *kgo.FetchPartition) {
	p := s.partitions[offsets.Partition{Topic: topic, Number: fetched.Partition}]
	switch {
	case s.ending != nil:
	case fetched.Err != nil: // loading the positions finds out whether a log has changed
		s.end(fmt.Errorf("fetch %s: %w", topic, kafka.Classify(fetched.Err)))
	case len(fetched.Records) == 0:
	case topic == s.boundaries.id.Topic:
		s.takeBoundaries(ctx, fetched)
	case p == nil || !p.retryAt.IsZero():
	case !p.stored.InTopic(topicID):
		s.end(errReadAgain)
	default:
		p.endOffset, p.stableOffset = fetched.HighWatermark, fetched.LastStableOffset
		s.decode(ctx, p, fetched.Records)
	}
	go recycle(fetched.Records)
}

// recycle gives records' memory back to the Kafka client, which zeroes it.
func recycle(records []*kgo.Record) {
	for _, record := range records {
		record.Recycle()
	}
}

func (s *session) decode(ctx context.Context, p *partition, records []*kgo.Record) {
	t, before := p.topic, p.nextOffset()
	for len(records) > 0 && p.retryAt.IsZero() && s.ending == nil && ctx.Err() == nil {
		p.job.Input = decoding.Input{
			Now: s.now(), Route: t.route, Columns: t.columns, Stored: p.stored, EndOffset: p.endOffset, Overrides: s.overrides[p.id],
		}
		count, stop, at := s.addRecords(p, records)
		records = records[count:]
		t.metrics.Records.Add(float64(count))
		if stop != nil {
			s.provide(ctx, p, records[0], stop, at)
			if p.nextOffset() > records[0].Offset { // it has been dropped
				records = records[1:]
			}
		}
	}
	if p.nextOffset() > before && (p.problem == nil || p.nextOffset() > p.problem.Offset) && p.retryAt.IsZero() {
		p.problem, p.stoppedIn, p.attempts = nil, nil, 0
	}
}

// provide does what a record needs, or else stops its partition for a while.
func (s *session) provide(ctx context.Context, p *partition, record *kgo.Record, stop decoding.Stop, at *arrival) {
	what, err := "table "+p.topic.route.Table.String(), error(nil)
	shortContext, cancel := context.WithTimeout(ctx, jobs.Timeout)
	defer cancel()
	switch stop := stop.(type) {
	case decoding.NeedsLookup:
		what, err = stop.Lookup.What, stop.Lookup.Run(shortContext)
	case decoding.NeedsNote:
		var remember func()
		if remember, err = stop.Store(shortContext); err == nil {
			remember()
		}
	case decoding.NeedsBinding:
		err = s.bind(ctx, p.topic, stop)
	case decoding.Refused:
		err = s.dropIfAllowed(shortContext, p, record, stop.Fault, at)
	default:
		s.end(errReadAgain)
		return
	}
	s.jobs.Now = time.Now()
	switch fault := change.Lasting(err); {
	case ctx.Err() != nil:
	case errors.Is(err, preflight.ErrOlderRecordsPending):
		s.logFindings(p.topic, change.Findings{{Cause: err.Error()}})
		p.retryAt = s.now().Add(olderRecordsPause)
	case errors.Is(err, errReadAgain):
		s.end(err)
	case fault != nil:
		s.jobs.Succeeded(&s.decoding)
		s.stopAt(p, record, fault, at)
	case !s.jobs.Record(&s.decoding, what, err):
		p.retryAt = s.decoding.At
	}
}

// bind has the target create or alter the table for a shape. Events that wait under an earlier binding are then stale, so their
// write is refused, and they are read again.
func (s *session) bind(ctx context.Context, t *topic, need decoding.NeedsBinding) error {
	if len(t.bindings) == math.MaxUint16 {
		return errReadAgain
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	silence := jobs.Timeout << min(s.decoding.Failures, 4)
	timer := time.AfterFunc(silence, giveUp)
	defer timer.Stop()
	route := t.route
	route.Nulls, route.StillWorking = need.Nulls, func() { timer.Reset(silence) }
	bound, err := s.Services.Checker.BindAt(ctx, route, need.Shape, need.Seen)
	if err != nil {
		return err
	}
	t.columns, err = s.clients.Target.Catalog.Describe(ctx, route.Table)
	if err != nil {
		return err
	}
	s.logFindings(t, bound.Findings)
	t.decoding.SetColumns(t.columns, route.Partitions)
	if bound.InvalidatesOthers {
		t.decoding.ForgetBindings()
	}
	binding := &decoding.Binding{
		Shape: need.Shape, Table: bound.Table, Encoders: bound.Encoders(), Covers: bound.Covers, Nulls: need.Nulls,
		BoundAt: time.Now(), BoundFor: need.Seen,
	}
	t.decoding.AddBinding(binding)
	return nil
}

// enforceBudget spills the largest partitions' events.
func (s *session) enforceBudget() {
	s.heldBytes = 0
	for _, p := range s.partitions {
		s.heldBytes += p.pending.spillableBytes()
	}
	s.holds.isOutOfRoom = false
	// Fetching stops at the budget unless the head of the queue needs more, so a backlog alone does not reach the disk.
	if s.heldBytes <= s.pendingBudget()*3/2 {
		return
	}
	largest := slices.SortedFunc(maps.Values(s.partitions), func(a, b *partition) int {
		return cmp.Compare(b.pending.spillableBytes(), a.pending.spillableBytes())
	})
	for _, p := range largest {
		size := p.pending.spillableBytes()
		if s.heldBytes <= s.pendingBudget() {
			return
		}
		if s.clients.Config.Spill.Threshold < 0 || p.pending.spill() != nil {
			s.holds.isOutOfRoom = true
			return
		}
		s.heldBytes -= size
	}
}

// steer fetches from every partition while there is room. After that it fetches only what the head of the queue may need.
func (s *session) steer() {
	var pause, resume []offsets.Partition
	seeks := map[offsets.Partition]offsets.Position{}
	set := func(id offsets.Partition, isFetching *bool, wanted bool) {
		if wanted && !*isFetching {
			resume = append(resume, id)
		} else if !wanted && *isFetching {
			pause = append(pause, id)
		}
		*isFetching = wanted
	}
	hasRoom := s.pendingBytes < s.pendingBudget()
	for _, p := range s.partitions {
		if p.isBoundaries || p.topic.problem != nil {
			continue
		}
		if !p.retryAt.IsZero() && !p.isFetching && !s.now().Before(p.retryAt) {
			s.retryRecord(p)
			seeks[p.id] = p.job.Taken
		}
		set(p.id, &p.isFetching, p.retryAt.IsZero() && !s.holds.isOutOfRoom && (hasRoom || s.isNeeded(p)))
	}
	if l := &s.boundaries; l.stream != nil {
		set(l.id, &l.isFetching, l.problem == nil && len(s.queue.ended) < maxEnded)
	}
	s.reader.Pause(pause)
	if len(seeks) > 0 {
		s.reader.Seek(seeks)
	}
	s.reader.Resume(resume)
}

// retryRecord forgets what was known of a stopped partition's table and record, since somebody may have fixed that.
func (s *session) retryRecord(p *partition) {
	p.retryAt = time.Time{}
	if p.problem != nil {
		p.topic.decoding.Reset(p.topic.columns, p.topic.route.Partitions)
		if !s.holds.isReleased(p.problem) {
			delete(s.overrides[p.id], p.problem.Offset)
		}
	}
}

// isNeeded reports whether the unit that the queue waits for may have more events in a partition.
func (s *session) isNeeded(p *partition) bool {
	head, last := s.holds.head, p.lastOwner
	if s.writes.task.Running && s.writes.isFull {
		return false // there is more to write without any
	}
	if head == nil || last == nil || last == head || len(p.pending.runs) == 0 || last.isSealed {
		return !s.writes.task.Running && s.writes.problem == nil && !s.writes.task.Retry.Failing()
	}
	isLater := last.number == 0 || last.number > head.number
	return !isLater || p.lastMillis <= head.endMillis
}

var errTwoConnectors = change.Blocking("the topic has events of several connectors, whose transactions are in no order",
	"give each connector topics of its own, or set target.consistency: table")

// dropIfAllowed makes a bad record a dead letter, or skips it, if its transaction has been released or is not split by that.
// Otherwise it returns the fault.
func (s *session) dropIfAllowed(ctx context.Context, p *partition, record *kgo.Record, fault *change.Fault, at *arrival) error {
	if fault == errTwoConnectors && s.Directory.learn(p.id.Topic, string(at.place.Prefix)) {
		return errReadAgain
	}
	isReleased, becomesLetter := s.holds.released[at.releaseID(record)], decoding.ShouldDeadLetter(s.clients.Config, fault)
	splits := at.owner == nil && !at.hasPlace || at.owner != nil && !at.owner.isSingleEvent()
	if fault.Class != change.BadRecord || !(isReleased || (becomesLetter && !splits)) {
		return fault
	}
	after := p.job.Taken.After(record.Offset, record.LeaderEpoch, record.Timestamp.UnixMilli())
	var err error
	if becomesLetter {
		step := p.job.DeadLetterOf(record, after, fault)
		err = s.writeDeadLetter(ctx, p.topic, step)
	} else {
		err = s.noteSkip(ctx, p, record, after)
	}
	if err == nil {
		s.intake.Change.Op = change.Skip
		s.add(p, record, after, nil, at)
	}
	return err
}

func (s *session) writeDeadLetter(ctx context.Context, t *topic, step *writer.AddDeadLetter) error {
	withheld, err := decoding.WithholdIfHidden(ctx, s.Services.Checker, t.route, *step)
	if err == nil {
		err = s.clients.Target.Writer.Write(ctx, writer.Batch{Steps: []writer.Step{withheld}})
	}
	if change.ReasonOf(err) == change.DeadLetterLimit {
		return preflight.DeadLetterLimit(t.name(), step.HourlyLimit)
	}
	if err == nil {
		t.metrics.DeadLetters.Inc()
		decoding.LogDeadLetter(s.Log, step.DeadLetter)
	}
	return err
}
