package worker_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestPostgresSnapshotArrivesWholeUnderForeignKeys(t *testing.T) {
	s := newShopScene(t, "")
	s.config["kafka.topics"] = `["shop.*"]` // with the transaction topic
	snapshot := func(table *events.Table, rows ...events.Row) []*kgo.Record {
		return s.log.Snapshot(table.Snapshot(rows...)...)
	}
	lines := snapshot(s.lines, orderLine(1, 1, private), orderLine(2, 2, private), orderLine(3, 2, private))
	s.deliver(lines[:2]) // without its last row, which a real snapshot would have in the orders
	w := s.run()
	s.waitMetric(w, 2, "tailrace_records_total")
	s.deliver(snapshot(s.orders, item(1, private), item(2, private)))
	s.waitState("1 2 / 1>1 2>2")
	s.deliver(s.placeOrder(3))
	s.waitState("1 2 3 / 1>1 2>2 3>3")
	s.stop(w)
	s.drain(0)
	s.command("status").Want(t, 0, "up to date")
	s.command("verify", s.orders.Topic(), s.lines.Topic()).Want(t, 0, ": equal")
}

func TestPostgresSnapshotEndsInATableThatIsNotReplicated(t *testing.T) {
	s := newShopScene(t, "")
	other := events.NewTable("shop.private.keys", []string{"id"}, events.BigintColumn("id"), events.TextColumn("name"))
	s.broker.CreateTopic(t, other.Topic(), shopPartitions)
	s.deliver(s.log.Snapshot(s.orders.Read(item(1, private))), s.log.Snapshot(other.Snapshot(item(1, ""))...))
	s.drain(0)
	s.deliver(s.log.Commit(other.Create(item(2, "")), s.orders.Create(item(2, private))))
	s.drain(0)
	s.wantState("1 2 / ")
}

func TestPostgresRowsSwapUniqueValuesInATransaction(t *testing.T) {
	s := newShopScene(t, "")
	s.target.exec("CREATE UNIQUE INDEX ON orders (note)")
	s.deliver(s.log.Commit(s.orders.Create(item(1, "a")), s.orders.Create(item(2, "b"))))
	s.drain(0)
	s.deliver(s.log.Commit(s.orders.Update(item(1, "x")), s.orders.Update(item(2, "a")), s.orders.Update(item(1, "b"))), s.placeOrder(3))
	s.drain(0)
	s.wantState("1=b 2=a 3 / 3>3")
}

func TestPostgresCascadesThatABinlogLeavesOutRunInTheTarget(t *testing.T) {
	s := newShopScene(t, "ON DELETE CASCADE ON UPDATE CASCADE")
	s.log = events.NewMariaDBLog("shop")
	s.deliver(s.placeOrder(9))
	s.drain(0)
	s.deliver(s.log.WithoutMetadata(s.lines.Truncate()), s.placeOrder(1), s.placeOrder(2), s.placeOrder(3),
		s.log.Commit(s.orders.Delete(item(1, "")), s.orders.Create(item(1, "again"))),
		s.log.Commit(s.orders.UpdateKey(item(2, private), item(7, private))...))
	s.drain(0)
	s.wantState("1=again 3 7 9 / 2>7 3>3")
}

func TestPostgresTransactionsKeepTheTablesSettings(t *testing.T) {
	s := newShopScene(t, "")
	s.target.exec("DROP TABLE lines, orders")
	s.mapTables("orders, deletes: soft", "lines, mode: append")
	first := s.placeOrder(1)
	s.deliver(first[:3], first[1:], s.placeOrder(2))
	s.drain(0)
	wider := s.orders.Altered([]string{"id"},
		events.BigintColumn("id"), events.TextColumn("note").Nullable(), events.IntegerColumn("n").Nullable())
	s.deliver(first, s.log.Commit(s.orders.Delete(item(1, "")), s.orders.Create(item(3, "c")), s.orders.Delete(item(3, ""))),
		s.log.Commit(append(s.orders.UpdateKey(item(2, ""), item(4, placeholderText)),
			wider.Update(append(item(4, placeholderText), events.Int(5))))...))
	s.drain(0)
	s.wantRows("orders", "1|"+private+"|t|NULL", "2|"+private+"|t|NULL", "3|c|t|NULL", "4|"+private+"|f|5")
	s.wantSelected("lines", "id, _op", "1|c", "2|c")
}

