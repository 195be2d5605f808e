// Package leaks_test shows that a worker and its stored state stay the same size, however long it runs.
//
// Each leak loop drives one kind of event through workers that run in this process, on real Kafka so that no record is
// in this heap, and reports how much the process grew for each event:
//
//	go test ./tests/leaks -run '^$' -bench . -benchtime 3600x -timeout 2h
package leaks_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
)

func TestMain(m *testing.M) {
	defer chtest.Shutdown()
	harness.Main(m)
}

func BenchmarkLeaks(b *testing.B) {
	for _, l := range loops {
		for _, t := range targets {
			b.Run(l.name+"/"+t.name, func(b *testing.B) { benchmarkLoop(b, l, t) })
		}
	}
}

func benchmarkLoop(b *testing.B, l loop, t target) {
	const samples = 50 // they span a worker's refreshes, and the time that it keeps an idle HTTP connection
	r := newRig(b, l, t)
	r.play(l.warmUpRounds)
	r.catchUp()
	before := measure(b, samples)

	asked := 0
	for b.Loop() {
		if asked%l.workers == 0 {
			r.play(1)
		}
		asked++
	}
	for l.cycleRounds > 0 && (r.rounds-l.warmUpRounds)%l.cycleRounds != 0 {
		r.play(1)
	}
	r.catchUp()
	growth := measure(b, samples).minus(before)
	r.check()

	events := float64((r.rounds - l.warmUpRounds) * l.workers)
	b.ReportMetric(0, "ns/op") // hides it: the time is all waiting
	b.ReportMetric(events, "events")
	b.ReportMetric(float64(growth.liveBytes)/events, "B/event")
	b.ReportMetric(float64(growth.goroutines)/events, "goroutines/event")
	b.ReportMetric(float64(growth.files)/events, "fds/event")
	if err := growth.leak(); err != nil {
		b.Errorf("over %.0f events: %v", events, err)
	}
}

// A few rounds cannot show a leak of bytes. They do show a goroutine or a file that is left behind by each event.
func TestLoopsLeaveNoGoroutineOrFile(t *testing.T) {
	const warmUpRounds, rounds, workers = 2, 4, 2
	for _, l := range loops {
		for _, target := range targets {
			t.Run(l.name+"/"+target.name, func(t *testing.T) {
				l.workers = workers
				t.Cleanup(func() { waitAtMost(t, "goroutines after the workers have ended", productGoroutines, 0) })
				r := newRig(t, l, target)
				r.play(warmUpRounds)
				r.catchUp()
				goroutines, files := productGoroutines(t), openFiles(t)
				if goroutines == 0 {
					t.Fatal("the workers' goroutines are not being counted")
				}

				r.play(rounds)
				r.catchUp()
				r.check()
				// Each worker may have started one late. A leak adds one for each worker and round.
				waitAtMost(t, "goroutines", productGoroutines, goroutines+workers)
				waitAtMost(t, "open files", openFiles, files+workers)
			})
		}
	}
}

// waitAtMost waits for the jobs that happen to be under way to end.
func waitAtMost(t *testing.T, what string, count func(*testing.T) int, most int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := count(t); got > most {
			return fmt.Errorf("there are %d %s, want at most %d", got, what, most)
		}
		return nil
	})
}

func TestEachKindOfLeakIsNoticed(t *testing.T) {
	const events = 200
	for name, leak := range map[string]func(*testing.T){
		"bytes": func(t *testing.T) {
			kept := make([]byte, 4<<10)
			t.Cleanup(func() { clear(kept) })
		},
		"goroutines": func(t *testing.T) { go func() { <-t.Context().Done() }() },
		"file descriptors": func(t *testing.T) {
			file, err := os.Open(os.DevNull)
			must(t, err)
			t.Cleanup(func() { _ = file.Close() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := measure(t, 1)
			for range events {
				leak(t)
			}
			if err := measure(t, 1).minus(before).leak(); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("the verdict is %v, want one about %s", err, name)
			}
		})
	}
}

var must = harness.Must
