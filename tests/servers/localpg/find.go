package localpg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const (
	oldestVersion = 14
	newestVersion = 18
)

// Programs is one installation of PostgreSQL.
type Programs struct {
	Version int // major

	binDir string
	env    []string
}

// Command prepares to run one of the installation's programs, such as pgbench.
func (p Programs) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.binDir, name), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "PG") { // PGDATA, PGPORT and the like describe the user's own server.
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, p.env...)
	return cmd
}

// Find returns the programs of a major version, which it installs into the cache if the machine has none.
// Version 0 takes the newest at hand that Tailrace supports.
func Find(ctx context.Context, version int) (Programs, error) {
	if version != 0 && version < oldestVersion {
		return Programs{}, fmt.Errorf("PostgreSQL %d is not supported; ask for %d or newer", version, oldestVersion)
	}
	if programs, ok := choose(ctx, append(onSystem(ctx), inCache()...), version); ok {
		return programs, nil
	}
	var failures []error
	for _, install := range []func(context.Context, int) error{installFromConda, installFromDebian} {
		if err := install(ctx, version); err != nil {
			failures = append(failures, err)
		} else if programs, ok := choose(ctx, inCache(), version); ok {
			return programs, nil
		}
	}
	wanted := fmt.Sprintf("%d or newer", oldestVersion)
	if version != 0 {
		wanted = strconv.Itoa(version)
	}
	return Programs{}, errors.Join(append(failures, fmt.Errorf("found no PostgreSQL %s and could not install it; "+
		"put its postgres and initdb on PATH (apt, dnf and brew all have a postgresql package), or install micromamba", wanted))...)
}

func choose(ctx context.Context, candidates []Programs, version int) (best Programs, ok bool) {
	for _, candidate := range candidates {
		candidate.Version = candidate.askVersion(ctx)
		wanted := candidate.Version >= oldestVersion && (version == 0 || version == candidate.Version)
		if wanted && candidate.Version > best.Version {
			best, ok = candidate, true
		}
	}
	return best, ok
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// askVersion returns 0 where there is no server that runs, as in a folder of client programs.
func (p Programs) askVersion(ctx context.Context) int {
	output, _ := p.Command(ctx, "postgres", "--version").Output()
	match := versionPattern.FindSubmatch(output)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(match[1]))
	return version
}

var usualFolders = []string{
	"/usr/lib/postgresql/*/bin",                          // Debian, Ubuntu
	"/usr/pgsql-*/bin",                                   // Red Hat
	"/usr/libexec/postgresql*",                           // Alpine
	"/usr/local/pgsql/bin",                               // built from source
	"/opt/homebrew/opt/postgresql*/bin",                  // Homebrew on Arm
	"/usr/local/opt/postgresql*/bin",                     // Homebrew on Intel
	"/opt/local/lib/postgresql*/bin",                     // MacPorts
	"/Applications/Postgres.app/Contents/Versions/*/bin", // Postgres.app
}

func onSystem(ctx context.Context) []Programs {
	var found []Programs
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			found = append(found, Programs{binDir: filepath.Dir(path)})
		}
	}
	if output, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		found = append(found, Programs{binDir: strings.TrimSpace(string(output))})
	}
	for _, pattern := range usualFolders {
		for _, dir := range glob(pattern) {
			found = append(found, Programs{binDir: dir})
		}
	}
	return found
}

func inCache() []Programs {
	root, err := toolcache.Root()
	if err != nil {
		return nil // The installers report it.
	}
	var found []Programs
	for _, dir := range glob(filepath.Join(root, "postgresql-*")) {
		if !toolcache.Complete(dir) {
			continue
		}
		found = append(found, Programs{binDir: filepath.Join(dir, "bin")})
		for _, binDir := range glob(filepath.Join(dir, "usr/lib/postgresql/*/bin")) {
			found = append(found, Programs{binDir: binDir, env: []string{toolcache.DebianLibraries(dir)}})
		}
	}
	return found
}

func glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
	return matches
}
