package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

func (w *worker) takeFetches(fetches kgo.Fetches) {
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				w.takeFetched(topic.Topic, topic.TopicID, &topic.Partitions[i])
			}
		}
	}
}

func (w *worker) takeFetched(topic string, topicID [16]byte, fetched *kgo.FetchPartition) {
	p := w.partitions[offsets.Partition{Topic: topic, Number: fetched.Partition}]
	switch {
	case fetched.Err != nil && (topic == "" || fetched.Partition < 0):
		w.attempted(&w.group, "the consumer group", kafka.Classify(fetched.Err))
	case p == nil || p.phase != reading:
		// The partition will be sought again before it takes records.
	case fetched.Err != nil:
		w.fetchFailed(p, kafka.Classify(fetched.Err))
	case !p.taken.InTopic(topicID):
		p.recover(w.now)
	case len(fetched.Records) > 0:
		w.attempted(&w.group, "", nil)
		p.endOffset, p.stableOffset = fetched.HighWatermark, fetched.LastStableOffset
		if len(p.backlog) == 0 {
			p.backlog = fetched.Records
		} else {
			p.backlog = append(p.backlog, fetched.Records...)
		}
		w.takeBacklog(p, p.feed.block() != nil)
	}
}

// fetchFailed leaves the diagnosis to the claim, which finds a changed log. The client must not be left to go on by
// itself: it would, once the log had grown back to the position.
func (w *worker) fetchFailed(p *partition, err error) {
	if fault := w.faultOf(p.feed, err); fault != nil {
		w.halt(p, p.taken.NextOffset, fault)
		return
	}
	w.Log.Warn("fetch failed", "topic", p.id.Topic, "partition", p.id.Number, "cause", err.Error())
	w.Metrics.Retry(change.Transient)
	p.recover(w.now.Add(time.Second))
}

func (w *worker) takeBacklogs() {
	for _, f := range w.feeds {
		blocked := f.block() != nil
		for _, p := range f.partitions {
			if len(p.backlog) > 0 {
				w.takeBacklog(p, blocked)
			}
		}
	}
}

// takeBacklog moves a partition's polled records into its open chunk, until one of them has to wait.
func (w *worker) takeBacklog(p *partition, topicBlocked bool) {
	if topicBlocked && p.problem == nil {
		// There is no telling how long the block will last, so keep no memory for it.
		p.recover(w.now)
		return
	}
	polled, count := p.backlog, 0
	for ; len(p.backlog) > 0 && w.takesRecords(p, topicBlocked) && w.take(p, p.backlog[0]); count++ {
		if w.refusal != nil {
			polled[count] = nil // a dead letter keeps the record's bytes
		}
		p.backlog = p.backlog[1:]
	}
	if count > 0 {
		go recycle(polled[:count])
	}
	p.feed.metrics.Records.Add(float64(count))
	if len(p.backlog) == 0 {
		p.backlog = nil // its array points to every record of the fetch
	}
	p.backlogBytes = 0
	for _, record := range p.backlog {
		p.backlogBytes += int64(len(record.Key) + len(record.Value) + kafka.RecordOverheadBytes)
	}
	w.spillIfLarge(p.open)
}

// recycle gives records' buffers back to the Kafka client. The client zeroes them, which would cost the loop 6% of its time.
func recycle(records []*kgo.Record) {
	for _, record := range records {
		if record != nil {
			record.Recycle()
		}
	}
}

// take decodes a record and adds it to the open chunk. It returns false if the record must wait, or stops the partition.
func (w *worker) take(p *partition, record *kgo.Record) bool {
	if record.Offset < p.taken.NextOffset {
		p.recover(w.now) // the client has rewound by itself
		return false
	}
	if len(p.order.waits) > 0 || p.order.wantsView || !w.passesGap(p, record) {
		return false
	}
	after := p.taken.After(record.Offset, record.LeaderEpoch, record.Timestamp.UnixMilli())
	bound, ok := w.encode(p, record, after)
	if !ok || !w.makeRoom(p, bound, record) {
		return false
	}
	if w.refusal != nil {
		p.open.To, p.open.burial = after, w.newBurial(p, record, after, w.refusal)
		delete(p.amendments, record.Offset)
	} else if bound == nil {
		p.open.To = after
	} else if err := p.open.Add(&w.entry, after); err != nil {
		w.spillLost(p, err)
		return false
	} else if len(w.nulled)+len(w.entry.Replaced) > 0 {
		p.open.noteReplaced(record.Offset, append(w.nulled, w.entry.Replaced...))
	}
	p.taken, p.takenMillis = after, record.Timestamp.UnixMilli()
	if len(p.admit.keyChanges) > 0 {
		delete(p.admit.keyChanges, record.Offset)
	}
	// A clash is tried again with the records after it, which may undo it.
	if p.problem != nil && record.Offset >= p.problem.Offset && p.problem.Reason != change.ConstraintConflict {
		p.open.alone = true // a probe: try this record before reading on
	}
	return true
}

