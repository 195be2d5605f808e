package observer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

func (o *Observer) gauges(s *Snapshot) *monitor.Gauges {
	settings := o.options.Clients.Config
	gauges := &monitor.Gauges{
		At: s.At, BufferedBytes: s.MemoryBytes, Topics: make([]monitor.Topic, 0, len(s.Topics)),
		WaitsForKafka: s.WaitsForKafka, WaitsForTarget: s.WaitsForTarget, WaitsForRegistry: s.WaitsForRegistry,
	}
	for _, topic := range s.Group.Topics {
		gauges.WaitsForKafka = gauges.WaitsForKafka || topic.Err != nil // its lag is then unknown
	}
	for _, topic := range s.Topics {
		shown := monitor.Topic{
			Name: topic.Name, Table: topic.Table, Retention: o.retention.byTopic[topic.Name], Source: o.freshness.byTopic[topic.Name],
			Suspect: len(notes.Standing(s.Group.Marks[topic.Name])) > 0,
		}
		for _, p := range topic.Partitions {
			shown.Partitions = append(shown.Partitions, partitionGauges(&p, o.lag.partitions[p.ID]))
			if p.Problem != nil {
				shown.Paused, shown.Blocked = shown.Paused || p.Problem.IsPause(), true
			}
		}
		shown.Blocked = shown.Blocked && !shown.Paused // as in `tailrace status`
		gauges.Topics = append(gauges.Topics, shown)
	}
	for name := range s.Group.Deleted {
		if !slices.ContainsFunc(s.Topics, func(topic Topic) bool { return topic.Name == name }) {
			gauges.Topics = append(gauges.Topics, monitor.Topic{Name: name, Table: settings.TableOf(name).String(), Suspect: true})
		}
	}
	return gauges
}

func partitionGauges(p *Partition, lag *partitionLag) monitor.Partition {
	position := lag.offset
	if p.HasPosition {
		position = p.NextOffset
	}
	return monitor.Partition{
		Number: p.ID.Number, Stopped: p.Problem != nil, CommittedAt: p.StoredAt,
		Measured: lag.measured, LagRecords: lag.records, MarginRecords: max(lag.offset-p.StartOffset, 0),
		Expired:         lag.measured && position < p.StartOffset,
		HasWaitingSince: lag.hasSince, WaitingSince: lag.since,
	}
}

// retentionEvery is how soon a topic's new retention shows.
const retentionEvery = time.Minute

// retentionTracker reads retention.ms. That needs a right which replication does not, so a refusal costs only a metric.
type retentionTracker struct {
	jobs  *jobs.Runner
	kafka *kafka.Cluster
	log   *slog.Logger

	task jobs.Task
	// byTopic has each topic that has been asked about. Its retention is 0 if that is unknown or has no end.
	byTopic map[string]time.Duration
	warned  bool
}

func (t *retentionTracker) refresh(s *Snapshot) {
	hasNewTopic := slices.ContainsFunc(s.Topics, func(topic Topic) bool {
		_, asked := t.byTopic[topic.Name]
		return !asked
	})
	if t.task.Running || len(s.Topics) == 0 || (!hasNewTopic && !t.task.Due(t.jobs.Now)) {
		return
	}
	t.task.Retry.At = t.jobs.Now.Add(retentionEvery)
	var names []string
	current := map[string]time.Duration{}
	for _, topic := range s.Topics {
		names, current[topic.Name] = append(names, topic.Name), t.byTopic[topic.Name]
	}
	t.byTopic = current
	t.jobs.Start(&t.task, askTimeout, func(ctx context.Context) func() {
		retentions, err := t.kafka.Retentions(ctx, names)
		return func() {
			for topic, retention := range retentions {
				t.byTopic[topic] = retention
			}
			if errors.Is(err, kerr.TopicAuthorizationFailed) && !t.warned {
				t.warned = true
				t.log.Warn("cannot read retention.ms, so no alert can tell that it runs out",
					"cause", err.Error(), "remedy", "grant DescribeConfigs on the topics")
			}
		}
	})
}
