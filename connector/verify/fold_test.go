package verify

import (
	"math"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

func TestKeyRangesCoverEveryHash(t *testing.T) {
	parts, err := allKeys.split(1000, 300)
	if err != nil || len(parts) != 7 || parts[0].first != 0 || parts[6].last != math.MaxUint64 {
		t.Fatalf("got %v, %v", parts, err)
	}
	for i := 1; i < len(parts); i++ {
		if parts[i].first != parts[i-1].last+1 {
			t.Errorf("%v does not follow %v", parts[i], parts[i-1])
		}
	}
	if _, err := allKeys.split(1_000_000, 1); err == nil {
		t.Error("a split that needs two million passes was accepted")
	}
}

func TestFoldOrdersPartitionsByTimestamp(t *testing.T) {
	b := &binding{shape: &change.Shape{Columns: []change.Column{{Name: "id"}}}}
	upsert := func(partition int32, millis int64) *state {
		at := timedRecord{recordID{Partition: partition}, millis}
		return (&state{Step: chunk.Step{Row: chunk.NullField}, timedRecord: at, oldest: at, binding: b}).clone()
	}
	earlyFirst, lateFirst := upsert(0, 100), upsert(1, 200)
	if !earlyFirst.fold(upsert(1, 200)) || lateFirst.fold(upsert(0, 100)) {
		t.Error("fold is wrong about which state is newer")
	}
	for _, s := range []*state{earlyFirst, lateFirst} {
		if s.Partition != 1 || !s.elsewhere.exists {
			t.Errorf("got partition %d, elsewhere %+v", s.Partition, s.elsewhere)
		}
	}
}
