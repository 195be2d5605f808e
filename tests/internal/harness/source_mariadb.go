package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// NewMariaDB is [NewMySQL] for MariaDB.
func NewMariaDB(t testing.TB, flags ...string) *MySQL {
	t.Helper()
	programs, err := findMariaDB(t.Context())
	Must(t, err)
	dir := newMySQLDir(t)
	install(t, dir, programs.command(programs.installer, dir.Path, "--auth-root-authentication-method=normal", "--skip-test-db", "--force"))
	return serveMySQL(t, dir, programs.command(programs.server, dir.Path, "--binlog-format=ROW"), flags)
}

// mariaDBPrograms is one installation of MariaDB.
type mariaDBPrograms struct {
	base, server, installer string
	env                     []string
}

func (p mariaDBPrograms) command(program, dir string, args ...string) *exec.Cmd {
	common := []string{"--no-defaults", "--basedir=" + p.base, "--datadir=" + filepath.Join(dir, "data"),
		"--tmpdir=" + dir, "--innodb-log-file-size=16M"}
	if os.Geteuid() == 0 && program == p.server { // It runs as root only when told to.
		common = append(common, "--user=root")
	}
	cmd := exec.Command(program, append(common, args...)...)
	cmd.Env = append(os.Environ(), p.env...)
	return cmd
}

// findMariaDB takes the machine's own server, or else unpacks Debian's into the cache.
func findMariaDB(ctx context.Context) (mariaDBPrograms, error) {
	if installer, err := exec.LookPath("mariadb-install-db"); err == nil {
		installer, err = filepath.EvalSymlinks(installer)
		if err == nil {
			if programs, ok := mariaDBUnder(filepath.Dir(filepath.Dir(installer))); ok {
				return programs, nil
			}
		}
	}
	dir, err := toolcache.EnsureDebian(ctx, "mariadb-debian", "mariadb-server-core", "mariadb-client-core")
	if err != nil {
		return mariaDBPrograms{}, fmt.Errorf("found no MariaDB and could not install it; put its mariadb-install-db on PATH "+
			"(apt and dnf have mariadb-server, brew has mariadb): %w", err)
	}
	programs, ok := mariaDBUnder(filepath.Join(dir, "usr"))
	if !ok {
		return programs, fmt.Errorf("%s holds no mariadbd; delete it, or put MariaDB's mariadb-install-db on PATH", dir)
	}
	programs.env = []string{toolcache.DebianLibraries(dir)}
	return programs, nil
}

func mariaDBUnder(base string) (mariaDBPrograms, bool) {
	for _, folder := range []string{"sbin", "bin", "libexec"} {
		if server, err := exec.LookPath(filepath.Join(base, folder, "mariadbd")); err == nil {
			return mariaDBPrograms{base: base, server: server, installer: filepath.Join(base, "bin", "mariadb-install-db")}, true
		}
	}
	return mariaDBPrograms{}, false
}
