package chunk

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
)

// What folding leaves in a table is shown against real databases, in the writers' tests.

func TestSplitKeepsARecordsChangesTogether(t *testing.T) {
	for _, moves := range [][]bool{{true}, {false}, {true, true}, {true, false}, {false, true}, {false, true, false}, {true, true, true}} {
		c := New(offsets.Partition{}, offsets.Position{}, spill.NewStore(t.TempDir(), 0))
		var want []int
		for offset, moved := range moves {
			entry, changes := &Entry{key: []byte("new"), row: NullField}, 1
			if moved {
				entry.formerKey, changes = []byte("old"), 2
			}
			if err := c.Add(entry, c.To.After(int64(offset), 0, 0)); err != nil {
				t.Fatal(err)
			}
			want = append(want, changes)
		}
		var got []int
		for queue := []*Chunk{c}; len(queue) > 0; {
			first := queue[0]
			if rest := first.Split(); rest != nil {
				queue = slices.Insert(queue, 1, rest)
				continue
			}
			if offset := int64(len(got)); first.From.NextOffset != offset || first.To.NextOffset != offset+1 {
				t.Errorf("%v: piece %d leads from %d to %d", moves, offset, first.From.NextOffset, first.To.NextOffset)
			}
			got, queue = append(got, first.Len()), queue[1:]
			first.Close()
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v: the pieces have %v changes, want %v", moves, got, want)
		}
	}
}
