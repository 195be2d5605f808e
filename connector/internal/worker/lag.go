package worker

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// Lag is measured from what passes through the worker anyway. Only about a partition that stands still is Kafka asked.
// Nothing in this file decides what is read or written.

// stillAfter is how long a partition must have stood for that. It spares an ordinary claim the questions.
const stillAfter = 2 * time.Second

// lagState is what a partition knows of its oldest record that is not applied.
type lagState struct {
	// standIn, if not nil, is counted from in place of a stored position that is unknown or is no longer in the log.
	standIn *int64
	// offset is what lag is counted from, and has been since movedAt.
	offset  int64
	movedAt time.Time
	// since is the timestamp of the record at offset if exact is set, and otherwise the nearest that is known.
	since time.Time
	exact bool
	// dated says that since can be shown. Of a backlog that was there before the worker, nothing is known at first.
	dated bool
}

func (p *partition) measured() bool { return p.hasPosition || p.waiting.standIn != nil }

func (p *partition) nextOffset() int64 {
	if p.waiting.standIn != nil {
		return *p.waiting.standIn
	}
	return p.stored.NextOffset
}

func (p *partition) lag() int64 { return max(p.endOffset-p.nextOffset(), 0) }

// lagSeconds is the age of the oldest record that waits.
func (p *partition) lagSeconds() float64 {
	if p.lag() == 0 {
		return 0
	}
	return report.SecondsSince(p.waiting.since)
}

// sawLog takes a claim's view of the log, which may be another log than before.
func (p *partition) sawLog(topic *preflight.Topic) {
	if topic == nil {
		return
	}
	log, known := logOf(topic.Kafka, p.id)
	if !known {
		return
	}
	p.startOffset, p.endOffset, p.waiting.standIn = log.StartOffset, log.EndOffset, nil
	if broken, isBroken := topic.Breaks[p.id.Number]; isBroken {
		p.waiting.standIn = &broken.NearestOffset
	}
}

func logOf(topic *kafka.Topic, id offsets.Partition) (log offsets.Log, known bool) {
	if topic == nil || topic.Err != nil || int(id.Number) >= len(topic.Logs) {
		return log, false
	}
	return topic.Logs[id.Number], true
}

// noteWaiting keeps the lag's state. It runs once a turn, and not for each record.
func (p *partition) noteWaiting(now time.Time) {
	state := &p.waiting
	if next := p.nextOffset(); next != state.offset || state.movedAt.IsZero() {
		state.offset, state.movedAt, state.exact = next, now, false
	}
	switch held := p.oldestHeld(); {
	case !p.measured():
	case p.lag() == 0:
		state.since, state.exact, state.dated = time.Time{}, false, true
	case state.exact:
	case !held.IsZero():
		state.date(held, now)
	case state.since.IsZero():
		state.since = now // the record has only just been heard of
	}
}

// date takes the timestamp of the oldest record. One that has none has waited since it was heard of.
func (s *lagState) date(timestamp, now time.Time) {
	if s.exact, s.dated = true, true; timestamp.UnixMilli() > 0 {
		s.since = timestamp
	} else if s.since.IsZero() {
		s.since = now
	}
}

// oldestHeld returns the timestamp of the first record that is read and not written, or zero if that is unknown.
func (p *partition) oldestHeld() time.Time {
	switch {
	case p.writing != nil:
		return p.writing.firstTimestamp
	case len(p.sealed) > 0:
		return p.sealed[0].firstTimestamp
	case p.open != nil:
		return p.open.firstTimestamp
	case len(p.backlog) > 0:
		return p.backlog[0].Timestamp
	}
	return time.Time{}
}

func (p *partition) standsStill(now time.Time) bool {
	return !p.waiting.movedAt.IsZero() && now.Sub(p.waiting.movedAt) >= stillAfter
}

// presumePositions lets Kafka's offsets stand in while the target cannot be read, or a block forbids a first start.
func (w *worker) presumePositions() {
	if !w.presumptions.due(w.now) {
		return
	}
	w.presumptions.retryAt = w.now.Add(time.Second)
	topics := map[string]*kafka.Topic{}
	for id, p := range w.partitions {
		if topic := w.view.topics[id.Topic]; topic != nil && !p.hasPosition && p.standsStill(w.now) {
			topics[id.Topic] = topic
		}
	}
	if len(topics) == 0 {
		return
	}
	w.start(&w.presumptions, surveyTimeout, func(ctx context.Context) func() {
		presumed, _ := w.EstimateOffsets(ctx, topics) // trouble with Kafka is told of elsewhere
		return func() {
			w.presumptions.retryAt = w.now.Add(surveyEvery)
			for id, offset := range presumed {
				log, known := logOf(w.view.topics[id.Topic], id)
				if p := w.partitions[id]; known && p != nil && !p.hasPosition {
					p.startOffset, p.endOffset, p.waiting.standIn = log.StartOffset, log.EndOffset, &offset
				}
			}
		}
	})
}

// dateWaiting reads the oldest record of partitions that will not fetch it, once for each place at which they stop.
func (w *worker) dateWaiting() {
	if !w.datings.due(w.now) {
		return
	}
	w.datings.retryAt = w.now.Add(time.Second)
	ranges, asked := map[offsets.Partition]kafka.Range{}, map[*partition]int64{}
	for id, p := range w.partitions {
		log, known := logOf(w.view.topics[id.Topic], id)
		if !known || !p.measured() || p.lag() == 0 || p.waiting.exact || !p.standsStill(w.now) {
			continue
		}
		readable := kafka.Range{From: max(p.waiting.offset, log.StartOffset), To: w.view.topics[id.Topic].StableOffsets[id.Number]}
		if readable.From >= readable.To {
			p.waiting.dated = true // as behind an open transaction, there is nothing better than when it was heard of
		} else if !p.fetching || p.unsaved() {
			ranges[id], asked[p] = readable, p.waiting.offset
		}
	}
	if len(ranges) == 0 {
		return
	}
	w.start(&w.datings, jobTimeout, func(ctx context.Context) func() {
		timestamps, err := w.Kafka.FirstTimestamps(ctx, ranges)
		return func() {
			w.datings.retryAt = w.now.Add(surveyEvery)
			for p, offset := range asked {
				if timestamp, found := timestamps[p.id]; (found || err == nil) && p.waiting.offset == offset {
					p.waiting.date(timestamp, w.now)
				}
			}
		}
	})
}
