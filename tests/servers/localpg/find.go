package localpg

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const (
	oldestVersion = 14
	newestVersion = 18
	binVariable   = "TAILRACE_POSTGRES_BIN"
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

// Find returns the programs of a major version, or of the newest if that is 0. They are those in $TAILRACE_POSTGRES_BIN
// if it is set, and otherwise conda-forge's, which it installs into the cache.
func Find(ctx context.Context, version int) (Programs, error) {
	if version != 0 && version < oldestVersion {
		return Programs{}, fmt.Errorf("PostgreSQL %d is not supported; ask for %d or newer", version, oldestVersion)
	}
	if dir := os.Getenv(binVariable); dir != "" {
		return inspect(ctx, Programs{binDir: dir}, version)
	}
	if _, err := exec.LookPath("micromamba"); err != nil && version == 0 {
		return installFromDebian(ctx)
	}
	return installFromConda(ctx, version, nil)
}

func installFromConda(ctx context.Context, version int, extensions []string) (Programs, error) {
	version = cmp.Or(version, newestVersion)
	name := strings.Join(append(slices.Clone(extensions), fmt.Sprintf("postgresql-%d-conda", version)), "-")
	dir, err := toolcache.EnsureConda(ctx, name, append([]string{fmt.Sprintf("postgresql=%d", version)}, extensions...)...)
	if err != nil {
		return Programs{}, fmt.Errorf("install PostgreSQL %d: %w", version, err)
	}
	return Programs{Version: version, binDir: filepath.Join(dir, "bin")}, nil
}

// installFromDebian lets the demo, which takes any version, run on a Debian or Ubuntu machine without micromamba.
func installFromDebian(ctx context.Context) (Programs, error) {
	dir, err := toolcache.EnsureDebian(ctx, "postgresql-debian", "postgresql")
	if err != nil {
		return Programs{}, fmt.Errorf("%w\ninstall micromamba, or set %s to the folder that has postgres and initdb", err, binVariable)
	}
	binDirs, _ := filepath.Glob(filepath.Join(dir, "usr/lib/postgresql/*/bin")) // A malformed pattern matches nothing.
	if len(binDirs) == 0 {
		// Debian's package is only a pointer to a server, which the machine has already.
		binDirs, _ = filepath.Glob("/usr/lib/postgresql/*/bin")
	}
	if len(binDirs) == 0 {
		return Programs{}, fmt.Errorf("%s holds no PostgreSQL; delete it, or set %s", dir, binVariable)
	}
	return inspect(ctx, Programs{binDir: slices.Max(binDirs), env: []string{toolcache.DebianLibraries(dir)}}, 0)
}

// inspect fills in the version of an installation, which must be the wanted one unless that is 0.
func inspect(ctx context.Context, p Programs, wanted int) (Programs, error) {
	output, err := p.Command(ctx, "postgres", "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(output), "postgres (PostgreSQL) %d", &p.Version)
	}
	if err != nil {
		return p, fmt.Errorf("ask the postgres in %s for its version: %w", p.binDir, err)
	}
	if p.Version < oldestVersion || (wanted != 0 && wanted != p.Version) {
		return p, fmt.Errorf("%s has PostgreSQL %d, which is not the version needed; change %s", p.binDir, p.Version, binVariable)
	}
	return p, nil
}
