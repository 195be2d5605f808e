package preflight

import (
	"context"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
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
			topics[name] = &upstream.CheckedTopic{Kafka: t.Kafka, Shape: sample.newest.shape}
		}
	}
	ask := func(server string, question func(context.Context) error) bool { return r.ask(ctx, server, question) }
	findings := upstream.Check(s.clients, topics, ask)
	r.Findings = r.Findings.With(findings...)
	for name, topic := range topics {
		s.Topics[name].Findings = s.Topics[name].Findings.With(topic.Findings...)
	}
}
