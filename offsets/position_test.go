package offsets

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestVersionsRiseWhateverTheClocksDo(t *testing.T) {
	timestamps := rapid.OneOf(rapid.Int64Range(-1, 3), rapid.Int64Range(1.7e12, 1.7e12+3), rapid.Int64Range(1<<43-2, 1<<43+1),
		rapid.Just[int64](math.MaxInt64))
	gaps := rapid.OneOf(rapid.Int64Range(0, 2), rapid.Int64Range(1<<20-2, 1<<20+1))
	rapid.Check(t, func(t *rapid.T) {
		var position Position
		for range 50 {
			next := position.After(position.NextOffset+gaps.Draw(t, "gap"), 0, timestamps.Draw(t, "timestamp"))
			if next.LastVersion <= position.LastVersion {
				t.Fatalf("%d follows %d", next.LastVersion, position.LastVersion)
			}
			position = next
		}
	})
}

func TestARewindRaisesNoVersionUntilTheOldOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		timestamps := rapid.SliceOfN(rapid.Int64Range(-1, 5), 20, 20).Draw(t, "timestamps")
		var position Position
		var first []uint64 // each record's version when it was first read
		for range 4 {
			for end := rapid.Int64Range(position.NextOffset, 20).Draw(t, "end"); position.NextOffset < end; {
				offset := position.NextOffset
				position = position.After(offset, 0, timestamps[offset])
				version := position.LastVersion
				switch {
				case int(offset) < len(first) && version > first[offset]:
					t.Fatalf("offset %d had version %d, and now has %d", offset, first[offset], version)
				case int(offset) == len(first) && offset > 0 && version <= first[offset-1]:
					t.Fatalf("the new offset %d has version %d, after %d", offset, version, first[offset-1])
				case int(offset) == len(first):
					first = append(first, version)
				}
			}
			position = position.MovedTo(rapid.Int64Range(0, position.NextOffset).Draw(t, "rewind"))
		}
	})
}

// Versions are stored, so the formula can never change.
func TestVersionFormula(t *testing.T) {
	for _, c := range []struct {
		previous          uint64
		offset, timestamp int64
		want              uint64
	}{
		{0, 7, 1700000000000, 1782579200000000007},
		{1782579200000000007, 8, 5, 1782579200000000008},
		{1782579200001048575, 1 << 20, 1700000000000, 1782579200001048576},
		{0, 0, -1, 1048576},
		{0, 3, 1 << 43, 3},
	} {
		if got := (Position{LastVersion: c.previous}).After(c.offset, 0, c.timestamp).LastVersion; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestCheck(t *testing.T) {
	log := Log{TopicID: [16]byte{1}, PartitionCount: 3, StartOffset: 10, EndOffset: 20}
	other := func(id byte, count int32) Position {
		return Log{TopicID: [16]byte{id}, PartitionCount: count}.PositionAt(15)
	}
	for position, want := range map[Position]Break{
		log.PositionAt(10): Intact, log.PositionAt(20): Intact, other(0, 3): Intact,
		log.PositionAt(9): Expired, log.PositionAt(21): Truncated, other(2, 3): Recreated, other(1, 2): Intact,
	} {
		if got := log.Check(position); got != want {
			t.Errorf("%+v: got %d, want %d", position, got, want)
		}
	}
}
