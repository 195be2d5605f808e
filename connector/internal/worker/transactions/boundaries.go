package transactions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/source/debezium"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	// maxEnded bounds how far the transaction topic is read ahead.
	maxEnded = 20_000
	// lookBack is how long before the oldest event that matters the transaction topic is read, after a switch of modes.
	lookBack = 10 * time.Second
)

// boundaryLog is the connector's transaction topic, which has the BEGIN and the END of each transaction.
type boundaryLog struct {
	id     offsets.Partition
	stream *decode.Stream // nil while the topic does not exist
	// topicID is its id, nextOffset where it is read, lastMillis the timestamp of the last record, and stableOffset its end.
	topicID                  [16]byte
	nextOffset, stableOffset int64
	lastMillis               int64
	isFetching               bool
	// begun are the transactions that have had a BEGIN and no END.
	begun []begin
	// previousEnd is the offset after the last END.
	previousEnd int64
	boundary    change.Boundary
	problem     *observer.Problem
}

type begin struct {
	id     string
	offset int64
	// isRepeated says that the BEGIN has come twice.
	isRepeated bool
}

func (s *session) boundaryTopic() string { return debezium.TransactionTopic(s.Prefix) }

// resumeOffset is where reading must start again once every transaction that has ended is applied.
func (l *boundaryLog) resumeOffset() int64 {
	if len(l.begun) > 0 {
		return l.begun[0].offset
	}
	return l.nextOffset
}

// boundariesContinue reports whether the transaction topic still has the stored offset.
func (s *session) boundariesContinue(found *kafka.Topic) bool {
	if s.applied.TopicID == uuid.Nil {
		return found == nil || found.Err != nil || found.Logs[0].StartOffset == 0
	}
	return found != nil && (found.Err != nil ||
		found.Logs[0].Check(offsets.Position{TopicID: s.applied.TopicID, NextOffset: s.applied.NextOffset}) == offsets.Intact)
}

// beginBoundaries finds where to read the transaction topic from, given the timestamp of each partition's next record.
func (s *session) beginBoundaries(ctx context.Context, found *kafka.Topic, firsts []time.Time) error {
	s.applied = notes.AppliedTransactions{Writes: s.applied.Writes}
	var lastApplied int64
	hasMoved := false
	for _, p := range s.partitions {
		if !p.isBoundaries {
			lastApplied, hasMoved = max(lastApplied, p.stored.Millis()), hasMoved || p.stored.NextOffset > 0
		}
	}
	if found == nil || found.Err != nil {
		return nil
	}
	log, id := found.Logs[0], offsets.Partition{Topic: s.boundaryTopic()}
	s.applied.NextOffset = log.StartOffset
	if hasMoved {
		// Some events of the transactions so far may have been applied, so they cannot be counted.
		s.applied.UncountedBefore = log.EndOffset + 1
		if lastApplied > 0 {
			firsts = append(firsts, time.UnixMilli(lastApplied))
		}
	}
	if hasMoved && len(firsts) > 0 {
		at, err := s.clients.Kafka.OffsetsAt(ctx, id.Topic, slices.MinFunc(firsts, time.Time.Compare).Add(-lookBack))
		if err != nil {
			return err
		}
		s.applied.NextOffset = max(at[0], log.StartOffset)
	}
	if log.StartOffset > 0 && s.applied.NextOffset == log.StartOffset {
		oldest, err := s.clients.Kafka.FirstTimestamps(ctx, map[offsets.Partition]kafka.Range{id: {From: log.StartOffset, To: log.EndOffset}})
		if err != nil {
			return err
		}
		s.applied.LostBefore = time.Now().UnixMilli()
		if first, exists := oldest[id]; exists {
			s.applied.LostBefore = first.UnixMilli() + 1
		}
		s.applied.UncountedBefore = log.EndOffset + 1
	}
	return nil
}

func (s *session) openBoundaries(found *kafka.Topic) {
	l := &s.boundaries
	l.id, l.nextOffset, l.previousEnd = offsets.Partition{Topic: s.boundaryTopic()}, s.applied.NextOffset, s.applied.NextOffset
	s.noticeBoundaries(found)
}

