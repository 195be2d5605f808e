package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

// KafkaOptions adjusts a Kafka server.
type KafkaOptions struct {
	JVMFlags   []string          // nil gives a small JVM that starts quickly
	Settings   map[string]string // as in server.properties
	Properties map[string]string // Java's system properties
	Listeners  map[string]string // the security protocols of more listeners than the plain one, by their names
}

// KafkaServer is a throwaway Apache Kafka of one node.
type KafkaServer struct {
	Address   string
	Listeners map[string]string // the addresses of those in the options

	jvm *jvm
}

// StartKafka returns once a new server answers. The context bounds only the start.
func StartKafka(ctx context.Context, options KafkaOptions) (*KafkaServer, error) {
	jvm, err := newKafkaJVM(ctx, "kafka", options.JVMFlags)
	if err != nil {
		return nil, err
	}
	for name, value := range options.Properties {
		jvm.flags = append(slices.Clip(jvm.flags), "-D"+name+"="+value)
	}
	s := &KafkaServer{jvm: jvm, Listeners: map[string]string{}}
	err = s.format(ctx, options)
	if err == nil {
		err = s.serve(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), s.Close())
	}
	return s, nil
}

// Pid returns the id of the server's JVM.
func (s *KafkaServer) Pid() int { return s.jvm.process.Pid() }

// Stop kills the server, and keeps its data for [KafkaServer.Restart].
func (s *KafkaServer) Stop() { s.jvm.process.Stop() }

// Restart kills the server if it runs, and starts it again with the same data and address.
func (s *KafkaServer) Restart(ctx context.Context) error {
	s.Stop()
	return s.serve(ctx)
}

// Close stops the server and deletes its data.
func (s *KafkaServer) Close() error { return s.jvm.dir.Remove() }

func (s *KafkaServer) format(ctx context.Context, options KafkaOptions) error {
	broker, brokerErr := freeAddress()
	controller, controllerErr := freeAddress()
	if err := errors.Join(brokerErr, controllerErr); err != nil {
		return err
	}
	s.Address = broker
	listeners, protocols := "PLAINTEXT://"+broker+",CONTROLLER://"+controller, "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for name, protocol := range options.Listeners {
		address, err := freeAddress()
		if err != nil {
			return err
		}
		s.Listeners[name] = address
		listeners, protocols = listeners+","+name+"://"+address, protocols+","+name+":"+protocol
	}
	err := s.jvm.configure(map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        "1",
		"listeners":                      listeners,
		"listener.security.protocol.map": protocols,
		"controller.listener.names":      "CONTROLLER",
		"controller.quorum.voters":       "1@" + controller,
		"log.dirs":                       s.jvm.path("data"),
		"auto.create.topics.enable":      "false",

		"offsets.topic.replication.factor":         "1",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",

		// Groups form, and dead members and a dead broker are noticed, as quickly as tests ask.
		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     "1000",
		"broker.heartbeat.interval.ms":     "500",
		"broker.session.timeout.ms":        "4000",
		"log.cleaner.backoff.ms":           "500",
		"log.cleaner.dedupe.buffer.size":   "4194304",
	}, options.Settings)
	if err != nil {
		return err
	}
	const clusterID = "dGFpbHJhY2UtaGFybmVzcw" // any 16 bytes in base64
	if err := s.jvm.start(ctx, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", propertiesFile); err != nil {
		return err
	}
	if err := s.jvm.process.Wait(); err != nil {
		return s.jvm.withLog(fmt.Errorf("format storage: %w", err))
	}
	return nil
}

func (s *KafkaServer) serve(ctx context.Context) error {
	if err := s.jvm.start(ctx, "kafka.Kafka", propertiesFile); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Address), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	return s.jvm.await(ctx, func(ctx context.Context) error {
		// The group coordinator is the last part to be ready.
		_, err := (&Broker{Admin: kadm.NewClient(client)}).ReadCommitted(ctx, "probe")
		return err
	})
}

func freeAddress() (string, error) {
	port, err := subprocess.FreePort()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}

var sharedKafka = sync.OnceValues(func() ([]string, error) {
	if addresses := os.Getenv("TAILRACE_TEST_KAFKA"); addresses != "" {
		return strings.Split(addresses, ","), nil
	}
	server, err := StartKafka(context.Background(), KafkaOptions{})
	if err != nil {
		return nil, err
	}
	closeAtExit(server.Close)
	return []string{server.Address}, nil
})

// Kafka returns the real Kafka that the suite's tests share: the one at $TAILRACE_TEST_KAFKA, or else one started on
// first use. Name its topics and groups with [UniqueName].
func Kafka(t testing.TB) *Broker {
	t.Helper()
	addresses, err := sharedKafka()
	Must(t, err)
	return Dial(t, addresses)
}

// NewKafka starts a real Kafka for one test alone, which may stop and restart it.
func NewKafka(t testing.TB) (*Broker, *KafkaServer) {
	t.Helper()
	return NewKafkaWith(t, KafkaOptions{})
}

// NewKafkaWith is [NewKafka] with options.
func NewKafkaWith(t testing.TB, options KafkaOptions) (*Broker, *KafkaServer) {
	t.Helper()
	server, err := StartKafka(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() { Must(t, server.Close()) })
	return Dial(t, []string{server.Address}), server
}

// FakeKafka starts a broker inside the test's process. It needs no Java and is ready at once.
func FakeKafka(t testing.TB, options ...kfake.Opt) *Broker {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(pollInterval)}, options...)...)
	Must(t, err)
	t.Cleanup(cluster.Close)
	broker := Dial(t, cluster.ListenAddrs())
	broker.Embedded = cluster
	return broker
}
