package upstream

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// lastRecords is how many records are read to find an event: enough to get past a tombstone and a transaction's marker.
const lastRecords = 4

// Ends returns the ranges that hold the last event of each of the topics' partitions.
func Ends(topics map[string]*kafka.Topic) map[offsets.Partition]kafka.Range {
	ranges := map[offsets.Partition]kafka.Range{}
	for name, topic := range topics {
		for number, log := range topic.Logs {
			if topic.Err == nil {
				ranges[offsets.Partition{Topic: name, Number: int32(number)}] = Before(log, topic.StableOffsets[number])
			}
		}
	}
	return ranges
}

// Before returns the range that holds a log's last event before an offset.
func Before(log offsets.Log, offset int64) kafka.Range {
	return kafka.Range{From: max(offset-lastRecords, log.StartOffset), To: offset}
}

// LastEvents returns what the last envelope in each range says of its source. A range without an envelope is left out.
func LastEvents(
	ctx context.Context, c *clients.Clients, ranges map[offsets.Partition]kafka.Range,
) (map[offsets.Partition]change.SourceEvent, error) {
	events, decoders := map[offsets.Partition]change.SourceEvent{}, map[string]*decode.Decoder{}
	var reader intake.Reader
	return events, c.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		if decoders[record.Topic] == nil {
			decoders[record.Topic] = intake.NewDecoder(c, record.Topic, intake.ToCompare)
		}
		stream := decoders[record.Topic].NewStream()
		if err := reader.DecodeWaiting(ctx, stream, record, 0); err != nil && change.Lasting(err) == nil {
			return false, err
		}
		if event, found := stream.SourceEvent(&reader.Change); found {
			events[kafka.PartitionOf(record)] = event
		}
		return true, nil
	})
}
