package transactions

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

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
	go decoding.Recycle(fetched.Records)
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
	what := "table " + p.topic.route.Table.String()
	var err error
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
		p.retryAt = s.now().Add(jobs.OlderRecordsPause)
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
	ctx, cancel := context.WithTimeout(ctx, jobs.BindTimeout)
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
