package worker_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const partitionedOrders = `CREATE TABLE orders (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
	CREATE TABLE orders_low PARTITION OF orders FOR VALUES FROM (0) TO (10);
	CREATE TABLE rest PARTITION OF orders DEFAULT PARTITION BY LIST (id); CREATE TABLE orders_high PARTITION OF rest DEFAULT`

// snapshotPartitioned produces what stock Debezium does: the snapshot twice, and changes only for the partitions.
func (s *scene) snapshotPartitioned() (parent, low, high *items) {
	parent, low, high = s.items("orders", 1), s.items("orders_low", 1), s.items("orders_high", 1)
	s.produce(parent.Read(item(1, "old")), parent.Read(item(2, "old")), parent.Read(item(11, "old")),
		low.Read(item(1, "old")), low.Read(item(2, "old")), high.Read(item(11, "old")),
		low.Update(item(1, "new")), low.Delete(item(2, "")), high.Update(item(11, "new")))
	return parent, low, high
}

func TestPostgresTopicsOfATableAndItsPartitionBlock(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(partitionedOrders)
	s.snapshotPartitioned()
	report := s.command("check").Want(t, exitBlocked,
		`"!shop.public.orders_high", "!shop.public.orders_low"  or, if it has not: "!shop.public.orders"`)
	equal(t, "the number of blocked topics", strings.Count(report.Stdout, "feed a table and its partition"), 3)
	holds(t, finalError(t, s.drain(exitBlocked)), "publish_via_partition_root")
	s.wantRows("orders")

	s.config["kafka.topics"] = `["shop.*", "!shop.public.orders"]`
	s.drain(0)
	s.wantRows("orders", "1|new", "11|new")
}

func TestPostgresRepairSparesATableThatTwoTopicsFeed(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(partitionedOrders)
	parent := s.items("orders", 1)
	s.produce(parent.Read(item(1, "old")), parent.Read(item(2, "old")))
	s.drain(0)
	low := s.items("orders_low", 1)
	s.produce(low.Update(item(1, "new")), low.Delete(item(2, "")))
	s.target.exec("UPDATE orders SET name = 'new'; DELETE FROM orders WHERE id = 2")

	s.command("verify", "--repair", parent.Topic()).Want(t, exitBlocked, "publish_via_partition_root")
	s.wantRows("orders", "1|new")
}

func TestPostgresPartitionBlocksWhileAnotherGroupFeedsItsParent(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(partitionedOrders)
	parent, low := s.items("orders", 1), s.items("orders_low", 1)
	s.produce(parent.Read(item(11, "a")), low.Read(item(1, "b")))
	s.config["kafka.topics"] = "[shop.public.orders]"
	s.drain(0)
	first := s.config.Group()
	s.config["kafka.topics"], s.config["kafka.group"] = "[shop.public.orders_low]", harness.UniqueName("group")
	remedy := finalError(t, s.drain(exitBlocked))
	holds(t, remedy, "a table and its partition", first)
	s.paste(remedy)
	s.drain(0)
	s.wantRows("orders", "11|a", "1|b")
}

func TestCreatedTablesOfAPartitionedSourceAreSuspect(t *testing.T) {
	s := newScene(t)
	parent, low, _ := s.snapshotPartitioned()
	unrelated, notes := s.items("people", 1), s.items("people_notes", 1)
	s.produce(unrelated.Read(item(1, "a person")), notes.Read(item(1, "a note")))
	holds(t, s.drain(0), "table suspect")
	const cause = "begin with the same row"
	report := s.command("check").Want(t, 0, cause, "publish_via_partition_root", "dismiss "+parent.Topic()+"`", "dismiss "+low.Topic()+"`")
	lacks(t, report.Stdout, "dismiss "+unrelated.Topic())

	s.command("dismiss", parent.Topic()).Want(t, 0)
	s.command("dismiss", low.Topic()).Want(t, 0)
	s.drain(0)
	lacks(t, s.command("check").Want(t, 0).Stdout, cause)
}

func TestPostgresRowOfAnInheritingTableIsNotItsParents(t *testing.T) {
	s := newPostgresScene(t)
	parent := s.items("parent", 1)
	s.target.create("parent", "name text")
	s.target.exec("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)")
	s.produce(parent.Create(item(1, "a")), parent.Create(item(2, "b")), parent.Create(item(3, "c")), parent.Delete(item(3, "")))
	s.drain(0)
	s.target.exec("DELETE FROM parent WHERE id = 2; INSERT INTO child VALUES (1, 'own'), (2, 'b'), (3, 'c')")
	equal(t, "the table's rows", s.verify(exitDiffers).TableRows, 1)
	s.wantFixed("missing 0@1")
	s.wantRows("parent", "1|a", "2|b", "1|own", "2|b", "3|c")
	s.wantRows("child", "1|own", "2|b", "3|c")

	s.config["target.triggers"] = "fire"
	s.target.exec(shoutTrigger, "parent")
	s.command("verify", "--repair").Want(t, exitBlocked, "a trigger may send")
}
