package leaks_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// A worker is a call of connector.Run. Nothing here keeps a history, which would look like a leak.
type worker struct {
	t                   testing.TB
	db                  database
	topic, group, table string
	toKafka, toTarget   *link       // nil unless the loop is proxied
	guest               *kgo.Client // another member of its group, or nil

	progress atomic.Pointer[connector.Progress]
	address  atomic.Pointer[string]
	// moves counts the times that it gained or lost partitions.
	moves atomic.Int64
}

func startWorker(t testing.TB, broker *harness.Broker, db database, l loop) *worker {
	w := &worker{t: t, db: db, table: harness.UniqueName("items")}
	w.topic = "shop.public." + w.table
	broker.CreateTopic(t, w.topic, partitions)
	settings := harness.NewConfig(broker, db.url, w.topic)
	settings["flush.interval"] = "0s"
	settings["target.connections"] = "1" // or many workers would take more than PostgreSQL allows
	maps.Copy(settings, l.settings)
	w.group = settings.Group()
	if l.proxied {
		address, err := url.Parse(db.url)
		must(t, err)
		w.toKafka, w.toTarget = newKafkaLink(t, broker.Addresses[0]), newLink(t, address.Host, relayAll)
		address.Host = w.toTarget.Address
		settings["kafka.brokers"], settings["target.url"] = fmt.Sprintf("[%q]", w.toKafka.Address), strconv.Quote(address.String())
	}
	config, err := connector.LoadConfig(settings.Write(t))
	must(t, err)

	w.progress.Store(&connector.Progress{})
	ctx, stop := context.WithCancel(context.Background())
	result := make(chan error)
	go func() {
		result <- connector.Run(ctx, config, connector.Options{
			Logger:   slog.New(slog.NewTextHandler(w, nil)),
			Progress: func(p connector.Progress) { w.progress.Store(&p) },
		})
	}()
	t.Cleanup(func() {
		w.dismissGuest()
		stop()
		must(t, <-result)
	})
	return w
}

var (
	listeningLine = regexp.MustCompile(`msg=listening address=(\S+)`)
	moveLine      = regexp.MustCompile(`msg="partitions (assigned|revoked)"`)
)

// Write takes a line of the worker's log.
func (w *worker) Write(line []byte) (int, error) {
	if match := listeningLine.FindSubmatch(line); match != nil {
		w.address.Store(new(string(match[1])))
	} else if moveLine.Match(line) {
		w.moves.Add(1)
	}
	return len(line), nil
}

func (w *worker) dismissGuest() {
	if w.guest != nil {
		w.guest.Close()
		w.guest = nil
	}
}

// metric returns the value of a metric that has one series.
func (w *worker) metric(name string) float64 {
	response, err := http.Get("http://" + *w.address.Load() + "/metrics")
	must(w.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	must(w.t, err)
	match := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)$`).FindSubmatch(metrics)
	if match == nil {
		w.t.Fatalf("/metrics has no %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	must(w.t, err)
	return value
}
