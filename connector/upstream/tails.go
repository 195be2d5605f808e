package upstream

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// tails reads the last records of partitions, and remembers where each ended.
type tails struct {
	kafka *kafka.Cluster
	ends  map[offsets.Partition]int64
}

func newTails(cluster *kafka.Cluster) *tails {
	return &tails{kafka: cluster, ends: map[offsets.Partition]int64{}}
}

// grown returns the last records of the partitions whose end has moved since they were last read.
func (t *tails) grown(topics map[string]*kafka.Topic) map[offsets.Partition]kafka.Range {
	ranges := Ends(topics)
	maps.DeleteFunc(ranges, func(id offsets.Partition, r kafka.Range) bool { return r.To == t.ends[id] })
	return ranges
}

// scan passes over the partitions that the login may not read, and those that end in a large batch.
func (t *tails) scan(ctx context.Context, ranges map[offsets.Partition]kafka.Range, visit func(*kgo.Record) error) error {
	return retry.Bisect(slices.SortedFunc(maps.Keys(ranges), offsets.Partition.Compare), func(ids []offsets.Partition) (bool, error) {
		some := map[offsets.Partition]kafka.Range{}
		for _, id := range ids {
			some[id] = ranges[id]
		}
		err := t.kafka.Peek(ctx, some, func(record *kgo.Record) (bool, error) {
			if record.Attrs.IsControl() {
				return true, nil
			}
			return true, visit(record)
		})
		isRefused := change.Lasting(err) != nil
		if err != nil && !isRefused {
			return false, err
		}
		if isRefused && len(ids) > 1 {
			return true, nil
		}
		for id, r := range some {
			t.ends[id] = r.To
		}
		return false, nil
	})
}