// noticeBoundaries starts to read the transaction topic once it exists, which is from the connector's first transaction on.
func (s *session) noticeBoundaries(found *kafka.Topic) {
	l := &s.boundaries
	isOpen, wasBlocked := l.stream != nil, l.problem != nil
	var fault *change.Fault
	switch {
	case found == nil && !isOpen, s.Prefix == "":
		return
	case found == nil || (isOpen && found.Err == nil && found.Logs[0].TopicID != l.topicID):
		s.end(errReadAgain)
		return
	case found.Err != nil:
		fault = change.Lasting(found.Err)
	case len(found.Logs) > 1:
		fault = change.Blocking(fmt.Sprintf("the transaction topic has %d partitions, so its transactions are in no order", len(found.Logs)),
			"create it again with one partition; `tailrace check` prints the connector's settings for that")
	case wasBlocked:
		s.end(errReadAgain)
	case !isOpen:
		l.stream, l.topicID = intake.NewWorkerDecoder(s.clients, l.id.Topic, nil).NewStream(), found.Logs[0].TopicID
		l.stableOffset, l.isFetching = found.StableOffsets[0], true
		s.reader.Assign(map[offsets.Partition]offsets.Position{l.id: {NextOffset: l.nextOffset, LeaderEpoch: offsets.NoEpoch}})
	default:
		l.stableOffset = max(l.stableOffset, found.StableOffsets[0])
	}
	if fault != nil {
		l.problem = observer.TopicProblem(fault, l.id.Topic, "")
		s.logProblem(l.problem)
	}
}

func (s *session) takeBoundaries(ctx context.Context, fetched *kgo.FetchPartition) {
	l := &s.boundaries
	l.stableOffset = fetched.LastStableOffset
	for _, record := range fetched.Records {
		if l.problem != nil || s.ending != nil {
			return
		}
		err := s.intake.DecodeWaiting(ctx, l.stream, record, 0)
		isData := !record.Attrs.IsControl() && record.Value != nil
		switch {
		case err != nil && change.Lasting(err) == nil:
			s.end(err)
			return
		case isData && (err != nil || !l.stream.Boundary(&l.boundary)):
			l.problem = &observer.Problem{Partition: l.id, Offset: record.Offset, Fault: *change.Blocking(
				"the record is neither a BEGIN nor an END", "have only Debezium's transaction metadata go to this topic")}
			if fault := change.Lasting(err); fault != nil {
				l.problem.Fault = *change.Blocking(fault.Error(), fault.Remedy)
			}
			s.logProblem(l.problem)
			return
		case isData && l.boundary.IsEnd:
			s.takeEnd(record)
		case isData:
			l.takeBegin(record)
		}
		l.nextOffset, l.lastMillis = record.Offset+1, record.Timestamp.UnixMilli()
	}
}

// findBegin returns the index of the BEGIN that has the last boundary's id, or -1.
func (l *boundaryLog) findBegin() int {
	return slices.IndexFunc(l.begun, func(b begin) bool { return b.id == l.boundary.ID })
}

func (l *boundaryLog) takeBegin(record *kgo.Record) {
	if at := l.findBegin(); at >= 0 {
		l.begun[at].isRepeated = true
	} else {
		l.begun = append(l.begun, begin{id: l.boundary.ID, offset: record.Offset})
	}
}

// takeEnd ignores an END that has been sent again. After a restart one can have a later position than it had, but only the END
// of a transaction that goes on has a BEGIN too.
func (s *session) takeEnd(record *kgo.Record) {
	l, end := &s.boundaries, &s.boundaries.boundary
	at := l.findBegin()
	wasBegun, wasBegunTwice := at >= 0, at >= 0 && l.begun[at].isRepeated
	if wasBegun {
		l.begun = slices.Delete(l.begun, at, at+1)
	}
	u := s.queue.byID[end.ID]
	applied, hasApplied := s.applied.Domains[end.Position.Domain]
	switch {
	case u != nil && u.hasEnd && wasBegun && end.Position.Commit > u.commit.Commit && u.isSealed:
		delete(s.queue.byID, u.id)
	case u != nil && u.hasEnd && (u.isSealed || end.Position.Commit < u.commit.Commit):
		return
	case u != nil && u.hasEnd: // the events that were sent again may have other numbers
		u.isRenumbered, u.endMillis = true, record.Timestamp.UnixMilli()
	case hasApplied && applied.HasEnd(end) && (!wasBegun || end.Position.Commit <= applied.Commit):
		return
	}
	if u = s.queue.transaction(end.ID); u.number == 0 {
		for _, unended := range l.begun {
			s.enqueue(s.queue.transaction(unended.id), record, unended.offset+1)
		}
		l.begun = l.begun[:0]
		s.enqueue(u, record, record.Offset+1)
	}
	u.hasEnd, u.commit, u.sourceMillis = true, end.Position, max(u.sourceMillis, end.Millis)
	u.isRenumbered = u.isRenumbered || wasBegunTwice
	u.expect(end.Counts, s.expects)
}

// enqueue gives a transaction its place, unless it has one. The record is its END, or the first END after its BEGIN.
func (s *session) enqueue(u *unit, record *kgo.Record, nextOffset int64) {
	if u.number != 0 {
		return
	}
	l := &s.boundaries
	s.queue.numbered++
	u.number, u.endMillis, u.nextOffset = s.queue.numbered, record.Timestamp.UnixMilli(), nextOffset
	u.isUncounted, l.previousEnd = l.previousEnd < s.applied.UncountedBefore, nextOffset
	s.queue.ended = append(s.queue.ended, u)
}
