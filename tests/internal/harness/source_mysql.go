package harness

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// MySQLDatabase is the database that a [MySQL] is connected to.
const MySQLDatabase = "shop"

const mysqlVersion = "9.6"

// MySQL is a throwaway MySQL or MariaDB server with a row binlog, and root's connections to it. Its time zone is UTC.
type MySQL struct {
	DB        *sql.DB
	Port      int
	IsMariaDB bool
}

// NewMySQL starts a server that lasts until the test ends. Its server id is 1, and it has GTIDs, unless flags say otherwise.
func NewMySQL(t testing.TB, flags ...string) *MySQL {
	t.Helper()
	base, err := toolcache.EnsureConda(t.Context(), "mysql-"+mysqlVersion+"-conda", "mysql-server="+mysqlVersion)
	Must(t, err)
	dir := newMySQLDir(t)
	mysqld := func(args ...string) *exec.Cmd {
		common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir.Path, "data"), "--tmpdir=" + dir.Path, "--mysqlx=OFF",
			"--innodb-redo-log-capacity=32M", "--innodb-buffer-pool-size=64M", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF"}
		if os.Geteuid() == 0 { // It runs as root only when told to.
			common = append(common, "--user=root")
		}
		return exec.Command(filepath.Join(base, "bin", "mysqld"), append(common, args...)...)
	}
	script := filepath.Join(dir.Path, "init.sql")
	Must(t, os.WriteFile(script, []byte("CREATE USER root@'127.0.0.1';\nGRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n"), 0o600))
	install(t, dir, mysqld("--initialize-insecure", "--init-file="+script))
	return serveMySQL(t, dir, mysqld("--gtid-mode=ON", "--enforce-gtid-consistency=ON"), flags)
}

func newMySQLDir(t testing.TB) *subprocess.Dir {
	t.Helper()
	dir, err := subprocess.NewDirIn(subprocess.MemoryFolder(), "tailrace-mysql")
	Must(t, err)
	t.Cleanup(func() { Must(t, dir.Remove()) })
	return dir
}

func install(t testing.TB, dir *subprocess.Dir, cmd *exec.Cmd) {
	t.Helper()
	installer, err := dir.StartLogged(cmd, "KILL")
	Must(t, err)
	if err := installer.Wait(); err != nil {
		t.Fatal(dir.WithLog(fmt.Errorf("%s: %w", cmd.Path, err)))
	}
}

func serveMySQL(t testing.TB, dir *subprocess.Dir, cmd *exec.Cmd, flags []string) *MySQL {
	t.Helper()
	port, err := subprocess.FreePort()
	Must(t, err)
	cmd.Args = append(cmd.Args, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket="+filepath.Join(dir.Path, "socket"),
		"--skip-name-resolve", "--server-id=1", "--log-bin=binlog", "--binlog-row-image=FULL", "--sync-binlog=0",
		"--default-time-zone=+00:00", "--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0")
	cmd.Args = append(cmd.Args, flags...)
	server, err := dir.StartLogged(cmd, "KILL")
	Must(t, err)

	lobby := openMySQL(t, port, "")
	Must(t, dir.Await(t.Context(), server, lobby.DB.PingContext))
	// Every server has the database, so a replica must not be told to create it.
	lobby.Exec(t, "SET sql_log_bin = 0; CREATE DATABASE "+MySQLDatabase)
	m := openMySQL(t, port, MySQLDatabase)
	m.IsMariaDB = strings.Contains(m.Text(t, "SELECT version()"), "MariaDB")
	return m
}

func openMySQL(t testing.TB, port int, database string) *MySQL {
	config := mysql.NewConfig()
	config.User, config.Addr, config.DBName, config.MultiStatements = "root", fmt.Sprintf("127.0.0.1:%d", port), database, true
	connector, err := mysql.NewConnector(config)
	Must(t, err)
	m := &MySQL{DB: sql.OpenDB(connector), Port: port}
	t.Cleanup(func() { Must(t, m.DB.Close()) })
	return m
}

// Exec runs one or more statements.
func (m *MySQL) Exec(t testing.TB, statements string) {
	t.Helper()
	if _, err := m.DB.ExecContext(t.Context(), statements); err != nil {
		t.Fatalf("%.500s: %v", statements, err)
	}
}

// Text returns the one value that a query selects.
func (m *MySQL) Text(t testing.TB, query string) (text string) {
	t.Helper()
	if err := m.DB.QueryRowContext(t.Context(), query).Scan(&text); err != nil {
		t.Fatalf("%.500s: %v", query, err)
	}
	return text
}

// CreateUser adds a login whose password is its name, with rights such as "SELECT ON shop.*". It returns the login's source.url.
func (m *MySQL) CreateUser(t testing.TB, name, rights string) string {
	t.Helper()
	m.Exec(t, fmt.Sprintf("CREATE USER %s@'127.0.0.1' IDENTIFIED BY '%[1]s'; GRANT %s TO %[1]s@'127.0.0.1'", name, rights))
	scheme := "mysql"
	if m.IsMariaDB {
		scheme = "mariadb"
	}
	return fmt.Sprintf("%s://%s:%[2]s@127.0.0.1:%d/%s", scheme, name, m.Port, MySQLDatabase)
}

// ReaderURL returns a source.url whose login may do nothing but SELECT from the database's tables.
func (m *MySQL) ReaderURL(t testing.TB) string {
	t.Helper()
	return m.CreateUser(t, UniqueName("reader"), "SELECT ON "+MySQLDatabase+".*")
}

// BinlogEnd returns the position that the next write will move.
func (m *MySQL) BinlogEnd(t testing.TB) (file string, position int64) {
	t.Helper()
	query, columns := "SHOW MASTER STATUS", []any{&file, &position, new(string), new(string)}
	if !m.IsMariaDB {
		query, columns = "SHOW BINARY LOG STATUS", append(columns, new(string))
	}
	Must(t, m.DB.QueryRowContext(t.Context(), query).Scan(columns...))
	return file, position
}
