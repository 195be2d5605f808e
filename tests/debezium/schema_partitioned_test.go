package debezium_test

import (
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const exitBlocked = 10

const partitionedOrders = `CREATE TABLE orders (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE orders_low PARTITION OF orders FOR VALUES FROM (0) TO (100); CREATE TABLE orders_high PARTITION OF orders DEFAULT`

// Debezium snapshots the parent and its partitions under either publication. Only the changes go to one side.
func TestPartitionedSourceTable(t *testing.T) {
	t.Parallel()
	for viaRoot, side := range map[bool]struct{ leftOut, tables []string }{
		false: {[]string{"orders"}, []string{"orders_low", "orders_high"}},
		true:  {[]string{"orders_high", "orders_low"}, []string{"orders"}},
	} {
		t.Run("publish_via_partition_root "+strconv.FormatBool(viaRoot), func(t *testing.T) {
			t.Parallel()
			source, dumped, broker := pgtest.NewDatabase(t), pgtest.NewDatabase(t), harness.Kafka(t)
			source.Exec(t, partitionedOrders+"; INSERT INTO orders SELECT n, 'old' FROM generate_series(1, 200) n")
			source.Exec(t, "CREATE PUBLICATION dbz_publication FOR ALL TABLES WITH (publish_via_partition_root = "+strconv.FormatBool(viaRoot)+")")
			dumped.Exec(t, partitionedOrders)
			capture := harness.CapturePostgres(t, source, nil)
			capture.WaitStreaming(t)
			source.Exec(t, "UPDATE orders SET v = 'new'; DELETE FROM orders WHERE id % 3 = 0; UPDATE orders SET id = id + 1000 WHERE id < 10")
			capture.WaitCaughtUp(t)

			topics := []string{capture.Topic("public.*")}
			config := harness.NewConfig(broker, dumped.URL, topics...)
			for _, table := range side.leftOut {
				topics = append(topics, "!"+capture.Topic("public."+table))
			}
			harness.Command(t, config, "check").Want(t, exitBlocked, "publish_via_partition_root", strconv.Quote(topics[1]))
			harness.Command(t, config, "run", "--drain").Want(t, exitBlocked, "a table and its partition", "publish_via_partition_root")
			if rows := inPostgres(dumped).count(t, "orders"); rows != 0 {
				t.Errorf("the blocked topics have written %d rows", rows)
			}
			config["kafka.topics"] = harness.NewConfig(broker, dumped.URL, topics...)["kafka.topics"]
			harness.Drain(t, config)
			wantEqualTables(t, source, dumped, "orders")

			for _, created := range newReplicas(t, capture.Topic("public.*")) {
				created.drainAndCompare(t, source, side.tables...)
				harness.Command(t, created.config, "check").Want(t, 0, "suspect", "begin with the same row", "publish_via_partition_root")
			}
		})
	}
}

// The settings are those that the manual gives for partitions and for inheritance.
func TestSnapshotsThatSendEachRowOnce(t *testing.T) {
	t.Parallel()
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	const tables = partitionedOrders + "; CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)"
	target.Exec(t, tables)
	source.Exec(t, tables+`; INSERT INTO orders VALUES (1, 'old'), (101, 'old');
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2), (3);
		CREATE PUBLICATION dbz_publication FOR ALL TABLES WITH (publish_via_partition_root = true)`)
	capture := harness.CapturePostgres(t, source, map[string]string{
		"table.exclude.list":                  "public.orders_.*",
		"snapshot.select.statement.overrides": "public.parent",

		"snapshot.select.statement.overrides.public.parent": "SELECT * FROM ONLY public.parent",
	})
	capture.WaitStreaming(t)
	source.Exec(t, "UPDATE orders SET v = 'new'; DELETE FROM child WHERE id = 2")
	capture.WaitCaughtUp(t)
	harness.Drain(t, harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("public.*")))
	wantEqualTables(t, source, target, "orders", "parent", "child")
}

func TestNotificationTopicIsSkipped(t *testing.T) {
	t.Parallel()
	for _, schemas := range []bool{true, false} {
		t.Run("schemas "+strconv.FormatBool(schemas), func(t *testing.T) {
			t.Parallel()
			source, target, broker := pgtest.NewDatabase(t), pgtest.NewDatabase(t), harness.Kafka(t)
			source.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'a')")
			notifications := harness.UniqueName("news")
			capture := harness.CapturePostgres(t, source, map[string]string{
				"notification.enabled.channels": "sink", "notification.sink.topic.name": notifications,
				"value.converter.schemas.enable": strconv.FormatBool(schemas),
			})
			capture.WaitStreaming(t)
			capture.WaitCaughtUp(t)
			target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, note text)")
			config := harness.NewConfig(broker, target.URL, capture.Topic("public.*"), notifications+"*")
			config["target.create"] = "false"
			harness.Command(t, config, "check").Want(t, 0, "feeds no table")
			harness.Drain(t, config)
			wantEqualTables(t, source, target, "items")
			replica{inPostgres(target), broker, config}.wantAtEnd(t, notifications)
		})
	}
}