// encode leaves the record's change in w.entry and returns its binding, which is nil if the record is about no one row.
func (w *worker) encode(p *partition, record *kgo.Record, after offsets.Position) (bound *binding, ok bool) {
	if w.change.Op, w.refusal = change.Skip, nil; record.Attrs.IsControl() {
		return nil, true
	}
	err := p.stream.DecodeVersioned(record, after.LastVersion, &w.change)
	if w.nulled = w.nulled[:0]; err == nil {
		err = w.amend(p, record.Offset)
	}
	if err != nil {
		return nil, w.refuse(p, record, err)
	}
	if !w.admits(p, record) {
		return nil, false
	}
	switch w.change.Op {
	case change.Skip:
		if w.change.Shape == nil || w.change.Origin.KeyChange != change.OldKeyHalf {
			return nil, true
		}
	case change.Truncate:
		fault := preflight.JudgeTruncate(p.feed.route, p.id, record.Offset)
		return nil, fault == nil || w.refuse(p, record, fault)
	}
	shape := w.change.Shape
	seen := preflight.SeenAt{Partition: p.id.Number, Offset: record.Offset, Millis: record.Timestamp.UnixMilli(), Event: w.change.Event}
	if bound = p.feed.bindings[shape]; bound == nil || !bound.covers(seen) {
		w.bind(p, seen, shape, nil)
		return nil, false
	}
	if !w.inOrder(p, record, after) {
		return nil, false
	}
	ready, err := w.prepareKeyChange(p, record, bound)
	if err != nil {
		return nil, w.refuse(p, record, err)
	}
	if !ready || w.change.Op == change.Skip {
		return nil, ready
	}
	if err = w.entry.Encode(&w.change, bound.slots); err == nil {
		return bound, true
	}
	switch fault, _ := errors.AsType[*change.Fault](err); {
	case fault != nil && fault.Reason == change.NeedsNull && !slices.Contains(bound.nulls, fault.Column):
		w.bind(p, seen, shape, append(slices.Clone(bound.nulls), fault.Column))
	case w.now.Sub(bound.boundAt) > time.Second:
		// The column may have been widened since, so look again before blaming the record.
		w.bind(p, seen, shape, bound.nulls)
	default:
		return nil, w.refuse(p, record, err)
	}
	return nil, false
}

// refuse stops the partition just before a record, unless all that the record lacks is its schema or a note. It returns
// true if the record is to be taken as a dead letter instead.
func (w *worker) refuse(p *partition, record *kgo.Record, err error) bool {
	if unknown, ok := errors.AsType[*decode.UnknownSchema](err); ok {
		w.fetchSchema(p, record.Offset, unknown)
		return false
	}
	if pending, ok := errors.AsType[*decode.Pending](err); ok {
		w.prepare(&p.fetchingSchema, jobTimeout, p, record.Offset, pending.Error(), func(ctx context.Context) (func(), error) {
			return func() {}, pending.Run(ctx)
		})
		return false
	}
	fault, _ := errors.AsType[*change.Fault](intake.AsFault(err))
	if w.buries(fault) {
		w.change.Op, w.refusal = change.Skip, fault
		return true
	}
	if !p.holdsChanges() {
		p.noteWaiting(w.now) // while it still has the record
	}
	w.halt(p, record.Offset, fault)
	return false
}

// makeRoom sees to it that the partition has an open chunk for changes of this binding, if it can have one now.
func (w *worker) makeRoom(p *partition, bound *binding, record *kgo.Record) bool {
	truncates := w.change.Op == change.Truncate
	alone := truncates || w.refusal != nil
	switch open := p.open; {
	case open == nil:
		p.open = &batch{Chunk: chunk.New(p.id, p.taken, w.Spill), openedAt: w.now, firstTimestamp: record.Timestamp, truncates: truncates, alone: alone}
		if truncates {
			p.open.sourceTable = w.change.Origin.SourceTable()
		}
	case open.alone || alone || (bound != nil && open.binding != nil && (open.binding != bound || !open.Admits(&w.entry))):
		return false // the chunk is written first
	}
	if bound != nil {
		p.open.binding = bound
	}
	return true
}
