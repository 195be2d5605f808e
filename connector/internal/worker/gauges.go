package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// retentionEvery is how soon a topic's new retention shows.
const retentionEvery = time.Minute

func (w *worker) snapshot() *monitor.Snapshot {
	snapshot := &monitor.Snapshot{
		At: w.now, BufferedBytes: w.memory.heldBytes, WaitsForKafka: w.waitsForKafka(),
		WaitsForTarget: w.view.target.cause != nil || w.advances.cause != nil,
		Topics:         make([]monitor.Topic, 0, len(w.feeds)),
	}
	for _, topic := range w.view.topics {
		snapshot.WaitsForKafka = snapshot.WaitsForKafka || topic.Err != nil // its lag is then unknown
	}
	for name, f := range w.feeds {
		snapshot.WaitsForTarget = snapshot.WaitsForTarget || f.waitsForTarget()
		topic := monitor.Topic{Name: name, Table: f.route.Table.String(), Retention: f.retention, Partitions: make([]monitor.Partition, len(f.partitions))}
		topic.Suspect = len(notes.Standing(w.view.marks[name])) > 0
		for i, p := range f.partitions {
			snapshot.WaitsForRegistry = snapshot.WaitsForRegistry || (p.fetchingSchema.cause != nil && !p.fetching && p.pending())
			topic.Partitions[i] = p.snapshot()
			if obstacle := p.obstacle(); obstacle != nil {
				topic.Paused, topic.Blocked = topic.Paused || obstacle.Reason == change.Paused, topic.Blocked || obstacle.Reason != change.Paused
			}
		}
		topic.Blocked = topic.Blocked && !topic.Paused // as `tailrace status` has it
		snapshot.Topics = append(snapshot.Topics, topic)
	}
	for name := range w.view.deleted {
		if w.feeds[name] == nil {
			snapshot.Topics = append(snapshot.Topics, monitor.Topic{Name: name, Table: w.Config.TableOf(name).String(), Suspect: true})
		}
	}
	return snapshot
}

func (p *partition) snapshot() monitor.Partition {
	position := p.nextOffset()
	if p.hasPosition {
		position = p.stored.NextOffset
	}
	return monitor.Partition{
		Number: p.id.Number, Stopped: p.obstacle() != nil, CommittedAt: p.storedAt,
		Measured: p.measured(), LagRecords: p.lag(), MarginRecords: max(p.nextOffset()-p.startOffset, 0),
		Expired: p.measured() && position < p.startOffset,
		Dated:   p.waiting.dated, WaitingSince: p.waiting.since,
	}
}

// pending reports whether the partition has records that it would apply if it could.
func (p *partition) pending() bool { return p.lag() > 0 && p.obstacle() == nil }

// waitsForKafka overlooks the group's last error while the worker is a member: on idle topics nothing would clear that.
func (w *worker) waitsForKafka() bool {
	return w.view.kafka.cause != nil || w.view.login.cause != nil || (w.group.cause != nil && len(w.partitions) == 0 && len(w.view.subscribed) > 0)
}

// waitsForTarget overlooks a failure that no record is left to try again.
func (f *feed) waitsForTarget() bool {
	return (f.writing.cause != nil || f.binding.cause != nil) && slices.ContainsFunc(f.partitions, (*partition).pending)
}

// awaited returns what the loop's next poll waits for. Kafka comes first: while there is room for more of its records,
// the target holds nothing up.
func (w *worker) awaited() monitor.Stage {
	stage := monitor.Idle
	if w.waitsForKafka() {
		return monitor.Kafka
	}
	for _, p := range w.partitions {
		switch {
		case p.fetching && p.taken.NextOffset < p.endOffset:
			return monitor.Kafka
		case len(p.backlog) > 0 && (p.fetchingSchema.running || p.fetchingSchema.cause != nil):
			stage = max(stage, monitor.Decode)
		case p.writing != nil || len(p.sealed) > 0 || (!p.fetching && p.pending()):
			stage = monitor.Target
		}
	}
	if w.advances.running || w.advances.cause != nil {
		return monitor.Target
	}
	return stage
}

// learnRetention needs a right that replication does not, so a refusal only costs a metric.
func (w *worker) learnRetention() {
	if !w.retentions.due(w.now) || len(w.feeds) == 0 {
		return
	}
	w.retentions.retryAt = w.now.Add(retentionEvery)
	topics := slices.Collect(maps.Keys(w.feeds))
	w.start(&w.retentions, surveyTimeout, func(ctx context.Context) func() {
		retentions, err := w.Kafka.Retentions(ctx, topics)
		return func() {
			for topic, retention := range retentions {
				if f := w.feeds[topic]; f != nil {
					f.retention = retention
				}
			}
			if errors.Is(err, kerr.TopicAuthorizationFailed) && !w.toldOfRetention {
				w.toldOfRetention = true
				w.Log.Warn("cannot read retention.ms, so no alert can tell that it runs out", "cause", err.Error(), "remedy", "grant DescribeConfigs on the topics")
			}
		}
	})
}
