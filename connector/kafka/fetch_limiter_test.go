package kafka

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/offsets"
)

func TestFetchesStaySmallWhenCompressionJumps(t *testing.T) {
	const (
		topic                   = "jump"
		partitions              = 4
		budgetBytes, valueBytes = 2 << 20, 32 << 10
		noisy, perPartition     = 40, 300
		batchBytes              = 256 << 10
	)
	for _, brokers := range []int{1, 3} {
		t.Run(fmt.Sprint(brokers, " brokers"), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			cluster, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.SeedTopics(partitions, topic))
			must(t, err)
			defer cluster.Close()
			producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
				kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(batchBytes))
			must(t, err)
			defer producer.Close()
			var records []*kgo.Record
			ranges, blank := map[offsets.Partition]Range{}, make([]byte, valueBytes)
			for partition := range int32(partitions) {
				ranges[offsets.Partition{Topic: topic, Number: partition}] = Range{0, perPartition}
				for i := range perPartition {
					value := blank
					if i < noisy {
						value = bytes.Clone(blank)
						_, _ = rand.Read(value) // it cannot fail
					}
					records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: value})
				}
			}
			must(t, producer.ProduceSync(ctx, records...).FirstErr())

			sizer := newFetchSizer(budgetBytes)
			ours, err := NewCluster(config.Kafka{Brokers: cluster.ListenAddrs()}, 0)
			must(t, err)
			defer ours.Close()
			options := ours.readOptions(sizer)
			client, err := kgo.NewClient(append(options, kgo.ConsumePartitions(beginnings(ranges)))...)
			must(t, err)
			defer client.Close()
			var nextOffsets [partitions]int64
			for left := len(records); left > 0; {
				fetches := client.PollFetches(ctx)
				must(t, fetches.Err())
				sizer.adjust(client)
				for _, fetch := range fetches {
					if got := (kgo.Fetches{fetch}).NumRecords() * valueBytes; got > 2*budgetBytes {
						t.Fatalf("a fetch holds %d bytes, with a budget of %d", got, budgetBytes)
					}
				}
				for record := range fetches.RecordsAll() {
					if want := nextOffsets[record.Partition]; record.Offset != want {
						t.Fatalf("partition %d: got offset %d, want %d", record.Partition, record.Offset, want)
					}
					nextOffsets[record.Partition]++
					left--
				}
			}
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
