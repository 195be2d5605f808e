package worker_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestClickHouseTakesOneInsertATableAndOneARoundForPositions(t *testing.T) {
	s := newClickHouseScene(t)
	s.config["flush.interval"] = "1h"
	var tables []*items
	for n := range 6 {
		tables = append(tables, s.items(fmt.Sprint("items", n), 3))
	}
	s.drain(0)
	started := len(s.target.gateway.requests(s.positionInsert))
	for _, i := range tables {
		for partition := range int64(3) {
			i.insert(int32(partition), 10*partition, 10*partition+10)
		}
	}
	w := s.run()
	s.waitMetric(w, 180, "tailrace_records_total")
	// The first write to end makes a round of its own. All that end during it belong to the next.
	release := s.target.gateway.holdFirst(s.positionInsert)
	w.Signal(t, syscall.SIGTERM)
	s.waitMetric(w, 180, "tailrace_flush_rows_total")
	release()
	w.WantExit(t, 0)
	for _, i := range tables {
		i.check()
		equal(t, "the number of inserts into "+i.table, len(s.target.gateway.requests(s.insertInto(i.table))), 1)
	}
	if inserts := len(s.target.gateway.requests(s.positionInsert)) - started; inserts > 2 {
		t.Errorf("two rounds took %d inserts of positions", inserts)
	}
	equalOffsets(t, "positions", s.positions(), s.broker.EndOffsets(t, s.topics...))
}

func TestClickHouseReadsUnchangedCellsInOneQuery(t *testing.T) {
	s := newClickHouseScene(t)
	s.config["flush.interval"] = "1h"
	y := scenario{name: "articles", partitions: 3}
	set := s.scenarioSet([]scenario{y})
	readBack := func(r request) bool { return r.reads(s.table(y)) }
	const rows = 900
	for n, body := range []func(int) string{func(id int) string { return fmt.Sprintf(`"text %d"`, id) },
		func(int) string { return unavailable }} {
		var records []*kgo.Record
		for id := range rows {
			record := articles.update(id, fmt.Sprintf(`"body":%s,"n":%d`, body(id), n)).record(y.topic())
			record.Partition, records = int32(id%3), append(records, record)
		}
		s.produce(records...)
		w := s.run()
		s.waitMetric(w, rows, "tailrace_records_total")
		s.stop(w)
		equal(t, "the number of queries", len(s.target.gateway.requests(readBack)), n)
	}
	for id := range rows {
		set.scenarios[0].rows = append(set.scenarios[0].rows, fmt.Sprintf("%d|text %[1]d|1", id))
	}
	set.conclude()
}

func TestClickHouseTooManyPartsIsWaitedOut(t *testing.T) {
	s := newClickHouseScene(t)
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE items %s", laidOut("id Int64, name String", "ORDER BY id SETTINGS parts_to_throw_insert = 2"))
	s.target.exec("SYSTEM STOP MERGES items")
	w := s.run()
	for id := range int64(2) {
		i.insert(0, id, id+1)
		s.catchUp()
	}
	i.insert(0, 2, 50)
	w.WaitLog(t, "merges are behind")
	i.without(2, 50).check()

	s.target.exec("SYSTEM START MERGES items")
	s.target.exec("OPTIMIZE TABLE items FINAL")
	s.catchUp()
	i.check()
	lacks(t, w.Log(t), "ERROR")
}

func TestClickHouseTooManyPartitionsMakesInsertsSmaller(t *testing.T) {
	s := newClickHouseScene(t)
	i := s.items("items", 2)
	s.target.exec("CREATE TABLE items %s", laidOut("id Int64, name String", "PARTITION BY id ORDER BY id"))
	i.insert(0, 0, 250)
	i.insert(1, 250, 300)
	lacks(t, s.drain(0), "ERROR")
	i.check()
	if inserts := len(s.target.gateway.requests(s.insertInto(i.table))); inserts > 20 {
		t.Errorf("300 partitions took %d inserts", inserts)
	}
}

func TestClickHouseConstraintIsolatesOneRecord(t *testing.T) {
	o := typedOrigin("postgresql", "n int32")
	checked := laidOut("id Int64, n Nullable(Int32), CONSTRAINT positive CHECK ifNull(n, 1) > 0", "ORDER BY id")
	records := []message{o.create(1, `"n":1`), o.create(2, `"n":-1`), o.create(3, `"n":3`)}
	newClickHouseScene(t).scenarioSet([]scenario{
		{
			name: "refused", definition: checked, records: records,
			rows: []string{"1|1"}, pauses: []string{`"offset":1`, `"column":"n"`, "positive"}, settled: []string{"1|1", "2|NULL", "3|3"},
			differs: "different 0@1 [n]",
		},
		{
			name: "deletes pass", definition: laidOut("id Int64, n Int32, CONSTRAINT positive CHECK n > 0 OR _deleted", "ORDER BY id"),
			records: []message{records[0], records[2], o.delete(1)}, rows: []string{"3|3"},
		},
		{
			name: "a refused delete says why", definition: laidOut("id Int64, n Int32, CONSTRAINT positive CHECK n > 0", "ORDER BY id"),
			records: []message{records[2], o.delete(1)}, rows: []string{"3|3"}, pauses: []string{`"offset":1`, "positive", "OR `_deleted`"},
		},
	}).together()
}

func TestClickHouseTableAlteredUnderAWorker(t *testing.T) {
	s := newClickHouseScene(t)
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	w := s.run()
	for n, kind := range []string{"Nullable(String)", "LowCardinality(Nullable(String))"} {
		s.target.exec("ALTER TABLE items MODIFY COLUMN name %s", kind)
		i.insert(0, int64(n), int64(n)+1)
		s.catchUp()
	}
	i.check()
	lacks(t, w.Log(t), "ERROR")
}
