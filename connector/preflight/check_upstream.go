package preflight

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// checkUpstream adds the findings about the source and its connector. Only `check` looks there, so they never stop a worker.
// Samples are nil if the topics could not be read.
func (s *Inspection) checkUpstream(ctx context.Context, r *Report, samples map[string]*sample) {
	var topics map[string]*upstream.CheckedTopic
	if samples != nil {
		topics = map[string]*upstream.CheckedTopic{}
	}
	all := slices.Collect(maps.Keys(s.all))
	for name, sample := range samples {
		if t := s.Topics[name]; t.Kafka != nil && !sample.isSideTopic(name, all) {
			topics[name] = &upstream.CheckedTopic{Kafka: t.Kafka, Shape: sample.newest.shape, Sender: sample.sender}
		}
	}
	ask := func(server string, question func(context.Context) error) bool { return r.ask(ctx, server, question) }
	findings := upstream.Check(s.clients, topics, ask)
	r.Findings = r.Findings.With(findings...)
	for name, topic := range topics {
		s.Topics[name].Findings = s.Topics[name].Findings.With(topic.Findings...)
	}
}

// readSender keeps what the record that was just decoded says of its connector.
func (s *sample) readSender(record *kgo.Record, c *change.Change) {
	stream := s.streams[record.Partition]
	var place change.EventPlace
	event, hasEnvelope := stream.SourceEvent(c)
	if !hasEnvelope || !stream.Place(&place) {
		return
	}
	// A snapshot's rows never name a transaction, nor do the truncates in a binlog.
	isChange, sentMillis := !event.IsSnapshot && c.Event != change.Truncated, record.Timestamp.UnixMilli()
	switch {
	case isChange && sentMillis >= s.sender.ChangedMillis:
		s.sender = upstream.Sender{
			Connector: event.Connector, Prefix: event.Prefix, ChangedMillis: sentMillis, NamesTransaction: len(place.ID) > 0,
		}
	case s.sender.ChangedMillis == 0:
		s.sender = upstream.Sender{Connector: event.Connector, Prefix: event.Prefix}
	}
}
