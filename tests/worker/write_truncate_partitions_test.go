package worker_test

import (
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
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

	lacks(t, s.command("verify").Want(t, 0).Stdout, "not judged")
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

func TestTruncateSurvivesACrashAtEachStep(t *testing.T) {
	steps := map[string]func(*scene) string{
		"the note":    func(s *scene) string { return either("tailrace.notes", s.target.table("tailrace_notes")) },
		"the fence":   (*scene).positionsTable,
		"the deletes": func(s *scene) string { return s.target.table("items") },
	}
	inScenes(t, steps, func(s *scene, tableOf func(*scene) string) {
		s.config["kafka.session_timeout"] = "3s"
		s.mapTables("items, deletes: soft") // PostgreSQL's writes are held by a constraint, which a delete would pass
		i := s.items("items", 2)
		s.produce(sentTo(1, i.Create(item(1, "old"))))
		late, truncate := sentTo(1, i.Create(item(2, "late"))), sentTo(0, i.Truncate())
		s.produce(sentTo(1, i.Create(item(3, "new"))))
		s.drain(0)
		s.produce(truncate)
		release := s.target.holdWrites(tableOf(s))
		w := s.run()
		s.waitHeld(1)
		w.Kill(s.t)
		release()
		s.produce(late)
		s.drain(0)
		s.wantSelected("items", "id, name, _deleted::int AS gone", "1|old|1", "2|late|1", "3|new|0")
	})
}

func TestFrozenWorkerWritesNoRowFromBeforeATruncate(t *testing.T) {
	s := newScene(t)
	s.config["kafka.session_timeout"] = "3s"
	i := s.items("items", 2)
	i.insert(1, 0, 2)
	frozen := s.run()
	s.catchUp()

	var release func()
	switch d := s.target.(type) {
	case *postgresTarget:
		release = d.begin("SELECT FROM tailrace.positions FOR UPDATE")
	case *clickHouseTarget:
		release = d.gateway.holdFirst(func(r request) bool { return r.insertsInto(i.table) })
	}
	old := i.Create(item(2, "old"))
	truncate := sentTo(0, i.Truncate())
	i.insert(1, 3, 4)
	repeat := sentTo(1, old)
	repeat.Timestamp = repeat.Timestamp.Add(time.Second)
	s.produce(repeat)
	s.waitHeld(1)
	frozen.Signal(t, syscall.SIGSTOP)
	if !onClickHouse {
		release() // the lock would hold up the successor too
	}
	s.produce(truncate)
	s.drain(0)
	i.without(0, 2).check()

	release()
	frozen.Signal(t, syscall.SIGCONT)
	i.insert(1, 4, 5)
	s.catchUp()
	s.stop(frozen)
	i.without(0, 2).check()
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

func TestTruncateBlocksIfLaterRecordsMayHaveExpired(t *testing.T) {
	s := newScene(t)
	l := s.timeline(2)
	s.broker.Configure(t, l.Topic(), map[string]string{"retention.bytes": "1000000000"})
	l.produce(1, l.Create(item(1, "old")))
	truncate := l.Truncate()
	truncate.Timestamp = l.clock
	l.produce(1, l.Create(item(2, "expired")), l.Create(item(3, "new")))
	s.drain(0)
	l.expire(1, 2)
	s.produce(truncate)
	holds(t, finalError(t, s.drain(exitBlocked)), "retention may have removed", "offsets skip")
	s.wantRows(l.table, "1|old", "2|expired", "3|new")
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
