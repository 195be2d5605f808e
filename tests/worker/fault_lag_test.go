package worker_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (s *scene) waitLag(w *harness.Worker, records float64, hours int, labels ...string) {
	s.t.Helper()
	s.waitMetric(w, records, "tailrace_lag_records", labels...)
	harness.Eventually(s.t, func() error {
		if seconds, found := w.Metric(s.t, "tailrace_lag_seconds", labels...); !found || int(seconds/3600) != hours {
			return fmt.Errorf("the lag of %v is %v seconds (found: %t), want %d hours", labels, seconds, found, hours)
		}
		return nil
	})
}

func TestLagIsTrueWhileTheTargetIsDown(t *testing.T) {
	t.Parallel()
	target, crash, restart := newStoppableTarget(t)
	s := newSceneOn(t, target)
	i, now := s.items("items", 2), time.Now()
	s.produce(i.createAt(0, now.Add(-9*time.Hour)))
	i.insert(1, 1, 6)
	first := s.run()
	harness.Eventually(t, func() error {
		if got := s.committed(); !maps.Equal(got, s.broker.EndOffsets(t, i.Topic())) {
			return fmt.Errorf("the committed offsets are %v", got)
		}
		return nil
	})
	s.waitLag(first, 0, 0)
	if at, _ := first.Metric(t, "tailrace_last_commit_timestamp_seconds", `partition="0"`); int64(at) < now.Unix() ||
		int64(at) > time.Now().Unix() {
		t.Errorf("the last commit was at %v, and the test began at %d", at, now.Unix())
	}

	crash()
	s.produce(i.createAt(10, now.Add(-3*time.Hour)), i.createAt(11, now.Add(-time.Hour)))
	i.insert(1, 20, 27)
	wantTheBacklog := func(w *harness.Worker) {
		t.Helper()
		s.waitLag(w, 2, 3, `partition="0"`)
		s.waitLag(w, 7, 0, `partition="1"`)
		s.waitMetric(w, 1, "tailrace_waiting", `server="target"`)
		s.waitMetric(w, 0, "tailrace_waiting", `server="kafka"`)
		for _, probe := range []string{"/healthz", "/readyz"} {
			status, _ := w.Get(t, probe)
			equal(t, probe, status, http.StatusOK)
		}
	}
	wantTheBacklog(first)

	// The second worker never sees the stored positions. Once it has joined, nothing of its partition is left at the first.
	second := s.run()
	taken := s.waitEvent(second, "partitions assigned")["partitions"]
	label := `partition="` + strings.Trim(strings.TrimPrefix(taken, i.Topic()), "[]") + `"`
	harness.Eventually(t, func() error {
		if _, metrics := first.Get(t, "/metrics"); strings.Contains(metrics, label) || !strings.Contains(metrics, "partition=") {
			return fmt.Errorf("%s does not show exactly the partition that it has kept", first)
		}
		return nil
	})
	equal(t, "having counted a second rebalance", s.metric(first, "tailrace_rebalances_total") > 1, true)
	s.stop(first)
	wantTheBacklog(second)

	restart()
	s.waitLag(second, 0, 0)
	s.waitMetric(second, 0, "tailrace_waiting")
	i.check()
}
