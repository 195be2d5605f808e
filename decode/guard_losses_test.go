package decode_test

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/events"
)

func TestWatchingDefaultsDoesNotAllocate(t *testing.T) {
	table := events.NewTable("a.b.c", []string{"id"}, events.BigintColumn("id"),
		events.DoubleColumn("a").Default(events.Raw("1.5")).Nullable(), events.IntegerColumn("b").Default(events.Int(7)).Nullable())
	record := table.Read(events.Row{events.Int(1), events.Raw("2.5"), events.Int(7)})
	stream := decode.New(decode.Options{Applies: true}).NewStream()
	var c change.Change
	if count := testing.AllocsPerRun(100, func() { must(t, stream.Decode(record, 0, &c)) }); count > 0 || c.Suspicion.Column != "b" {
		t.Errorf("a record takes %v allocations, and raises %+v", count, c.Suspicion)
	}
}

func TestEachTypeWithoutAPlaceholderIsSuspectInTurn(t *testing.T) {
	columns := []events.Column{
		events.BigintColumn("id"), events.IntegerColumn("plain").Nullable(),
		events.TextColumn("texts").Array().Nullable(), events.DateColumn("dates").Array().Nullable(),
		events.UUIDColumn("ids").Array().Nullable(), events.BigintColumn("longs").Array().Nullable(),
		events.DoubleColumn("a").Array().Nullable(), events.TimestampColumn("b").Array().Nullable(),
		events.SmallintColumn("c").Array().Nullable(),
		events.DoubleColumn("v").Array().Nullable(),
	}
	row := slices.Repeat(events.Row{events.Null()}, len(columns))
	row[0] = events.Int(1)
	update := events.NewTable("a.b.c", []string{"id"}, columns...).Update(row)
	update.Headers = nil // they would have the decoder store a note
	stream := decode.New(withV(decode.Options{Applies: true}, decode.ColumnOptions{Drop: true})).NewStream()
	var suspects []string
	for range 4 {
		var c change.Change
		must(t, stream.Decode(update, 0, &c))
		suspects = append(suspects, c.Suspicion.Column)
	}
	if want := []string{"a", "b", "c", "a"}; !slices.Equal(suspects, want) {
		t.Errorf("the suspects are %q, want %q", suspects, want)
	}
}
