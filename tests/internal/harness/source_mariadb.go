package harness

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// MariaDBName is the database that a [MariaDB] is connected to.
const MariaDBName = "shop"

// MariaDB is a throwaway server with a row binlog, and root's connections to it. Its time zone is UTC.
type MariaDB struct {
	DB *sql.DB

	port int
}

// NewMariaDB starts a server that lasts until the test ends.
func NewMariaDB(t testing.TB) *MariaDB {
	t.Helper()
	programs, err := findMariaDB(t.Context())
	Must(t, err)
	dir, err := subprocess.NewDir("tailrace-mariadb")
	Must(t, err)
	t.Cleanup(func() { Must(t, dir.Remove()) })
	installer, err := dir.StartLogged(programs.command(programs.installer, dir.Path,
		"--auth-root-authentication-method=normal", "--skip-test-db", "--force"), "KILL")
	Must(t, err)
	if err := installer.Wait(); err != nil {
		t.Fatal(dir.WithLog(fmt.Errorf("mariadb-install-db: %w", err)))
	}
	port, err := subprocess.FreePort()
	Must(t, err)
	server, err := dir.StartLogged(programs.command(programs.server, dir.Path,
		"--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket="+filepath.Join(dir.Path, "socket"),
		"--skip-name-resolve", "--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-image=FULL",
		"--default-time-zone=+00:00", "--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"), "KILL")
	Must(t, err)

	lobby := openMariaDB(t, port, "")
	Must(t, dir.Await(t.Context(), server, lobby.DB.PingContext))
	lobby.Exec(t, "CREATE DATABASE "+MariaDBName)
	return openMariaDB(t, port, MariaDBName)
}

func openMariaDB(t testing.TB, port int, database string) *MariaDB {
	config := mysql.NewConfig()
	config.User, config.Addr, config.DBName, config.MultiStatements = "root", fmt.Sprintf("127.0.0.1:%d", port), database, true
	connector, err := mysql.NewConnector(config)
	Must(t, err)
	m := &MariaDB{DB: sql.OpenDB(connector), port: port}
	t.Cleanup(func() { Must(t, m.DB.Close()) })
	return m
}

// Exec runs one or more statements.
func (m *MariaDB) Exec(t testing.TB, statements string) {
	t.Helper()
	if _, err := m.DB.ExecContext(t.Context(), statements); err != nil {
		t.Fatalf("%.500s: %v", statements, err)
	}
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
