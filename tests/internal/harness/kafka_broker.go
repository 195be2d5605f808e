package harness

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is a test's connection to Kafka, real or embedded.
type Broker struct {
	Addresses []string
	Admin     *kadm.Client
	// Embedded is the server itself, if it came from [FakeKafka].
	Embedded *kfake.Cluster

	producer *kgo.Client
}

// Partition is one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Offsets holds, for each partition, the offset of the next record.
type Offsets map[Partition]int64

// Dial connects to brokers that the test has started itself.
func Dial(t testing.TB, addresses []string, options ...kgo.Opt) *Broker {
	t.Helper()
	b := &Broker{Addresses: addresses}
	b.producer = b.Client(t, options...)
	b.Admin = kadm.NewClient(b.producer)
	return b
}

// Redial returns a connection that knows of the partitions that have been added, and of topics that were created again.
func (b *Broker) Redial(t testing.TB) *Broker {
	t.Helper()
	fresh := Dial(t, b.Addresses)
	fresh.Embedded = b.Embedded
	return fresh
}

// Configure changes a topic's settings.
func (b *Broker) Configure(t testing.TB, topic string, settings map[string]string) {
	t.Helper()
	var changes []kadm.AlterConfig
	for name, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	answers, err := b.Admin.AlterTopicConfigs(t.Context(), changes, topic)
	Must(t, err)
	Must(t, answers[0].Err)
}

// Client returns a new client, closed when the test ends. It produces each record to the partition that it names.
func (b *Broker) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(b.Addresses...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(pollInterval),
	}, options)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// CreateTopic returns once every partition of a new topic is served.
func (b *Broker) CreateTopic(t testing.TB, topic string, partitions int32) {
	t.Helper()
	_, err := b.Admin.CreateTopic(t.Context(), partitions, -1, nil, topic)
	Must(t, err)
	b.EndOffsets(t, topic)
}

// Produce writes each record to the topic and partition that it names, and fills in its offset.
func (b *Broker) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	Must(t, b.producer.ProduceSync(ctx, records...).FirstErr())
}

// EndOffsets returns the end of each partition of the topics, which it waits for if they do not exist yet.
func (b *Broker) EndOffsets(t testing.TB, topics ...string) Offsets {
	t.Helper()
	return listOffsets(t, b.Admin.ListEndOffsets, topics)
}

// WaitStable returns once the topics have no open transaction. Kafka writes a transaction's markers only after it has
// told the producer that the transaction has ended.
func (b *Broker) WaitStable(t testing.TB, topics ...string) {
	t.Helper()
	Eventually(t, func() error {
		if !maps.Equal(listOffsets(t, b.Admin.ListCommittedOffsets, topics), b.EndOffsets(t, topics...)) {
			return errors.New("a transaction is open")
		}
		return nil
	})
}

func listOffsets(t testing.TB, list func(context.Context, ...string) (kadm.ListedOffsets, error), topics []string) Offsets {
	t.Helper()
	var listed kadm.ListedOffsets
	Eventually(t, func() (err error) {
		listed, err = list(t.Context(), topics...)
		return errors.Join(err, listed.Error())
	})
	offsets := Offsets{}
	listed.Each(func(o kadm.ListedOffset) { offsets[Partition{o.Topic, o.Partition}] = o.Offset })
	return offsets
}

// Committed returns the offsets that a group has committed to Kafka.
func (b *Broker) Committed(t testing.TB, group string) (offsets Offsets) {
	t.Helper()
	Eventually(t, func() (err error) { // A broker that has just started has no group coordinator yet.
		offsets, err = b.ReadCommitted(t.Context(), group)
		return err
	})
	return offsets
}

// ReadCommitted is one attempt at [Broker.Committed], for goroutines other than the test's.
func (b *Broker) ReadCommitted(ctx context.Context, group string) (Offsets, error) {
	offsets := Offsets{}
	fetched, err := b.Admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return offsets, nil
	}
	fetched.Each(func(o kadm.OffsetResponse) { offsets[Partition{o.Topic, o.Partition}] = o.At })
	return offsets, errors.Join(err, fetched.Error())
}
