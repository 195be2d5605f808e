package harness

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
)

// NewConnect starts a worker with Debezium for PostgreSQL for one test alone, which may freeze and kill it.
func NewConnect(t testing.TB, settings map[string]string) *Connect {
	t.Helper()
	options := ConnectOptions{Brokers: Kafka(t).Addresses, Plugins: []Jars{DebeziumPostgres}, Settings: settings}
	connect, err := StartConnect(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() { Must(t, connect.Close()) })
	return connect
}

// SignalConnect signals the worker, which must be from [NewConnect].
func (c *PrintedConnector) SignalConnect(t testing.TB, signal os.Signal) {
	t.Helper()
	Must(t, c.connect.jvm.process.Signal(signal))
}

// KillConnect kills the worker, which must be from [NewConnect], and starts it again with its stored offsets.
func (c *PrintedConnector) KillConnect(t testing.TB) {
	t.Helper()
	var config map[string]string // A standalone worker does not keep its connectors.
	Must(t, json.Unmarshal(c.ask(t, http.MethodGet, "config"), &config))
	c.connect.jvm.process.Stop()
	Must(t, c.connect.start(t.Context()))
	Must(t, c.connect.Create(t.Context(), c.Prefix, config))
}