func TestPostgresTransactionLargerThanMemorySpills(t *testing.T) {
	const rows = 60_000
	s := newShopScene(t, "")
	s.config["memory"], s.config["spill.limit"] = "64MiB", "1MiB"
	tx, note := s.log.Begin(), strings.Repeat("x", 300)
	records := []*kgo.Record{tx.BeginRecord(), tx.Add(s.orders.Create(item(1, "moves")))}
	for id := range int64(rows) {
		records = append(records, tx.Add(s.lines.Create(orderLine(id%(rows-10), 2, note))))
	}
	records = append(records, tx.AddAll(s.orders.UpdateKey(item(1, ""), item(2, placeholderText))...)...)
	s.deliver(append(records, tx.End()))
	holds(t, s.drain(exitBlocked), "there is no room for transaction "+tx.ID(), "raise spill.limit")
	s.wantState(" / ")
	delete(s.config, "spill.limit")
	s.drain(0)
	s.wantSelected("lines", "count(*), count(DISTINCT xmin::text) AS commits", fmt.Sprint(rows-10, "|1"))
	s.wantRows("orders", "2|moves")
}

func TestPostgresStandbyTakesOverFromAFrozenWorker(t *testing.T) {
	s := newShopScene(t, "")
	s.config["kafka.session_timeout"] = "1s"
	s.deliver(s.placeOrder(1))
	first := s.run()
	s.waitState("1 / 1>1")
	second := s.run()
	var active, standby *harness.Worker
	harness.Eventually(t, func() error {
		for _, pair := range [][2]*harness.Worker{{first, second}, {second, first}} {
			_, one := pair[0].Get(t, "/status")
			_, other := pair[1].Get(t, "/status")
			if strings.Contains(one, "up to date") && strings.Contains(other, "idle: other workers") {
				active, standby = pair[0], pair[1]
				return nil
			}
		}
		return fmt.Errorf("%s and %s are not one active worker and one standby", first, second)
	})
	active.Signal(t, syscall.SIGSTOP)
	s.deliver(s.log.Commit(s.orders.Update(item(1, "old"))), s.log.Commit(s.orders.Update(item(1, "new"))))
	s.waitState("1=new / 1>1")
	active.Signal(t, syscall.SIGCONT)
	s.stop(standby)
	s.deliver(s.placeOrder(2))
	s.waitState("1=new 2 / 1>1 2>2")
}

func TestPostgresEachConnectorHasItsOwnTransactions(t *testing.T) {
	s := newShopScene(t, "")
	s.config["kafka.topics"] = `["shop.public.*", "blog.public.*"]`
	blog := events.NewLog("blog")
	posts := s.source(events.NewTable("blog.public.posts", []string{"id"}, events.BigintColumn("id"), events.TextColumn("name")),
		shopPartitions)
	s.broker.CreateTopic(t, blog.Topic(), 1)
	s.deliver(s.placeOrder(1)[:3], blog.Commit(posts.Create(item(1, "first"))))
	s.run()
	harness.Eventually(t, func() error {
		if len(s.target.rows("posts")) == 0 {
			return fmt.Errorf("the other connector's transaction waits")
		}
		return nil
	})
	s.wantState(" / ")
}

func TestPostgresModesSwitchWithoutASnapshot(t *testing.T) {
	s := newShopScene(t, "")
	s.target.exec("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey")
	drainIn := func(mode, want string) {
		t.Helper()
		s.config["target.consistency"] = mode
		s.drain(0)
		s.wantState(want)
	}
	split := func(id int64) (applied, rest []*kgo.Record) {
		records := s.placeOrder(id)
		return records[:2], records[2:]
	}
	s.deliver(s.log.WithoutMetadata(s.orders.Create(item(1, private))))
	applied, rest := split(2)
	s.deliver(applied)
	drainIn("table", "1 2 / ")
	s.deliver(rest, s.placeOrder(3))
	drainIn("transaction", "1 2 3 / 2>2 3>3")
	applied, rest = split(4)
	s.deliver(applied)
	drainIn("table", "1 2 3 4 / 2>2 3>3")
	s.deliver(rest)
	drainIn("transaction", "1 2 3 4 / 2>2 3>3 4>4")
	s.wantNoMark()

	// A rewind applies again what has been applied.
	s.target.exec("DELETE FROM lines")
	s.command("offsets", "reset", s.lines.Topic(), "--to", "earliest").Want(t, 0)
	drainIn("transaction", "1 2 3 4 / 2>2 3>3 4>4")
}

func TestPostgresRepairFromTheSourceKeepsForeignKeys(t *testing.T) {
	s := newShopScene(t, "ON DELETE CASCADE")
	h := newHealSceneOn(s.scene)
	s.deliver(h.commit(`CREATE TABLE orders (id bigint PRIMARY KEY, note text); INSERT INTO orders VALUES (1, '`+private+`');
		CREATE TABLE lines (id bigint PRIMARY KEY, order_id bigint NOT NULL, note text); INSERT INTO lines VALUES (1, 1, '`+private+`')`,
		s.placeOrder(1)...))
	s.drain(0)
	h.upstream.exec("INSERT INTO orders VALUES (2, 'lost'); INSERT INTO lines VALUES (2, 2, 'lost')")
	s.command("verify", "--source", "--idle", "--repair").Want(t, 0) // the lines come first, and lack their order
	s.wantState("1 2=lost / 1>1 2>2=lost")
}
