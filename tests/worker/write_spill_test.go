package worker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// spillInto points the workers at a folder that does not exist yet, and returns a check that it is empty.
func (s *scene) spillInto() (checkEmpty func()) {
	directory := filepath.Join(s.t.TempDir(), "spill")
	s.config["spill.directory"] = strconv.Quote(directory)
	return func() {
		s.t.Helper()
		files, err := filepath.Glob(filepath.Join(directory, "*"))
		must(s.t, err)
		equal(s.t, "the number of spill files", len(files), 0)
	}
}

func (s *scene) waitSpilled(w *harness.Worker) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if s.metric(w, "tailrace_spill_bytes") == 0 {
			return fmt.Errorf("%s has nothing on disk", w)
		}
		return nil
	})
}

func TestSpillThreshold(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		threshold string
		rows      int64
		spills    bool
	}{{"0", 1, true}, {"0", 3000, true}, {"1MiB", 100, false}, {"-1", 3000, false}} {
		t.Run(fmt.Sprintf("%s with %d rows", c.threshold, c.rows), func(t *testing.T) {
			s := newScene(t)
			s.config["spill.threshold"] = c.threshold
			checkEmpty := s.spillInto()
			i := s.items("items", 1)
			i.insert(0, 0, c.rows)
			w := s.run()
			s.catchUp()
			i.check()
			equal(t, "having spilled", s.metric(w, "tailrace_spilled_bytes_total") > 0, c.spills)
			s.waitMetric(w, 0, "tailrace_spill_bytes")
			checkEmpty()
		})
	}
}

func TestKilledWorkerLeavesNoSpillFile(t *testing.T) {
	s := newScene(t)
	s.config["spill.threshold"] = "0"
	checkEmpty := s.spillInto()
	i, _ := s.heldItems(1)
	i.insert(0, 0, 100)
	w := s.run()
	s.waitSpilled(w)
	w.Kill(t)
	checkEmpty()
}

func TestSpillLimit(t *testing.T) {
	s := newScene(t)
	const limitBytes, rows = 32 << 10, 6000
	s.config["spill.threshold"] = "0"
	s.config["spill.limit"] = strconv.Itoa(limitBytes)
	s.spillInto()
	i, release := s.heldItems(1)
	i.insert(0, 0, rows)
	w := s.run()
	s.waitHeld(1)
	s.waitSpilled(w)
	s.waitMetric(w, rows, "tailrace_lag_records")

	harness.Eventually(t, func() error {
		if used := s.metric(w, "tailrace_spill_bytes"); used > limitBytes {
			t.Fatalf("%v bytes are on disk", used)
		}
		release()
		if position := s.positions()[i.partition(0)]; position < rows {
			return fmt.Errorf("the position is %d", position)
		}
		return nil
	})
	i.check()
}

func TestUnusableSpillDirectory(t *testing.T) {
	s := newScene(t)
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	s.config["spill.directory"] = strconv.Quote(filepath.Join(file, "spill"))
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	holds(t, s.drain(exitUsage), "spill.directory", file)

	s.config["spill.threshold"] = "-1"
	s.drain(0)
	i.check()
}
