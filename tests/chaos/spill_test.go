//go:build linux

package chaos_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// spills reports whether all of a worker's rows pass through its disk.
func spills(w *worker) bool { return w.config["spill.threshold"] == "0" }

// fillSpillDisk has the kernel cut the worker's writes to files short and then refuse them, as on a full disk, which
// takes no privilege. The worker's log is a file too, so only its metrics tell what happens meanwhile.
func fillSpillDisk(f *fault) bool {
	var before unix.Rlimit
	must(f.t, unix.Prlimit(f.victim.Pid(), unix.RLIMIT_FSIZE, nil, &before))
	must(f.t, unix.Prlimit(f.victim.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: before.Max}, nil))
	defer func() { must(f.t, unix.Prlimit(f.victim.Pid(), unix.RLIMIT_FSIZE, &before, nil)) }()
	f.last(10)
	metric := func(name string) float64 {
		value, _ := f.victim.Metric(f.t, name)
		return value
	}
	spilled, read := metric("tailrace_spilled_bytes_total"), metric("tailrace_records_total")
	return f.until(func() bool { return metric("tailrace_records_total") > read+changesPerTick }) &&
		metric("tailrace_spilled_bytes_total") == spilled
}

// corruptSpill holds up a write, so that the rows after it wait on disk, and spoils those.
func corruptSpill(f *fault) bool {
	noticed := func() int { return strings.Count(f.victim.Log(f.t), "checksum does not match") }
	before := noticed()
	// A spoilt block may be dropped unread, as at a rebalance, so it can take several.
	return f.until(func() bool {
		spoilSoon := func() bool {
			f.last(4)
			return f.spoilSpillFiles()
		}
		if noticed() == before && f.springs(&trap{marker: private}, spoilSoon) {
			f.last(3)
		}
		return noticed() > before
	})
}

// spoilSpillFiles changes the last value in each of the victim's spill files, and reports whether it found any.
// They are unlinked, so it goes by the descriptors.
func (f *fault) spoilSpillFiles() (spoilt bool) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", f.victim.Pid()))
	must(f.t, err)
	for _, descriptor := range descriptors {
		spoilt = (isSpillFile(descriptor) && f.spoil(descriptor)) || spoilt
	}
	return spoilt
}

func isSpillFile(descriptor string) bool {
	path, _ := os.Readlink(descriptor) // It may have been closed.
	return strings.HasPrefix(filepath.Base(path), "tailrace-spill-")
}

func (f *fault) spoil(descriptor string) bool {
	file, err := os.OpenFile(descriptor, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if !isSpillFile(fmt.Sprint("/proc/self/fd/", file.Fd())) { // The number has been used again.
		return false
	}
	contents, err := io.ReadAll(file)
	must(f.t, err)
	at := bytes.LastIndex(contents, []byte(private))
	if at >= 0 {
		_, err = file.WriteAt([]byte("P"), int64(at))
		must(f.t, err)
	}
	return at >= 0
}
