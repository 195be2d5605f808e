package worker_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// In these tests the order in which events are made is the source's, and the order in which they are produced is Kafka's.

// sentTo returns a copy of a record for a partition, with the present as its timestamp. For the second time, that is a repeat.
func sentTo(partition int32, record *kgo.Record) *kgo.Record {
	return &kgo.Record{
		Topic: record.Topic, Partition: partition, Key: record.Key, Value: record.Value, Headers: record.Headers, Timestamp: time.Now(),
	}
}

var lsnMember = regexp.MustCompile(`"lsn":\d+`)

// unorderedTruncate is a truncate without a position in the source's log.
func (i *items) unorderedTruncate() *kgo.Record {
	record := i.Truncate()
	record.Value = lsnMember.ReplaceAll(record.Value, []byte(`"lsn":null`))
	return record
}

func TestTruncateSparesLaterRowsAndRemovesLateOnes(t *testing.T) {
	s := newScene(t)
	s.mapTables("soft, deletes: soft")
	hard, soft := s.items("hard", 3), s.items("soft", 3)
	var first, truncates, late []*kgo.Record
	for _, i := range []*items{hard, soft} {
		first = append(first, sentTo(0, i.Create(item(1, "old"))), sentTo(1, i.Create(item(2, "old"))), sentTo(1, i.Create(item(3, "old"))))
		late = append(late, sentTo(2, i.Create(item(4, "late"))), sentTo(2, i.Update(item(4, "__debezium_unavailable_value"))))
		truncates = append(truncates, sentTo(0, i.Truncate()), sentTo(0, i.Create(item(5, "new"))))
		first = append(first, sentTo(1, i.Create(item(2, "again"))), sentTo(1, i.Create(item(6, "new"))))
		late = append(late, sentTo(2, i.Create(item(7, "new"))))
	}
	check := func() {
		t.Helper()
		s.wantRows(hard.table, "2|again", "5|new", "6|new", "7|new")
		s.wantSelected("soft", "id, name, _deleted::int AS gone", "1|old|1", "2|again|0", "3|old|1", "4|late|1", "5|new|0", "6|new|0", "7|new|0")
	}
	s.produce(first...)
	s.drain(0)
	s.produce(truncates...)
	s.command("check").Want(t, 0)
	s.drain(0)
	s.wantRows(hard.table, "2|again", "5|new", "6|new")
	s.produce(late...)
	s.drain(0)
	check()

	lacks(t, s.command("verify").Want(t, 0).Stdout, "keys were not compared")
	s.target.insertItem(hard.table, 3, "back")
	s.erase(hard.table, "id = 6")
	if !onClickHouse { // where a row that is inserted by hand has no version, and stays deleted
		holds(t, s.verify(exitDiffers, hard.Topic()).found(), "1@1")
	}
	s.command("verify", "--repair").Want(t, 0)
	check()

	for _, i := range []*items{hard, soft} {
		s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	}
	s.command("verify").Want(t, exitBlocked, "is being applied")
	s.drain(0)
	check()
}

func TestTruncateDropsNothingOfALogThatBeginsAnew(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	i.insert(1, 0, 5)
	s.produce(sentTo(0, i.Truncate()), sentTo(1, i.Create(item(10, "old log"))))
	s.drain(0)

	restored := events.NewTable(i.Topic(), []string{"id"}, events.BigintColumn("id"), events.TextColumn("name").Nullable())
	s.produce(sentTo(1, restored.Read(item(11, "snapshot"))), sentTo(1, restored.Create(item(12, "new log"))))
	s.drain(0)
	s.wantRows(i.table, "10|old log", "11|snapshot", "12|new log")

	s.produce(sentTo(0, restored.Truncate()), sentTo(1, restored.Create(item(13, "last"))))
	s.drain(0)
	s.wantRows(i.table, "13|last")
	s.wantFound(nil)
}

