package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

// Install builds the binary into dir as the README tells users to, and returns its path.
func Install(ctx context.Context, dir string) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	cmd := exec.CommandContext(ctx, "go", "install", "./cmd/tailrace")
	cmd.Dir = filepath.Dir(strings.TrimSpace(string(goMod)))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go install: %w\n%s", err, output)
	}
	return filepath.Join(dir, "tailrace"), nil
}

var sharedBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("TAILRACE_TEST_BINARY"); path != "" {
		return path, nil
	}
	dir, err := subprocess.NewDir("tailrace-bin")
	if err != nil {
		return "", err
	}
	closeAtExit(dir.Remove)
	return Install(context.Background(), dir.Path)
})

// Binary returns the path of the binary, which it builds on first use. The go command does not know that a suite
// depends on the binary's sources, so run suites with -count=1.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := sharedBinary()
	Must(t, err)
	return path
}
