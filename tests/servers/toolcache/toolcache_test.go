package toolcache_test

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

func TestFailedInstallIsRedoneOnceForAllCallers(t *testing.T) {
	t.Setenv("TAILRACE_CACHE", t.TempDir())
	broken := errors.New("broken download")
	_, err := toolcache.Ensure("tool", func(dir string) error { return errors.Join(os.Mkdir(dir, 0o755), broken) })
	if !errors.Is(err, broken) {
		t.Fatalf("got %v, want the installer's error", err)
	}

	var installs atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := toolcache.Ensure("tool", func(dir string) error {
				installs.Add(1)
				return os.Mkdir(dir, 0o755) // fails if the first attempt's folder is still there
			})
			if err != nil || !toolcache.Complete(dir) {
				t.Errorf("got %q, %v; want a complete folder", dir, err)
			}
		})
	}
	callers.Wait()
	if installs.Load() != 1 {
		t.Errorf("installed %d times, want once", installs.Load())
	}
}
