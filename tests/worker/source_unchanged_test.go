package worker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// touchUnsent updates documents whose inserts were never sent.
func (s *healScene) touchUnsent(table *events.Table, first, last int64) []*kgo.Record {
	s.upstream.exec("%s", insertDocuments(table, first, last))
	return s.commit(fmt.Sprintf("UPDATE %s SET n = 1 WHERE id BETWEEN %d AND %d", table.Name().Sanitize(), first, last),
		eachID(first, last, func(id int64) *kgo.Record { return table.Update(touched(id, 1)) })...)
}

func TestUnchangedValuesComeFromTheSource(t *testing.T) {
	s := newHealScene(t)
	plain, hidden, nulled, soft := s.documents("plain", 1), s.documents("hidden", 1), s.documents("nulled", 1), s.documents("soft", 1)
	s.config["tables"] = fmt.Sprintf("[{topic: %s, %s}, {topic: %s, columns: {body: {invalid: set_null}}}, {topic: %s, deletes: soft}]",
		hidden.Topic(), hidingColumns, nulled.Topic(), soft.Topic())
	s.produce(slices.Concat(s.touchUnsent(plain, 1, 2000), s.touchUnsent(hidden, 1, 3), s.touchUnsent(nulled, 1, 3))...)

	// The source is ahead of the topic: a row has changed again, one is gone, and one has left its key to another.
	later := slices.Concat(
		s.commit("UPDATE plain SET body = 'second' WHERE id = 1", plain.Update(events.Row{events.Int(1), events.Int(1), events.Text("second")})),
		s.commit("DELETE FROM plain WHERE id = 2", plain.Delete(touched(2, 1))),
		s.commit("UPDATE plain SET id = 5000 WHERE id = 3", plain.UpdateKey(touched(3, 1), touched(5000, 1))...),
		s.commit("INSERT INTO plain VALUES (3, 7, 'other')", plain.Create(events.Row{events.Int(3), events.Int(7), events.Text("other")})),
	)
	// A key changes to that of a deleted row, whose values the table still has.
	s.fill(soft, 1, 1)
	s.upstream.exec("%s", insertDocuments(soft, 2, 4))
	s.produce(s.commit("DELETE FROM soft WHERE id = 1", soft.Delete(documentRow(1, 0)))...)
	for _, move := range [][2]int64{{2, 1}, {3, 13}, {4, 14}} {
		from, to := move[0], move[1]
		s.produce(s.commit(fmt.Sprintf("UPDATE soft SET id = %d WHERE id = %d", to, from),
			soft.UpdateKey(touched(from, 0), touched(to, 0))...)...)
	}

	w := s.run()
	s.catchUp()
	s.waitMetric(w, 1999, "tailrace_fetched_rows_total", fmt.Sprintf("table=%q", label("plain")))
	if decoded, _ := w.Metric(t, "tailrace_records_total"); decoded > 4*2000 {
		t.Errorf("%v records were decoded for about 2000, so they were not fetched together", decoded)
	}
	s.produce(later...)
	s.produce(s.commit("UPDATE plain SET body = 'third' WHERE id = 1",
		plain.Update(events.Row{events.Int(1), events.Int(1), events.Text("third")}))...)
	s.catchUp()
	s.wantSource("plain")
	s.wantSource("nulled")
	s.wantHashed("hidden")
	var live []string
	for _, row := range s.upstream.rows("soft") {
		live = append(live, row+either("|f", ""))
	}
	s.wantRows(s.target.table("soft"), live...)
	lacks(t, w.Log(t), "partition paused")
}

func TestUnchangedValuesBeyondMemory(t *testing.T) {
	s := newHealScene(t)
	s.config["memory"] = "64MiB"
	table := s.documents("large", 1)
	records := s.touchUnsent(table, 1, 60)
	s.upstream.exec("UPDATE large SET body = body || repeat('x', 60000)")
	s.produce(records...)
	lacks(t, s.drain(0), "partition paused")
	s.wantSource("large")
}

func TestUnchangedValuesWaitForConsentAndForTheSource(t *testing.T) {
	s := newHealScene(t)
	table, other, kept := s.documents("masked", 1), s.documents("other", 1), s.documents("kept", 1)
	s.config["tables"] = fmt.Sprintf("[{topic: %s, deletes: ignore}]", kept.Topic())
	s.settings.Store("column.mask.with.3.chars", "public.masked.body")
	s.isAway.Store(true)
	s.produce(s.touchUnsent(table, 1, 2)...)
	s.produce(s.touchUnsent(kept, 1, 1)...)
	s.upstream.exec("DELETE FROM kept")
	s.fill(other, 1, 3)

	w := s.run()
	remedy := s.waitEvent(w, "partition paused", table.Topic(), "no row to take it from", "does not answer")["remedy"]
	if !strings.HasPrefix(remedy, "to take the rows from the source: "+repairOf(table)) {
		t.Errorf("the remedy does not begin with the repair: %s", remedy)
	}
	s.waitRows("other", 3)

	s.isAway.Store(false)
	s.waitEvent(w, "partition paused", table.Topic(), "column.mask.with.3.chars may hide values")
	s.waitEvent(w, "partition paused", kept.Topic(), "it no longer has the row")
	s.wantRows(s.target.table("masked"))

	s.settings.Delete("column.mask.with.3.chars")
	s.waitRows("masked", 2)
	s.wantSource("masked")
	s.wantSource("other")
}
