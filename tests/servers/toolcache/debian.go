package toolcache

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var plannedPackage = regexp.MustCompile(`(?m)^Inst (\S+)`)

// EnsureDebian is [Ensure] for Debian's packages. It unpacks them, and those of their dependencies that the machine
// lacks, which needs no root and starts no service.
func EnsureDebian(ctx context.Context, name string, packages ...string) (string, error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", err
	}
	return Ensure(name, func(dir string) error {
		// Package lists of our own, since the system's may be absent or stale and only root can refresh them.
		scratch := filepath.Join(dir, "apt")
		if err := os.MkdirAll(filepath.Join(scratch, "lists", "partial"), 0o755); err != nil {
			return err
		}
		apt := func(args ...string) (string, error) {
			options := []string{"-o", "Dir::State::Lists=" + filepath.Join(scratch, "lists"), "-o", "Dir::Cache=" + scratch}
			return Run(ctx, scratch, "apt-get", slices.Concat(options, args)...)
		}
		if _, err := apt("update"); err != nil {
			return err
		}
		plan, err := apt(append([]string{"install", "--simulate", "--reinstall", "--no-install-recommends"}, packages...)...)
		if err != nil {
			return err
		}
		download := []string{"download"}
		for _, match := range plannedPackage.FindAllStringSubmatch(plan, -1) {
			download = append(download, match[1])
		}
		if _, err := apt(download...); err != nil {
			return err
		}
		archives, _ := filepath.Glob(filepath.Join(scratch, "*.deb")) // A malformed pattern matches nothing.
		for _, archive := range archives {
			if _, err := Run(ctx, dir, "dpkg", "--extract", archive, dir); err != nil {
				return err
			}
		}
		return os.RemoveAll(scratch)
	})
}

// DebianLibraries returns the environment entry by which the programs that [EnsureDebian] has unpacked find their libraries.
func DebianLibraries(dir string) string {
	folders, _ := filepath.Glob(filepath.Join(dir, "usr/lib/*-linux-*")) // A malformed pattern matches nothing.
	return "LD_LIBRARY_PATH=" + strings.Join(folders, ":")
}
