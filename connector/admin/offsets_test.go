package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

func TestMovesShowNewAndRemovedPositions(t *testing.T) {
	at := func(offset int64) writer.Stored { return writer.Stored{Position: offsets.Position{NextOffset: offset}} }
	id := func(number int32) offsets.Partition { return offsets.Partition{Topic: "t", Number: number} }
	got := movesBetween("t", states{0: at(5), 2: at(7), 3: at(9)}, states{0: at(1), 1: at(0), 2: {Gone: true}})
	if want := []Move{{id(0), 5, 1}, {id(1), -1, 0}, {id(2), 7, -1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestResetSaysWhatItMisses(t *testing.T) {
	topic := &preflight.Topic{Positions: map[int32]offsets.Position{0: {NextOffset: 5}}}
	for _, c := range []struct {
		to      int64
		hasRows bool
		want    string
	}{
		{0, false, ""},
		{2, true, ""},
		{2, false, "an empty table at offset 2"},
		{8, true, "offsets 5 to 7"},
	} {
		got := missedByReset(topic, map[int32]int64{0: c.to}, c.hasRows)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
