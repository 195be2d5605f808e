package leaks_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"testing"
	"time"
)

// footprint is what this process holds.
type footprint struct {
	liveBytes         int64
	goroutines, files int
}

// slack is how far two measurements differ without a leak, since pools gain and lose connections. It does not grow with
// the number of events, so a longer run finds a smaller leak.
var slack = footprint{liveBytes: 256 << 10, goroutines: 32, files: 32}

// measure takes the least of several samples, which leaves out the jobs and requests that happen to be under way.
func measure(t testing.TB, samples int) footprint {
	least := footprint{math.MaxInt64, math.MaxInt, math.MaxInt}
	ticks := time.Tick(100 * time.Millisecond)
	for range samples {
		runtime.GC() // the second one empties every sync.Pool
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		files, err := os.ReadDir("/dev/fd")
		must(t, err)
		least = footprint{min(least.liveBytes, int64(memory.HeapAlloc)),
			min(least.goroutines, runtime.NumGoroutine()), min(least.files, len(files))}
		<-ticks
	}
	return least
}

func (f footprint) minus(earlier footprint) footprint {
	return footprint{f.liveBytes - earlier.liveBytes, f.goroutines - earlier.goroutines, f.files - earlier.files}
}

// leak returns an error if this growth is a leak.
func (f footprint) leak() (err error) {
	if f.liveBytes > slack.liveBytes {
		err = errors.Join(err, fmt.Errorf("%d more live bytes", f.liveBytes))
	}
	if f.goroutines > slack.goroutines {
		err = errors.Join(err, fmt.Errorf("%d more goroutines", f.goroutines))
	}
	if f.files > slack.files {
		err = errors.Join(err, fmt.Errorf("%d more file descriptors", f.files))
	}
	return err
}

var productFrame = regexp.MustCompile(`tailrace-cdc/tailrace/(connector|decode|offsets|spill|writer)\b`)

// productGoroutines counts those that run Tailrace's code or were started by it. Libraries' pools have others.
func productGoroutines(*testing.T) (count int) {
	stacks := make([]byte, 4<<20)
	for stack := range bytes.SplitSeq(stacks[:runtime.Stack(stacks, true)], []byte("\n\n")) {
		if productFrame.Match(stack) {
			count++
		}
	}
	return count
}

// openFiles counts regular files, such as spill files. Sockets come and go with the pools.
func openFiles(t *testing.T) (count int) {
	entries, err := os.ReadDir("/dev/fd")
	must(t, err)
	for _, entry := range entries {
		if info, err := os.Stat("/dev/fd/" + entry.Name()); err == nil && info.Mode().IsRegular() {
			count++
		}
	}
	return count
}
