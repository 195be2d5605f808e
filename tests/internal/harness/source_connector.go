package harness

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
)

// sharedPlugins are those of the worker that a suite's tests share.
var sharedPlugins = []Jars{DebeziumPostgres, DebeziumMySQL, DebeziumMariaDB, ApicurioConverter, DebeziumJDBCSink}

var sharedConnect = sync.OnceValues(func() (*Connect, error) {
	if url := os.Getenv("TAILRACE_TEST_CONNECT"); url != "" {
		if os.Getenv("TAILRACE_TEST_KAFKA") == "" {
			return nil, errors.New("TAILRACE_TEST_CONNECT is set; set TAILRACE_TEST_KAFKA to the brokers that it uses")
		}
		return &Connect{URL: strings.TrimSuffix(url, "/")}, nil
	}
	brokers, err := sharedKafka()
	if err != nil {
		return nil, err
	}
	connect, err := StartConnect(context.Background(), ConnectOptions{
		Brokers:  brokers,
		Plugins:  sharedPlugins,
		Settings: map[string]string{"offset.flush.interval.ms": "200"}, // WaitCaughtUp waits for a flush.
	})
	if err != nil {
		return nil, err
	}
	closeAtExit(connect.Close)
	return connect, nil
})

// connector is one of Debezium's, on the shared worker. It writes to the broker that [Kafka] returns.
type connector struct {
	Prefix string // of its topics; also its name

	connect *Connect
}

func newConnector(t testing.TB) connector {
	t.Helper()
	connect, err := sharedConnect()
	Must(t, err)
	return connector{Prefix: UniqueName("source"), connect: connect}
}

// run starts the connector, which is deleted when the test ends. The test's settings override those of the source.
func (c *connector) run(t testing.TB, source, settings map[string]string) {
	t.Helper()
	config := map[string]string{
		"topic.prefix":     c.Prefix,
		"poll.interval.ms": "50",

		"topic.creation.default.partitions":         "3",
		"topic.creation.default.replication.factor": "-1",
		"producer.override.compression.type":        "lz4",

		"key.converter":   jsonConverter,
		"value.converter": jsonConverter,
		"value.converter.replace.null.with.default": "false",
	}
	maps.Copy(config, source)
	maps.Copy(config, settings)
	c.create(t, config)
}

func (c *connector) create(t testing.TB, config map[string]string) {
	t.Helper()
	Must(t, c.connect.Create(t.Context(), c.Prefix, config))
	t.Cleanup(func() {
		if t.Failed() && c.connect.jvm != nil {
			t.Logf("Kafka Connect's log:\n%s", c.connect.jvm.log())
		}
		Must(t, c.connect.Delete(context.Background(), c.Prefix))
	})
}

// Topic returns the topic of a table named as schema.table.
func (c *connector) Topic(table string) string { return c.Prefix + "." + table }

// URL returns the connector's address, for source.connector.
func (c *connector) URL() string { return c.connect.URL + "/connectors/" + c.Prefix }

// Eventually is like the package's [Eventually], but fails at once if the connector does.
func (c *connector) Eventually(t testing.TB, check func() error) {
	t.Helper()
	Eventually(t, func() error {
		Must(t, c.connect.Failure(t.Context(), c.Prefix))
		return check()
	})
}
