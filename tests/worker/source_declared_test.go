package worker_test

import (
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestTimestampDeclaredAsUTCIsComparedWithTheSource(t *testing.T) {
	s := newHealScene(t)
	s.config["tables"] = "[{topic: '*', columns: {at: {type: timestamptz}}}]"
	table := events.NewTable("shop.public.visits", []string{"id"}, events.BigintColumn("id"), events.TimestampColumn("at"))
	s.upstream.exec("%s", s.source(table, 1).CreateSQL(table.Name()))
	s.produce(s.commit("INSERT INTO visits VALUES (1, '2024-03-31 02:30')",
		table.Create(events.Row{events.Int(1), events.Timestamp(time.Date(2024, 3, 31, 2, 30, 0, 0, time.UTC))}))...)
	s.drain(0)
	harness.Command(t, s.config, "verify", "--source", "--idle", "--json").Want(t, 0, `"equal"`)

	s.upstream.exec("UPDATE visits SET at = at + '1 microsecond'")
	harness.Command(t, s.config, "verify", "--source", "--idle", "--json").Want(t, 1, `"differs"`)
}
