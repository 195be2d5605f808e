package heal

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// workersNotice is a little longer than workers take to see that a mark has been cleared.
const workersNotice = 4 * time.Second

// recheck raises again the marks of which there is evidence in the records since a repair began. Such a record may have spoilt
// a row that the repair had passed, and a worker says nothing of it while it believes that the mark stands.
func (j *job) recheck(ctx context.Context) error {
	if err := retry.Sleep(ctx, workersNotice); err != nil {
		return err
	}
	c := j.Operator.Clients
	inspectContext, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	inspection, err := j.Operator.Checker.Inspect(inspectContext, j.topic)
	if err != nil {
		return err
	}
	topic := inspection.Topics[j.topic]
	if topic.Outage() != nil || topic.Kafka == nil || topic.Kafka.Err != nil {
		return errNoPartitions
	}
	ranges, from := map[offsets.Partition]kafka.Range{}, make([]int64, len(topic.Kafka.Logs))
	copy(from, j.note.RecheckFrom)
	for number, log := range topic.Kafka.Logs {
		id := offsets.Partition{Topic: j.topic, Number: int32(number)}
		ranges[id] = kafka.Range{From: max(from[number], log.StartOffset), To: topic.Kafka.StableOffsets[number]}
	}
	decoder := intake.NewDecoder(c, j.topic, intake.ToPrune)
	decoder.SetTarget(topic.Columns, topic.Route.Partitions)
	stream, raised := decoder.NewStream(), map[*change.Suspicion]bool{}
	var reader intake.Reader
	err = c.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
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
		return true, j.Operator.Checker.MarkSuspect(ctx, j.topic, record.Timestamp, *suspicion)
	})
	if err != nil {
		return err
	}
	j.note.RecheckFrom = nil
	return j.store(ctx)
}
