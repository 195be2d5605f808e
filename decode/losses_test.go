package decode_test

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/internal/synth"
)

func TestWatchingDefaultsDoesNotAllocate(t *testing.T) {
	table := synth.NewTable("a.b.c", []string{"id"}, synth.BigintColumn("id"),
		synth.DoubleColumn("a").Default(synth.Raw("1.5")).Nullable(), synth.IntegerColumn("b").Default(synth.Int(7)).Nullable())
	record := table.Read(synth.Row{synth.Int(1), synth.Raw("2.5"), synth.Int(7)})
	stream := decode.New(decode.Options{Applies: true}).NewStream()
	var c change.Change
	if count := testing.AllocsPerRun(100, func() { must(t, stream.Decode(record, &c)) }); count > 0 || c.Suspicion.Column != "b" {
		t.Errorf("a record takes %v allocations, and raises %+v", count, c.Suspicion)
	}
}

func TestEachTypeWithoutAPlaceholderIsSuspectInTurn(t *testing.T) {
	columns := []synth.Column{
		synth.BigintColumn("id"), synth.IntegerColumn("plain").Nullable(),
		synth.TextColumn("texts").Array().Nullable(), synth.DateColumn("dates").Array().Nullable(),
		synth.UUIDColumn("ids").Array().Nullable(), synth.BigintColumn("longs").Array().Nullable(),
		synth.DoubleColumn("a").Array().Nullable(), synth.TimestampColumn("b").Array().Nullable(), synth.SmallintColumn("c").Array().Nullable(),
		synth.DoubleColumn("v").Array().Nullable(),
	}
	row := slices.Repeat(synth.Row{synth.Null()}, len(columns))
	row[0] = synth.Int(1)
	update := synth.NewTable("a.b.c", []string{"id"}, columns...).Update(row)
	update.Headers = nil // they would have the decoder store a note
	stream := decode.New(withV(decode.Options{Applies: true}, decode.ColumnOptions{Drop: true})).NewStream()
	var suspects []string
	for range 4 {
		var c change.Change
		must(t, stream.Decode(update, &c))
		suspects = append(suspects, c.Suspicion.Column)
	}
	if want := []string{"a", "b", "c", "a"}; !slices.Equal(suspects, want) {
		t.Errorf("the suspects are %q, want %q", suspects, want)
	}
}
