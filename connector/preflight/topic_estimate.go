package preflight

import (
	"context"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// EstimateOffsets estimates the positions from Kafka alone: the group's committed offsets, or else where a first start would
// begin. Use the result to measure lag, and never to read from.
func (p *Checker) EstimateOffsets(ctx context.Context, topics map[string]*kafka.Topic) (map[offsets.Partition]int64, error) {
	committed, err := p.Clients.Kafka.Committed(ctx, p.Clients.Config.Kafka.Group)
	var inherited map[offsets.Partition]int64
	if group := p.predecessor(); err == nil && group != "" {
		inherited, err = p.Clients.Kafka.Committed(ctx, group)
	}
	if err != nil {
		return nil, err
	}
	estimated := map[offsets.Partition]int64{}
	for name, topic := range topics {
		if topic.Err != nil {
			continue
		}
		for id, log := range (&Topic{Name: name, Kafka: topic}).logs() {
			if offset, ok := committed[id]; ok {
				estimated[id] = offset
			} else if offset, ok := inherited[id]; ok {
				estimated[id] = offset
			} else if len(committed) == 0 && p.Clients.Config.Kafka.StartFrom == startLatest {
				estimated[id] = log.EndOffset
			} else {
				estimated[id] = log.StartOffset
			}
		}
	}
	return estimated, nil
}
