package worker_test

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// healScene has a PostgreSQL source, behind a proxy, and a mock of Kafka Connect. The test plays Debezium.
type healScene struct {
	*scene
	upstream *postgresTarget
	// isAway makes the proxy hang up on new connections.
	isAway atomic.Bool
	// settings are the connector's.
	settings sync.Map
	// task, if set, is the JSON of its task's status.
	task atomic.Pointer[string]
}

func newHealScene(t *testing.T) *healScene { return newHealSceneOn(newScene(t)) }

func newHealSceneOn(base *scene) *healScene {
	t := base.t
	s := &healScene{scene: base, upstream: newPostgres(t)}
	_, address := s.upstream.proxied(func(client io.Writer, server io.Reader) {
		if s.isAway.Load() {
			_ = client.(net.Conn).Close()
			return
		}
		relayAll(client, server)
	})
	s.config["kafka.topics"] = `["shop.public.*"]`
	s.settings.Store("topic.prefix", "shop")
	connect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/status") {
			_, _ = fmt.Fprintf(w, `{"connector":{"state":"RUNNING"},"tasks":[%s]}`, *cmp.Or(s.task.Load(), new(`{"state":"RUNNING"}`)))
			return
		}
		settings := map[string]any{}
		for name, value := range s.settings.Range {
			settings[name.(string)] = value
		}
		_ = json.NewEncoder(w).Encode(settings)
	}))
	t.Cleanup(connect.Close)
	s.config["source.url"], s.config["source.connector"] = strconv.Quote(address.String()), connect.URL+"/connectors/shop"
	return s
}

// documents is a source table whose body is large enough to be left out of events as unchanged.
func (s *healScene) documents(name string, partitions int32) *events.Table {
	table := events.NewTable("shop.public."+name, []string{"id"}, documentColumns...)
	s.upstream.exec("%s", table.CreateSQL(table.Name()))
	return s.source(table, partitions)
}

var documentColumns = []events.Column{events.BigintColumn("id"), events.IntegerColumn("n"), events.TextColumn("body").Nullable()}

func documentRow(id, n int64) events.Row {
	return events.Row{events.Int(id), events.Int(n), events.Text(itemName(id))}
}

// touched is a document as an update that leaves its body alone sends it.
func touched(id, n int64) events.Row {
	return events.Row{events.Int(id), events.Int(n), events.Text(placeholderText)}
}

// insertDocuments is the statement for the documents from first to last.
func insertDocuments(table *events.Table, first, last int64) string {
	return fmt.Sprintf("INSERT INTO %s SELECT id, 0, '%s' || id FROM generate_series(%d, %d) id",
		table.Name().Sanitize(), private, first, last)
}

// eachID returns an event for each id from first to last.
func eachID(first, last int64, event func(id int64) *kgo.Record) (records []*kgo.Record) {
	for id := first; id <= last; id++ {
		records = append(records, event(id))
	}
	return records
}

// fill inserts documents, and produces their events.
func (s *healScene) fill(table *events.Table, first, last int64) {
	s.t.Helper()
	s.produce(s.commit(insertDocuments(table, first, last), eachID(first, last, func(id int64) *kgo.Record {
		return table.Create(documentRow(id, 0))
	})...)...)
}

func (s *healScene) commit(statements string, records ...*kgo.Record) []*kgo.Record {
	s.t.Helper()
	must(s.t, s.tryCommit(statements, records))
	return records
}

func (s *healScene) tryCommit(statements string, records []*kgo.Record) error {
	return harness.Commit(s.t.Context(), s.upstream.Database, statements, records)
}

// keepStreaming changes a table that is not replicated, until the test ends. Its events prove that the connector has passed a read.
func (s *healScene) keepStreaming() {
	table, client := events.NewTable("shop.aside.beats", []string{"id"}, documentColumns...), s.broker.Client(s.t)
	s.upstream.exec("CREATE SCHEMA aside; %s; %s", table.CreateSQL(table.Name()), insertDocuments(table, 1, 1))
	s.broker.CreateTopic(s.t, table.Topic(), 1)
	var beating sync.WaitGroup
	s.t.Cleanup(beating.Wait)
	beating.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); s.t.Context().Err() == nil; <-tick {
			record := table.Update(documentRow(1, 0))
			if s.tryCommit("UPDATE aside.beats SET n = 0", []*kgo.Record{record}) == nil {
				client.ProduceSync(s.t.Context(), record)
			}
		}
	})
}

// wantSource compares a whole table with the source's.
func (s *healScene) wantSource(name string) {
	s.t.Helper()
	rows := s.upstream.rows(name)
	if len(rows) == 0 {
		s.t.Fatalf("the source's %s is empty", name)
	}
	s.wantRows(s.target.table(name), rows...)
}

// wantHashed compares a whole table with the source's documents, whose id and body are hashed and whose n is dropped.
func (s *healScene) wantHashed(name string) {
	s.t.Helper()
	var rows []string
	for _, row := range s.upstream.rows(name) {
		cells := slices.Delete(strings.Split(row, "|"), 1, 2)
		for i, cell := range cells {
			mac := hmac.New(sha256.New, []byte(healingPepper))
			mac.Write([]byte(cell))
			cells[i] = fmt.Sprintf("%x", mac.Sum(nil))
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	s.wantRows(s.target.table(name), rows...)
}

const (
	healingPepper = "a pepper that is long enough for a hash"
	hidingColumns = `columns: {id: {hash: "` + healingPepper + `"}, n: {drop: true}, body: {name: digest, hash: "` + healingPepper + `"}}`
)

func countLogged(t *testing.T, message string, workers ...*harness.Worker) (count int) {
	for _, w := range workers {
		count += strings.Count(w.Log(t), `"msg":`+strconv.Quote(message))
	}
	return count
}

func (s *healScene) waitRows(name string, count int) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if got := len(s.target.rows(s.target.table(name))); got != count {
			return fmt.Errorf("%s has %d rows, want %d", name, got, count)
		}
		return nil
	})
}
