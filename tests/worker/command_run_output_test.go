package worker_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (s *scene) waitStatus(w *harness.Worker, path string, want int) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if status, body := w.Get(s.t, path); status != want {
			return fmt.Errorf("%s gives %d, want %d: %s", path, status, want, body)
		}
		return nil
	})
}

func TestMetrics(t *testing.T) {
	s := newScene(t)
	i, release := s.heldItems(2)
	i.insert(0, 0, 30)
	i.insert(1, 30, 42)
	w := s.run()
	topic := fmt.Sprintf("topic=%q", i.Topic())
	s.waitMetric(w, 30, "tailrace_lag_records", topic, `partition="0"`)
	s.waitMetric(w, 12, "tailrace_lag_records", topic, `partition="1"`)
	i.insert(1, 42, 50)
	s.waitMetric(w, 20, "tailrace_lag_records", topic, `partition="1"`)

	release()
	s.waitMetric(w, 0, "tailrace_lag_records")
	s.waitMetric(w, 50, "tailrace_records_total", "table=")
	s.waitMetric(w, 50, "tailrace_flush_rows_total", "table=")
	for name, want := range map[string]float64{"tailrace_build_info": 1, "tailrace_retries_total": 0, "tailrace_partition_stopped": 0} {
		equal(t, name, s.metric(w, name), want)
	}
	for _, name := range []string{"tailrace_flush_bytes_total", "tailrace_flush_duration_seconds_count",
		"go_goroutines", "process_start_time_seconds"} {
		equal(t, name+" > 0", s.metric(w, name) > 0, true)
	}
	_, metrics := w.Get(t, "/metrics")
	lacks(t, metrics, private)
}

func TestStatusLineComesByItselfAndAtExit(t *testing.T) {
	s := newScene(t)
	i, release := s.heldItems(1)
	i.insert(0, 0, 37)
	w := s.run()
	s.waitEvent(w, "status", `"lag":37`)
	release()
	s.catchUp()
	s.stop(w)
	s.waitEvent(w, "status", `"lag":0`)
}

func TestLogFormats(t *testing.T) {
	t.Parallel()
	textLine := regexp.MustCompile(`^time=\S+ level=[A-Z]+ msg=`)
	for format, wellFormed := range map[string]func(string) bool{
		"text": textLine.MatchString,
		"json": func(line string) bool {
			var event struct {
				Time       time.Time
				Level, Msg string
			}
			return json.Unmarshal([]byte(line), &event) == nil && !event.Time.IsZero() && event.Level != "" && event.Msg != ""
		},
	} {
		t.Run(format, func(t *testing.T) {
			s := newScene(t)
			s.config["log.format"], s.config["log.level"] = format, "debug"
			s.items("items", 1).insert(0, 0, 5)
			w := s.run("--drain")
			w.WantExit(t, 0)
			// Off a terminal there is no progress, only the log.
			lacks(t, w.Log(t), "\r", "\x1b")
			equal(t, "standard output", w.Stdout(t), "")
			holds(t, w.Log(t), "listening", "partitions assigned", "status", "stopped")
			for line := range strings.Lines(w.Log(t)) {
				equal(t, "the form of "+line, wellFormed(line), true)
			}
		})
	}
}

func TestLogLevel(t *testing.T) {
	s := newScene(t)
	s.config["log.level"] = "error"
	s.items("items", 1).insert(0, 0, 5)
	equal(t, "the log", s.drain(0), "")
}
