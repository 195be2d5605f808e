package verify

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// workersNotice is a little longer than workers take to see that a mark has been cleared.
const workersNotice = 4 * time.Second

// Recheck raises again the suspect marks of which there is evidence in the records since a repair began, at some offsets by
// partition. Such a record may have spoilt a row that the repair had passed, and a worker says nothing of it while it believes
// that the mark stands.
func Recheck(ctx context.Context, o admin.Operator, name string, since []int64) error {
	if err := retry.Sleep(ctx, workersNotice); err != nil {
		return err
	}
	c := o.Clients
	topic, err := inspectTopic(ctx, o, name)
	if err != nil {
		return err
	}
	if topic.Kafka == nil || topic.Kafka.Err != nil {
		return topic.Err()
	}
	ranges, from := map[offsets.Partition]kafka.Range{}, make([]int64, len(topic.Kafka.Logs))
	copy(from, since)
	for number, log := range topic.Kafka.Logs {
		id := offsets.Partition{Topic: name, Number: int32(number)}
		ranges[id] = kafka.Range{From: max(from[number], log.StartOffset), To: topic.Kafka.StableOffsets[number]}
	}
	decoder := intake.NewDecoder(c, name, intake.ToPrune)
	decoder.SetTarget(topic.Columns, topic.Route.Partitions)
	stream, raised := decoder.NewStream(), map[*change.Suspicion]bool{}
	var reader intake.Reader
	return c.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		if err := reader.DecodeWaiting(ctx, stream, record, 0); err != nil {
			if change.Lasting(err) != nil {
				return true, nil // a record that cannot be read has not been written
			}
			return false, err
		}
		suspicion := reader.Change.Suspicion
		if suspicion == nil || raised[suspicion] {
			return true, nil
		}
		raised[suspicion] = true
		return true, o.Checker.MarkSuspect(ctx, name, record.Timestamp, *suspicion)
	})
}
