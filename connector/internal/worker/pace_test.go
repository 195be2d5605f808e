package worker

import (
	"context"
	"log/slog"
	"testing"

	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/spill"
)

func TestWriteThatRunsOutOfTimeGetsMore(t *testing.T) {
	w := &worker{jobContext: t.Context()}
	w.Log, w.Metrics = slog.New(slog.DiscardHandler), monitor.NewMetrics("", spill.NewStore(t.TempDir(), 0))
	job := &write{feed: &feed{}, weight: rowWeight}
	for try, minutes := range []float64{1, 2, 4, 8, 16, 32, 32} {
		w.writeFailed(job, context.Canceled, false) // any other failure earns none
		if got := job.weight.timeout(job.feed.timeouts); got.Minutes() != minutes {
			t.Errorf("try %d may take %s, and not %g minutes", try, got, minutes)
		}
		w.writeFailed(job, context.DeadlineExceeded, true)
	}
}
