// Package toolcache keeps the servers that the demo and the tests install, in a folder outside the source tree.
package toolcache

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Root returns the cache's folder: $TAILRACE_CACHE, or "tailrace" in the user's cache folder. Root's is under
// /var/cache, because it runs PostgreSQL as nobody, who cannot enter root's home.
func Root() (string, error) {
	if dir := os.Getenv("TAILRACE_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		return "/var/cache/tailrace", nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set TAILRACE_CACHE to a folder for downloads", err)
	}
	return filepath.Join(dir, "tailrace"), nil
}

// Ensure returns the cache's folder called name, after calling install to create it unless an earlier call has
// succeeded. Processes that want the same folder take turns, and an interrupted installation is begun afresh.
func Ensure(name string, install func(dir string) error) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	if Complete(dir) {
		return dir, nil
	}
	lock, err := acquire(dir + ".lock")
	if err != nil {
		return "", fmt.Errorf("%w; set TAILRACE_CACHE to a folder that you can write", err)
	}
	defer lock.Close()
	if Complete(dir) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "installing %s\n", dir)
	if err := install(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, completeMark), nil, 0o644)
}

const completeMark = ".complete"

// Complete reports whether [Ensure] has finished installing dir.
func Complete(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, completeMark))
	return err == nil
}

func acquire(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return lock, nil
}

// Run runs an installer in dir and returns its output, which a failure's error includes.
func Run(ctx context.Context, dir, program string, args ...string) (string, error) {
	return run(exec.CommandContext(ctx, program, args...), dir)
}

func run(cmd *exec.Cmd, dir string) (string, error) {
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd.Path, err, output)
	}
	return string(output), nil
}
