package worker

import (
	"testing"
	"time"
)

func TestWriteThatRunsOutOfTimeGetsMore(t *testing.T) {
	size := newWriteSize()
	for try, minutes := range []float64{1, 2, 4, 8, 16, 32, 32} {
		if got := size.timeout(rowCostBytes); got.Minutes() != minutes {
			t.Errorf("try %d may take %s, and not %g minutes", try, got, minutes)
		}
		size.timedOut()
	}
	size.succeeded(rowCostBytes, time.Millisecond)
	if got := size.timeout(rowCostBytes); got != time.Minute {
		t.Errorf("after a success a write may take %s", got)
	}
}

func TestWriteSizeFollowsTheTablesSpeed(t *testing.T) {
	for name, c := range map[string]struct {
		cost int64
		took time.Duration
		want int64
	}{
		"small and quick":    {1, time.Millisecond, firstWriteBytes},
		"a little slow":      {firstWriteBytes, 2 * time.Second, firstWriteBytes * 3 / 4},
		"at most doubled":    {firstWriteBytes, time.Millisecond, firstWriteBytes * 2},
		"at most halved":     {firstWriteBytes, time.Minute, firstWriteBytes / 2},
		"small and yet slow": {1, time.Minute, firstWriteBytes / 2},
	} {
		size := newWriteSize()
		size.succeeded(c.cost, c.took)
		if size.targetBytes != c.want {
			t.Errorf("%s: the next write has %d bytes, want %d", name, size.targetBytes, c.want)
		}
	}
}
