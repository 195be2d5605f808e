package harness

import (
	"net/http"
	"os"
	"testing"
)

// SharedConnect returns the worker that the suite's tests share, which is started on first use.
func SharedConnect(t testing.TB) *Connect {
	t.Helper()
	return newConnector(t).connect
}

// NewConnect starts a worker with Debezium for PostgreSQL for one test alone, which may freeze and kill it.
func NewConnect(t testing.TB, settings map[string]string) *Connect {
	t.Helper()
	connect, err := StartConnect(t.Context(), ConnectOptions{Brokers: Kafka(t).Addresses, Plugins: []Jars{DebeziumPostgres}, Settings: settings})
	Must(t, err)
	t.Cleanup(func() { Must(t, connect.Close()) })
	return connect
}

// Connector is one of Debezium's, to whose configuration the harness has added nothing.
type Connector struct {
	connector
	config map[string]string
}

// Run runs a connector, named after its topic.prefix, until the test ends.
func (c *Connect) Run(t testing.TB, config map[string]string) *Connector {
	t.Helper()
	running := &Connector{connector{Prefix: config["topic.prefix"], connect: c}, config}
	running.create(t, config)
	return running
}

// Setting returns one of the configuration's values.
func (c *Connector) Setting(name string) string { return c.config[name] }

// Set changes a setting, which restarts the connector.
func (c *Connector) Set(t testing.TB, name, value string) {
	t.Helper()
	c.config[name] = value
	Must(t, c.connect.Create(t.Context(), c.Prefix, c.config))
}

// Restart has the task stop, store its offset, and start again.
func (c *Connector) Restart(t testing.TB) {
	t.Helper()
	_, err := c.connect.call(t.Context(), http.MethodPost, "/connectors/"+c.Prefix+"/tasks/0/restart", nil)
	Must(t, err)
}

// SignalConnect signals the worker, which must be from [NewConnect].
func (c *Connector) SignalConnect(t testing.TB, signal os.Signal) {
	t.Helper()
	Must(t, c.connect.jvm.process.Signal(signal))
}

// KillConnect kills the worker, which must be from [NewConnect], and starts it again with its stored offsets.
func (c *Connector) KillConnect(t testing.TB) {
	t.Helper()
	c.connect.jvm.process.Stop()
	Must(t, c.connect.start(t.Context()))
	Must(t, c.connect.Create(t.Context(), c.Prefix, c.config)) // A standalone worker does not keep its connectors.
}
