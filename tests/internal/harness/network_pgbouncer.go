package harness

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// PgBouncer is a throwaway pooler in transaction mode, in front of one database.
type PgBouncer struct {
	URL string

	console string
	dir     *subprocess.Dir
	process *subprocess.Process
}

// With fewer servers than clients, taken in turn, a client's next transaction meets another session.
const pgBouncerConfig = `[databases]
pooled = host=%s port=%d dbname=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
admin_users = %s
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
log_connections = 0
log_disconnections = 0
`

// NewPgBouncer starts a pooler that admits one role, and lasts until the test ends.
func NewPgBouncer(t testing.TB, db *pgtest.Database, role, password string) *PgBouncer {
	t.Helper()
	dir, err := subprocess.NewDir("tailrace-pgbouncer")
	Must(t, err)
	t.Cleanup(func() { Must(t, dir.Remove()) })
	port, err := subprocess.FreePort()
	Must(t, err)
	server := db.Pool.Config().ConnConfig
	for name, text := range map[string]string{
		"pgbouncer.ini": fmt.Sprintf(pgBouncerConfig, server.Host, server.Port, server.Database, port, role),
		"users.txt":     fmt.Sprintf("%q %q\n", role, password),
	} {
		Must(t, os.WriteFile(filepath.Join(dir.Path, name), []byte(text), 0o644))
	}
	base := fmt.Sprintf("postgres://%s@127.0.0.1:%d/", url.UserPassword(role, password), port)
	p := &PgBouncer{URL: base + "pooled?sslmode=disable", console: base + "pgbouncer?sslmode=disable", dir: dir}
	p.start(t)
	return p
}

func (p *PgBouncer) start(t testing.TB) {
	t.Helper()
	cmd, err := pgBouncerCommand(t.Context())
	Must(t, err)
	if os.Geteuid() == 0 { // It refuses to run as root.
		Must(t, os.Chmod(p.dir.Path, 0o755))
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	cmd.Args = append(cmd.Args, "pgbouncer.ini")
	p.process, err = p.dir.StartLogged(cmd, "KILL")
	Must(t, err)
	Must(t, p.dir.Await(t.Context(), p.process, func(ctx context.Context) error { return p.administer(ctx, "SHOW VERSION") }))
}

// CloseConnections drops every connection, of clients and to the server, whatever it is doing. KILL gives the clients the
// pooler's own error. PgBouncer 1.18 does not always accept connections after that, so it is restarted rather than resumed.
func (p *PgBouncer) CloseConnections(t testing.TB) {
	t.Helper()
	if err := p.administer(t.Context(), "KILL pooled"); err != nil {
		t.Logf("KILL: %v", err)
	}
	p.process.Stop()
	p.start(t)
}

func (p *PgBouncer) administer(ctx context.Context, command string) error {
	conn, err := pgconn.Connect(ctx, p.console)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, command).Close()
}

// pgBouncerCommand takes the machine's own program, or else unpacks Debian's into the cache.
func pgBouncerCommand(ctx context.Context) (*exec.Cmd, error) {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if program, err := exec.LookPath(name); err == nil {
			return exec.Command(program), nil
		}
	}
	dir, err := toolcache.EnsureDebian(ctx, "pgbouncer-debian", "pgbouncer")
	if err != nil {
		return nil, fmt.Errorf("found no PgBouncer and could not install it; put it on PATH (apt, dnf and brew have pgbouncer): %w", err)
	}
	cmd := exec.Command(filepath.Join(dir, "usr/sbin/pgbouncer"))
	cmd.Env = append(os.Environ(), toolcache.DebianLibraries(dir))
	return cmd, nil
}
