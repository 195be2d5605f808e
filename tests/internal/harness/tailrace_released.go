package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// FirstRelease is the commit whose stored state, format 1, every later release must open.
const FirstRelease = "1d8c725"

// ReleasedBinary is [BuildCommit] for a test.
func ReleasedBinary(t testing.TB, commit string) string {
	t.Helper()
	path, err := BuildCommit(t.Context(), commit)
	Must(t, err)
	return path
}

// BuildCommit returns the binary of an earlier commit, given by its hash, which it builds from the checkout's history once.
func BuildCommit(ctx context.Context, commit string) (string, error) {
	dir, err := toolcache.Ensure("tailrace-"+commit, func(dir string) error {
		source := filepath.Join(dir, "source")
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		top, err := toolcache.Run(ctx, "", "git", "rev-parse", "--show-toplevel")
		if err != nil {
			return err
		}
		archive := filepath.Join(source, "source.tar")
		if _, err := toolcache.Run(ctx, strings.TrimSpace(top), "git", "archive", "--output", archive, commit); err != nil {
			return fmt.Errorf("%w; a shallow clone needs `git fetch --unshallow`", err)
		}
		if _, err := toolcache.Run(ctx, source, "tar", "-xf", archive); err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", dir, "./cmd/tailrace")
		build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("go build: %w\n%s", err, output)
		}
		return os.RemoveAll(source)
	})
	return filepath.Join(dir, "tailrace"), err
}
