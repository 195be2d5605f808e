package worker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

func (s *scene) execAll(statements string) {
	s.t.Helper()
	for _, statement := range pastable.FindAllString(statements, -1) {
		s.target.exec("%s", statement)
	}
}

func texts(id int64, values ...string) events.Row {
	row := rowOf(id)
	for _, value := range values {
		row = append(row, events.Text(value))
	}
	return row
}

// alteredTo gives a table other text columns. Its events go on in the same source log, which orders those of one millisecond.
func alteredTo(table *events.Table, columns ...string) *events.Table {
	all := []events.Column{events.BigintColumn("id")}
	for _, column := range columns {
		all = append(all, events.TextColumn(column).Nullable())
	}
	return table.Altered([]string{"id"}, all...)
}

func TestSwappedColumnBlocks(t *testing.T) {
	type swap struct {
		during, after []string
		rows          [][]string
		want          []string
	}
	inScenes(t, map[string]swap{
		"by its order": {[]string{"qty", "v", "tmp"}, []string{"v", "qty"}, [][]string{{"old", "v", "new"}, {"v", "newer"}},
			[]string{"1|old|v|new", "2|old|v|new", "3|NULL|v|newer"}},
		"by its name": {[]string{"qty", "qty_new"}, []string{"qty"}, [][]string{{"old", "new"}, {"newer"}},
			[]string{"1|old|new", "2|old|new", "3|NULL|newer"}},
		"kept aside": {[]string{"qty", "tmp"}, []string{"was", "qty"}, [][]string{{"old", "new"}, {"old", "newer"}},
			[]string{"1|old|new", "2|old|new", "3|old|newer"}},
	}, func(s *scene, c swap) {
		during := s.source(textShape("t", c.during...), 2)
		s.produce(during.Create(texts(1, c.rows[0]...)))
		s.drain(0)
		// The other partition's older record needs both columns, so it must be written before the topic blocks.
		s.produce(inSecondPartition(during.Create(texts(2, c.rows[0]...))))
		s.produce(alteredTo(during, c.after...).Create(texts(3, c.rows[1]...)))
		renamed, _, _ := strings.Cut(s.blocked(`column "qty"`, "may have taken this column's name"), "if the source has only dropped it")
		s.execAll(renamed)
		s.drain(0)
		s.wantT(c.want...)
		s.wantMarks()
	})
}

func TestCheckOrdersShapesOfOneMillisecondAsTheSourceDid(t *testing.T) {
	s := newScene(t)
	wide := s.source(textShape("t", "v", "gone"), 2)
	records := []*kgo.Record{wide.Create(texts(1, "a", "b")), wide.Create(texts(2, "a", "b"))}
	records = append(records, inSecondPartition(alteredTo(wide, "v").Create(texts(3, "c"))))
	now := time.Now()
	for _, record := range records {
		record.Timestamp = now
		s.produce(record)
		s.drain(0)
	}
	s.target.exec("ALTER TABLE %s DROP COLUMN gone", s.target.table("t"))
	lacks(t, s.command("check").Want(t, 0).Stdout, `"gone"`)
}

func TestSwapOfTheLastColumnUnderAnUnrelatedNameIsSuspect(t *testing.T) {
	s := newScene(t)
	plain := s.source(textShape("t", "qty"), 1)
	s.produce(plain.Create(texts(1, "old")), textShape("t", "qty", "amount").Update(texts(1, "old", "new")), plain.Create(texts(2, "newer")))
	s.drain(0)
	s.wantMark(`column "qty"`, `have lost "amount"`)
	s.wantT("1|old|new", "2|newer|NULL")
}

func TestSwappedColumnMayOnlyHaveBeenDropped(t *testing.T) {
	s := newScene(t)
	s.produce(s.source(textShape("t", "name", "name_suffix"), 1).Create(texts(1, "a", "b")), textShape("t", "name").Create(texts(2, "c")))
	s.paste(finalError(t, s.drain(exitBlocked)))
	s.drain(0)
	s.wantColumns("t", "id bigint, name text, former_name_suffix text")
	s.wantT("1|a|b", "2|c|NULL")
}

func TestChangesThatAlterOlderRowsAreSuspect(t *testing.T) {
	type change struct {
		records []*kgo.Record
		mark    string
	}
	one := func(column events.Column, id int64, value events.Value) *kgo.Record {
		return shapeOf("t", column.Nullable()).Create(rowOf(id, value))
	}
	with, without := textShape("t", "a", "b"), textShape("t", "a")
	inScenes(t, map[string]change{
		"zone": {[]*kgo.Record{
			one(events.TimestampColumn("v"), 1, events.Int(1)), one(events.ZonedTimestampColumn("v"), 2, events.Text("2024-01-01T00:00:00Z")),
		}, "from timestamp(6) to timestamptz"},
		"scale": {[]*kgo.Record{
			one(events.DecimalColumn("v", 9, 4), 1, events.Decimal(1)), one(events.DecimalColumn("v", 9, 2), 2, events.Decimal(1)),
		}, "from decimal(9,4) to decimal(9,2)"},
		"widening": {[]*kgo.Record{one(events.IntegerColumn("v"), 1, events.Int(1)), one(events.BigintColumn("v"), 2, events.Int(1))}, ""},
		"added again": {[]*kgo.Record{with.Create(texts(1, "a", "b")), without.Create(texts(2, "a")), with.Create(texts(3, "a", "b"))},
			"have it again"},
		"moved":     {[]*kgo.Record{with.Create(texts(1, "a", "b")), textShape("t", "b", "a").Create(texts(2, "b", "a"))}, "has moved"},
		"generated": {[]*kgo.Record{with.Read(texts(1, "a", "b")), without.Update(texts(1, "c"))}, "only the snapshot had it"},
		"dropped":   {[]*kgo.Record{with.Read(texts(1, "a", "b")), with.Create(texts(2, "a", "b")), without.Update(texts(1, "c"))}, ""},
	}, func(s *scene, c change) {
		s.source(with, 1)
		s.produce(c.records...)
		s.drain(0)
		if c.mark == "" {
			s.wantMarks()
		} else {
			s.wantMarks(c.mark)
		}
	})
}

func TestChangedTypeIsNoticedAfterARestart(t *testing.T) {
	s := newScene(t)
	s.produce(s.source(shapeOf("t", events.TimestampColumn("at")), 1).Create(rowOf(1, events.Int(1))))
	s.drain(0)
	s.produce(shapeOf("t", events.ZonedTimestampColumn("at")).Create(rowOf(2, events.Text("2024-01-01T00:00:00Z"))))
	s.command("check").Want(t, 0, "will be marked suspect")
	holds(t, s.drain(0), "table suspect")
	s.wantMarks("its type at the source has changed")
}
