// Package monitoring_test holds the metrics, probes, alerts and dashboard to what docs/monitoring.md says, with a real
// Prometheus. What depends on the kind of target is in tests/worker.
package monitoring_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const (
	alertsPath    = "../../deploy/helm/tailrace/files/alerts.yaml"
	dashboardPath = "../../deploy/helm/tailrace/files/dashboard.json"
	manualPath    = "../../docs/monitoring.md"
)

func TestMain(m *testing.M) {
	// These tests mostly wait.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

type scene struct {
	t      *testing.T
	broker *harness.Broker
	db     *pgtest.Database
	config harness.Config
}

// newScene makes the test parallel.
func newScene(t *testing.T) *scene {
	t.Parallel()
	return newSceneOn(t, pgtest.NewDatabase(t))
}

func newSceneOn(t *testing.T, db *pgtest.Database) *scene {
	broker := harness.FakeKafka(t)
	return &scene{t, broker, db, harness.NewConfig(broker, db.URL, "shop.*")}
}

// hideTarget gives workers an address at which the database never answers.
func (s *scene) hideTarget() {
	address, err := url.Parse(s.db.URL)
	must(s.t, err)
	address.Host = harness.NewProxy(s.t, address.Host, func(client, _ net.Conn) { _, _ = io.Copy(io.Discard, client) }).Address
	s.config["target.url"] = strconv.Quote(address.String())
}

// source is a table (id, amount), whose topic has one partition.
type source struct {
	*events.Table
	scene  *scene
	label  string
	nextID int64
}

// source takes the topic's settings as keys and values in turn.
func (s *scene) source(name string, settings ...string) *source {
	table := events.NewTable("shop.public."+name, []string{"id"}, events.BigintColumn("id"), events.BigintColumn("amount").Nullable())
	configs := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	_, err := s.broker.Admin.CreateTopic(s.t.Context(), 1, -1, configs, table.Topic())
	must(s.t, err)
	return &source{Table: table, scene: s, label: fmt.Sprintf("topic=%q", table.Topic())}
}

func row(id, amount int64) events.Row { return events.Row{events.Int(id), events.Int(amount)} }

// insert produces new rows, in records of that age.
func (src *source) insert(count int, age time.Duration) {
	records := make([]*kgo.Record, count)
	for i := range records {
		src.nextID++
		records[i] = src.Create(row(src.nextID, 1))
		records[i].Timestamp = time.Now().Add(-age)
	}
	t := src.scene.t
	must(t, src.scene.broker.Client(t).ProduceSync(t.Context(), records...).FirstErr()) // an older client may know a deleted topic
}

func (src *source) garbage() *kgo.Record {
	return &kgo.Record{Topic: src.Topic(), Key: []byte(`{"id":1}`), Value: []byte(`{"op":`)}
}

func (s *scene) waitBetween(w *harness.Worker, least, most float64, name string, labels ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if got, found := w.Metric(s.t, name, labels...); !found || got < least || got > most {
			return fmt.Errorf("%s%v is %v (found: %t), want from %v to %v", name, labels, got, found, least, most)
		}
		return nil
	})
}

func (s *scene) waitMetric(w *harness.Worker, want float64, name string, labels ...string) {
	s.t.Helper()
	s.waitBetween(w, want, want, name, labels...)
}

// waitAbout allows for the time that a test takes.
func (s *scene) waitAbout(w *harness.Worker, want time.Duration, name string, labels ...string) {
	s.t.Helper()
	const slack = 10 * time.Minute
	s.waitBetween(w, (want - slack).Seconds(), (want + slack).Seconds(), name, labels...)
}

func (s *scene) waitLag(w *harness.Worker, src *source, records float64, age time.Duration) {
	s.t.Helper()
	s.waitMetric(w, records, "tailrace_lag_records", src.label)
	s.waitAbout(w, age, "tailrace_lag_seconds", src.label)
}

func (s *scene) wantAnswer(w *harness.Worker, path string, want int) (body string) {
	s.t.Helper()
	status, body := w.Get(s.t, path)
	if status != want {
		s.t.Errorf("%s gives %d, want %d", path, status, want)
	}
	return body
}

func (s *scene) wantProbesToPass(w *harness.Worker) {
	s.t.Helper()
	s.wantAnswer(w, "/healthz", http.StatusOK)
	s.wantAnswer(w, "/readyz", http.StatusOK)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

var must = harness.Must
