package debezium_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// byMonthAndStatus places a row by two columns beside its key.
const byMonthAndStatus = `[{topic: '*', create_with: "PARTITION BY toYYYYMM(created) ORDER BY (status, id)"}]`

// createOrders makes a table with the orders 1 to 20.
func createOrders(t *testing.T, source *pgtest.Database, table, identity string) {
	t.Helper()
	source.Exec(t, fmt.Sprintf(`
		CREATE TABLE %s (id int PRIMARY KEY, status text NOT NULL DEFAULT 'new', created timestamptz NOT NULL, total int, note text);
		ALTER TABLE %[1]s REPLICA IDENTITY %[2]s, ALTER note SET STORAGE EXTERNAL;
		INSERT INTO %[1]s SELECT id, 'paid', '2024-01-15 00:00+00', 0, repeat(md5(id::text), 100) FROM generate_series(1, 20) id`,
		table, identity))
}

func laidOutReplica(t *testing.T, topic string) replica {
	r := newClickHouse(t).follow(harness.Kafka(t), topic)
	r.config["tables"] = byMonthAndStatus
	return r
}

func TestRowsMoveWithTheirSortingAndPartitionKeys(t *testing.T) {
	t.Parallel()
	const rounds, changesPerRound = 3, 150
	t.Logf("-seed %d", *seed)
	random, source := rand.New(rand.NewPCG(*seed, 0)), pgtest.NewDatabase(t)
	createOrders(t, source, "orders", "FULL")
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	topic := capture.Topic("public.orders")
	changes := []string{
		"UPDATE orders SET status = %[2]s WHERE id = %[1]d",
		"UPDATE orders SET created = %[3]s WHERE id = %[1]d",
		"UPDATE orders SET status = %[2]s, created = %[3]s WHERE id = %[1]d",
		"UPDATE orders SET created = created + '1 second' WHERE id = %[1]d",
		"UPDATE orders SET total = total + 1 WHERE id = %[1]d",
		"UPDATE orders SET id = id + 1 WHERE id = %[1]d AND NOT EXISTS (SELECT FROM orders WHERE id = %[1]d + 1)",
		"DELETE FROM orders WHERE id = %[1]d",
		"INSERT INTO orders VALUES (%[1]d, %[2]s, %[3]s, 0, 'again') ON CONFLICT DO NOTHING",
	}

	live, stepped := laidOutReplica(t, topic), laidOutReplica(t, topic)
	live.config["flush.interval"] = "50ms"
	capture.WaitCaughtUp(t)
	harness.Run(t, live.config)
	stepped.drainAndCompare(t, source, "orders")
	for range rounds {
		for range changesPerRound {
			// With so few places, rows often come back to one that they have left.
			status, created := fmt.Sprintf("'status %d'", random.IntN(3)), fmt.Sprintf("'2024-0%d-15 00:00+00'", 1+random.IntN(3))
			source.Exec(t, fmt.Sprintf(changes[random.IntN(len(changes))], 1+random.IntN(25), status, created))
		}
		capture.WaitCaughtUp(t)
		stepped.drainAndCompare(t, source, "orders")
		capture.Eventually(t, func() error { return live.compare(t, source, "orders") })
	}
	if stepped.count(t, `system.tables WHERE database = currentDatabase() AND name = 'orders'
		AND partition_key = 'toYYYYMM(created)' AND sorting_key = 'status, id'`) != 1 {
		t.Error("the table does not have the layout of create_with")
	}

	stepped.exec(t, "OPTIMIZE TABLE orders FINAL")
	stepped.wantEqual(t, source, "orders")
	stepped.exec(t, "TRUNCATE tailrace_feeders") // The table passes to another group.
	stepped.config["kafka.group"], stepped.config["kafka.start_from"] = harness.UniqueName("replay"), "earliest"
	stepped.drainAndCompare(t, source, "orders")

	atOnce := laidOutReplica(t, topic)
	atOnce.config["flush.interval"], atOnce.config["spill.threshold"] = "1h", "0"
	atOnce.drainAndCompare(t, source, "orders")
}

// Under the default replica identity an update has no before-image, and that of a delete is invented.
func TestSortingKeyWithoutBeforeImages(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	createOrders(t, source, "updated", "DEFAULT")
	createOrders(t, source, "deleted", "DEFAULT")
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	// The row that is changed is in the table for one replica, and in the same write for the other.
	replicas := map[string][]replica{}
	for _, table := range []string{"updated", "deleted"} {
		stepped, atOnce := laidOutReplica(t, capture.Topic("public."+table)), laidOutReplica(t, capture.Topic("public."+table))
		stepped.drainAndCompare(t, source, table)
		atOnce.config["flush.interval"] = "1h"
		replicas[table] = []replica{stepped, atOnce}
	}
	source.Exec(t, "UPDATE updated SET status = 'sent', note = '' WHERE id = 1; DELETE FROM deleted WHERE id = 1")
	capture.WaitCaughtUp(t)

	for _, r := range replicas["deleted"] {
		r.drainAndCompare(t, source, "deleted")
	}
	for _, r := range replicas["updated"] {
		for range 2 { // A restart must not get past it either.
			r.drainUntilStopped(t).WaitLog(t, "topic blocked", "the event does not hold their old values", "REPLICA IDENTITY FULL")
		}
		stored, rows := r.stored(t), r.count(t, "updated WHERE status != 'paid'")
		if stored > 20 || rows > 0 {
			t.Errorf("the positions have passed %d records, of which 20 come before the change, and %d rows have moved", stored, rows)
		}
	}
}

// Changes of one transaction share its id and its time, and a snapshot's rows have no place in the source's log.
func TestNewestChangeWins(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	createOrders(t, source, "orders", "FULL")
	prefix := harness.UniqueName("source")
	follow := func() []replica {
		return append(newReplicas(t, prefix+".public.orders"), laidOutReplica(t, prefix+".public.orders"))
	}
	stepped := follow()
	// The connector lasts as long as the subtest.
	snapshotAndRun := func(t *testing.T, statements string) {
		capture := harness.CapturePostgres(t, source, map[string]string{"topic.prefix": prefix})
		capture.WaitStreaming(t)
		source.Exec(t, statements)
		capture.WaitCaughtUp(t)
		for _, r := range stepped {
			r.drainAndCompare(t, source, "orders")
		}
	}

	t.Run("one transaction", func(t *testing.T) {
		snapshotAndRun(t, `BEGIN;
			INSERT INTO orders SELECT id, 'new', '2024-02-01 00:00+00', 1 FROM generate_series(21, 30) id;
			UPDATE orders SET status = 'sent', total = 2 WHERE id > 10;
			DELETE FROM orders WHERE id > 15;
			INSERT INTO orders SELECT id, 'new', '2024-02-01 00:00+00', 3 FROM generate_series(18, 27) id;
			COMMIT`)
	})
	// No connector sees these, which also move rows to other places.
	source.Exec(t, `UPDATE orders SET total = 4, status = 'held' WHERE id % 2 = 0; UPDATE orders SET created = '2024-05-01' WHERE id % 5 = 0;
		INSERT INTO orders VALUES (30, 'new', '2024-02-01 00:00+00', 4)`)
	t.Run("second snapshot", func(t *testing.T) {
		snapshotAndRun(t, "UPDATE orders SET status = 'done', total = 5 WHERE id % 3 = 0; DELETE FROM orders WHERE id % 4 = 0")
	})
	for _, r := range follow() {
		r.config["flush.interval"] = "1h"
		r.drainAndCompare(t, source, "orders")
	}
}