func TestPostgresTruncateOfSeveralPartitionsIsOneStatement(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 2)
	i.insert(1, 0, 3)
	s.drain(0)
	s.target.exec("CREATE TABLE files AS SELECT pg_relation_filenode('items') AS file")
	s.produce(sentTo(0, i.Truncate()))
	i.insert(0, 3, 4)
	s.drain(0)
	i.without(0, 3).check()
	s.wantSelected("files", "(file <> pg_relation_filenode('items'))::int", "1")
}

func TestTruncateOfARoutedTableOnSeveralPartitions(t *testing.T) {
	s := newScene(t)
	orders := s.items("orders", 2).Topic()
	one, two := sourceTable("orders_1", events.TextColumn("name").Nullable()), sourceTable("orders_2", events.TextColumn("name").Nullable())
	create := func(table *events.Table, id int64, name string) *kgo.Record {
		return sentTo(1, table.Route(orders, table.Create(item(id, name))))
	}
	s.produce(create(two, 1, "kept"), create(one, 1, "gone"))
	late, truncate := create(two, 2, "late"), sentTo(0, one.Route(orders, one.Truncate()))
	s.produce(create(one, 3, "after"))
	s.drain(0)
	s.produce(truncate)
	s.drain(0)
	s.produce(late)
	s.drain(0)
	s.wantRows(s.target.table("orders"), "1|kept|shop.public.orders_2", "2|late|shop.public.orders_2", "3|after|shop.public.orders_1")
	s.command("verify").Want(t, 0)
}

func TestReplayBringsNoTruncatedRowBack(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 2)
	s.produce(sentTo(1, i.refused(1)))
	truncate := sentTo(0, i.Truncate())
	s.produce(sentTo(1, i.refused(2)))
	s.drain(0)
	s.produce(truncate)
	s.drain(0)
	fix()
	s.command("dlq", "replay").Want(t, 0, "settled: 2, kept: 0")
	s.wantRows(i.table, "2|"+refusedName)
}

func TestTruncateOfMoreRowsThanFitInMemory(t *testing.T) {
	const rows = 16_000
	s := newScene(t)
	s.config["memory"] = "64MiB"
	i := s.items("items", 2)
	i.insert(1, 0, rows)
	truncate := sentTo(0, i.Truncate())
	truncate.Timestamp = truncate.Timestamp.Add(-time.Hour) // so that ClickHouse too must delete by key
	i.insert(1, rows-1000, rows)
	s.drain(0)
	s.produce(truncate)
	s.drain(0)
	i.without(0, rows-1000).check()
}

func TestClickHouseTruncateRemovesTheOldPlaceOfAKey(t *testing.T) {
	s := newClickHouseScene(t)
	s.mapTables(`items, create_with: "ORDER BY (name, id)"`)
	i := &items{Table: s.source(sourceTable("items", events.TextColumn("name")), 2), scene: s.scene, table: s.target.table("items")}
	s.produce(sentTo(1, i.Create(item(1, "old"))), sentTo(1, i.Create(item(2, "old"))))
	late, truncate := sentTo(1, i.Create(item(3, "late"))), sentTo(0, i.Truncate())
	truncate.Timestamp = truncate.Timestamp.Add(-time.Hour)
	s.produce(sentTo(1, i.Create(item(1, "new"))))
	s.drain(0)
	s.produce(truncate)
	s.drain(0)
	s.produce(late)
	s.drain(0)
	s.wantRows(i.table, "1|new")
}

func TestTruncateOnSeveralPartitionsInAvro(t *testing.T) {
	s := newScene(t)
	i, registry := s.items("items", 2), harness.NewRegistry(t, nil)
	s.config["schema_registry.url"] = registry.URL
	avro := i.Avro(func(subject, schema string) int { return registry.Register(subject, schema).ID })
	old, truncate, later := avro.Encode(i.Create(item(1, "old"))), avro.Encode(i.Truncate()), avro.Encode(i.Create(item(2, "new")))
	s.produce(sentTo(1, old), sentTo(0, truncate), sentTo(1, later))
	s.drain(0)
	s.produce(sentTo(1, old)) // only its time at the source shows that this is a repeat
	s.drain(0)
	s.wantRows(i.table, "2|new")
}
