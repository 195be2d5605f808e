package worker_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// shopScene applies whole transactions of two tables, orders (id, note) and lines (id, order_id, note), of three partitions each.
type shopScene struct {
	*scene
	database      *postgresTarget
	log           *events.Log
	orders, lines *events.Table
}

const shopPartitions = 3

// newShopScene gives the lines a foreign key with these actions.
func newShopScene(t *testing.T, actions string) *shopScene {
	t.Parallel()
	s := &shopScene{database: newPostgres(t), log: events.NewLog("shop")}
	s.scene = newSceneOn(t, s.database)
	s.config["target.consistency"], s.config["kafka.topics"] = "transaction", `["shop.public.*"]`
	id, note := events.BigintColumn("id"), events.TextColumn("note").Nullable()
	s.orders = s.source(events.NewTable("shop.public.orders", []string{"id"}, id, note), shopPartitions)
	s.lines = s.source(events.NewTable("shop.public.lines", []string{"id"}, id, events.BigintColumn("order_id"), note), shopPartitions)
	s.broker.CreateTopic(t, s.log.Topic(), 1)
	s.target.exec(`CREATE TABLE orders (id bigint PRIMARY KEY, note text);
		CREATE TABLE lines (id bigint PRIMARY KEY, order_id bigint NOT NULL REFERENCES orders %s, note text);
		CREATE INDEX ON lines (order_id)`, actions)
	return s
}

func orderLine(id, order int64, note string) events.Row {
	return events.Row{events.Int(id), events.Int(order), events.Text(note)}
}

// placeOrder returns a transaction's BEGIN, the events of an order and of its line, and the END.
func (s *shopScene) placeOrder(id int64) []*kgo.Record {
	return s.log.Commit(s.orders.Create(item(id, private)), s.lines.Create(orderLine(id, id, private)))
}

// route chooses a record's partition by its key, unless it is a truncate or of the transaction topic.
func route(record *kgo.Record) *kgo.Record {
	sent := &kgo.Record{Topic: record.Topic, Partition: record.Partition, Key: record.Key, Value: record.Value, Headers: record.Headers}
	if record.Key != nil && !strings.HasSuffix(record.Topic, ".transaction") {
		sent.Partition = int32(crc32.ChecksumIEEE(record.Key) % shopPartitions)
	}
	return sent
}

// deliver produces copies, so that a record can be delivered again.
func (s *shopScene) deliver(records ...[]*kgo.Record) {
	s.t.Helper()
	all := slices.Concat(records...)
	for i, record := range all {
		all[i] = route(record)
	}
	s.produce(all...)
}

// state returns both tables as one snapshot shows them.
func (s *shopScene) state() (state string) {
	must(s.t, s.database.Pool.QueryRow(s.t.Context(), `SELECT concat(
		(SELECT string_agg(concat(id, '=', note), ' ' ORDER BY id) FROM orders), ' / ',
		(SELECT string_agg(concat(id, '>', order_id, '=', note), ' ' ORDER BY id) FROM lines))`).Scan(&state))
	return strings.ReplaceAll(state, "="+private, "")
}

func (s *shopScene) wantState(want string) {
	s.t.Helper()
	equal(s.t, "the tables", s.state(), want)
}

func (s *shopScene) waitState(want string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if got := s.state(); got != want {
			return fmt.Errorf("the tables are %q, want %q", got, want)
		}
		return nil
	})
}

// waitStatusText returns what `status` prints once that has a text.
func (s *shopScene) waitStatusText(text string) (printed string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if printed = s.command("status").Stdout; !strings.Contains(printed, text) {
			return fmt.Errorf("status lacks %q:\n%s", text, printed)
		}
		return nil
	})
	return printed
}

// release runs the command that a problem offers.
func (s *shopScene) release(problem string) {
	s.t.Helper()
	_, rest, _ := strings.Cut(problem, "`tailrace release ")
	id, _, _ := strings.Cut(rest, "`")
	s.command("release", id).Want(s.t, 0)
}
