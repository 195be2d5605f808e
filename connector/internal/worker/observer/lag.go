package observer

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	// stalledAfter is how long a position must stand still before Kafka is asked about it. An ordinary start is quicker.
	stalledAfter = 2 * time.Second
	askEvery     = 3 * time.Second
	askTimeout   = 10 * time.Second
)

// lagTracker measures lag from the records that pass through the worker anyway. It asks Kafka only about a stalled partition.
type lagTracker struct {
	jobs    *jobs.Runner
	kafka   *kafka.Cluster
	checker *preflight.Checker

	partitions            map[offsets.Partition]*partitionLag
	estimates, timestamps jobs.Task
}

type partitionLag struct {
	// estimatedOffset, if not nil, is where the partition would start. It counts while there is no stored position.
	estimatedOffset *int64
	// measured says that offset and records are known. Lag is counted from offset, which last changed at movedAt.
	measured        bool
	offset, records int64
	movedAt         time.Time
	// since is the timestamp of the record at offset if exact is set, and otherwise the nearest that is known.
	since time.Time
	exact bool
	// hasSince says that since may be shown. At first nothing is known of a backlog that is older than the worker.
	hasSince bool
}

// update also forgets the partitions that the worker no longer has.
func (t *lagTracker) update(s *Snapshot) {
	current := make(map[offsets.Partition]*partitionLag, len(t.partitions))
	for p := range s.partitions() {
		lag := t.partitions[p.ID]
		if lag == nil {
			lag = &partitionLag{movedAt: s.At}
		}
		lag.update(p, s.At)
		current[p.ID] = lag
	}
	t.partitions = current
}

func (l *partitionLag) update(p *Partition, now time.Time) {
	offset := p.NextOffset
	if p.NearestOffset != nil {
		offset = *p.NearestOffset
	} else if !p.HasPosition && l.estimatedOffset != nil {
		offset = *l.estimatedOffset
	}
	if offset != l.offset {
		l.offset, l.movedAt, l.exact = offset, now, false
	}
	l.measured, l.records = p.HasPosition || l.estimatedOffset != nil, max(p.EndOffset-offset, 0)
	switch {
	case !l.measured:
	case l.records == 0:
		l.since, l.exact, l.hasSince = time.Time{}, false, true
	case l.exact:
	case !p.OldestTimestamp.IsZero():
		l.setOldest(p.OldestTimestamp, now)
	case l.since.IsZero():
		l.since = now // the worker has only just learnt of the record
	}
}

// setOldest takes the timestamp of the oldest waiting record. One without a timestamp has waited since the worker learnt of it.
func (l *partitionLag) setOldest(timestamp, now time.Time) {
	l.exact, l.hasSince = true, true
	if timestamp.UnixMilli() > 0 {
		l.since = timestamp
	} else if l.since.IsZero() {
		l.since = now
	}
}

// seconds is the age of the oldest waiting record.
func (l *partitionLag) seconds() float64 {
	if l.records == 0 {
		return 0
	}
	return report.SecondsSince(l.since)
}

func (l *partitionLag) isStalled(now time.Time) bool { return now.Sub(l.movedAt) >= stalledAfter }

func (t *lagTracker) total(s *Snapshot) (records int64) {
	for p := range s.partitions() {
		if lag := t.partitions[p.ID]; lag.measured {
			records += lag.records
		}
	}
	return records
}

// estimateOffsets uses Kafka's offsets in place of positions, while the target is down or a block prevents a first start.
func (t *lagTracker) estimateOffsets(s *Snapshot) {
	if !t.estimates.Due(t.jobs.Now) {
		return
	}
	t.estimates.Retry.At = t.jobs.Now.Add(time.Second)
	topics := map[string]*kafka.Topic{}
	for p := range s.partitions() {
		if topic := s.Group.Topics[p.ID.Topic]; topic != nil && !p.HasPosition && t.partitions[p.ID].isStalled(s.At) {
			topics[p.ID.Topic] = topic
		}
	}
	if len(topics) == 0 {
		return
	}
	t.jobs.Start(&t.estimates, askTimeout, func(ctx context.Context) func() {
		estimates, _ := t.checker.EstimateOffsets(ctx, topics) // the coordinator reports trouble with Kafka
		return func() {
			t.estimates.Retry.At = t.jobs.Now.Add(askEvery)
			for id, offset := range estimates {
				if lag := t.partitions[id]; lag != nil {
					lag.estimatedOffset = &offset
				}
			}
		}
	})
}

// fetchOldestTimestamps reads the next record of each stalled partition that will not fetch it, once for each offset.
func (t *lagTracker) fetchOldestTimestamps(s *Snapshot) {
	if !t.timestamps.Due(t.jobs.Now) {
		return
	}
	t.timestamps.Retry.At = t.jobs.Now.Add(time.Second)
	ranges, asked := map[offsets.Partition]kafka.Range{}, map[offsets.Partition]int64{}
	for p := range s.partitions() {
		lag := t.partitions[p.ID]
		log, known := s.Group.Log(p.ID)
		if !known || !lag.measured || lag.records == 0 || lag.exact || !lag.isStalled(s.At) {
			continue
		}
		readable := kafka.Range{From: max(lag.offset, log.StartOffset), To: s.Group.Topics[p.ID.Topic].StableOffsets[p.ID.Number]}
		if readable.From >= readable.To {
			lag.hasSince = true // behind an open transaction, say, nothing better can be known
		} else if !p.Fetching || p.Unsaved {
			ranges[p.ID], asked[p.ID] = readable, lag.offset
		}
	}
	if len(ranges) == 0 {
		return
	}
	t.jobs.Start(&t.timestamps, jobs.Timeout, func(ctx context.Context) func() {
		timestamps, err := t.kafka.FirstTimestamps(ctx, ranges)
		return func() {
			t.timestamps.Retry.At = t.jobs.Now.Add(askEvery)
			for id, offset := range asked {
				timestamp, found := timestamps[id]
				if lag := t.partitions[id]; lag != nil && lag.offset == offset && (found || err == nil) {
					lag.setOldest(timestamp, t.jobs.Now)
				}
			}
		}
	})
}
