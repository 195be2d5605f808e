package worker_test

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

type postgresTarget struct {
	*pgtest.Database
	t *testing.T
}

func newPostgres(t *testing.T) *postgresTarget { return &postgresTarget{pgtest.NewDatabase(t), t} }

func newStoppablePostgres(t *testing.T) (d target, crash, restart func()) {
	server := pgtest.NewServer(t, nil)
	return &postgresTarget{pgtest.Connect(t, server.URL("postgres")), t}, server.Stop, func() { must(t, server.Restart(t.Context())) }
}

func newGuardedPostgres(t *testing.T, password string) target {
	server := pgtest.NewServer(t, nil)
	d := &postgresTarget{pgtest.Connect(t, server.URL("postgres")), t}
	d.exec("CREATE ROLE app LOGIN PASSWORD '%s'; GRANT CREATE ON DATABASE postgres TO app; GRANT ALL ON SCHEMA public TO app", password)
	rules := "host all postgres 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256\n"
	must(t, os.WriteFile(pgtest.Value[string](t, d.Database, "SHOW hba_file"), []byte(rules), 0o600))
	must(t, server.Restart(t.Context()))
	d.Pool.Reset()
	return d
}

func (d *postgresTarget) address() string { return d.URL }

func (d *postgresTarget) proxied(relay func(io.Writer, io.Reader)) (*harness.Proxy, *url.URL) {
	config, address := d.Pool.Config().ConnConfig, parseURL(d.t, d.URL)
	p := newProxy(d.t, fmt.Sprintf("%s:%d", config.Host, config.Port), relay)
	address.Host, address.RawQuery = p.Address, "sslmode=disable"
	return p, address
}

func (d *postgresTarget) table(name string) string { return "public." + name }

func (d *postgresTarget) schema(name string) string { return name }

func (d *postgresTarget) respell(row string) string { return row }

func (d *postgresTarget) exec(format string, args ...any) {
	d.t.Helper()
	d.Exec(d.t, fmt.Sprintf(format, args...))
}

func (d *postgresTarget) create(table string, columns ...string) {
	d.t.Helper()
	d.exec("CREATE TABLE %s (%s)", table, strings.Join(append([]string{"id bigint PRIMARY KEY"}, columns...), ", "))
}

func (d *postgresTarget) insertItem(table string, id int64, name string) {
	d.t.Helper()
	d.Exec(d.t, "INSERT INTO "+table+" (id, name) VALUES ($1, $2)", id, name)
}

func (d *postgresTarget) refuse(table, name string) (fix func()) {
	d.t.Helper()
	d.exec("ALTER TABLE %s ADD CONSTRAINT name_allowed CHECK (name <> '%s')", table, name)
	return func() { d.exec("ALTER TABLE %s DROP CONSTRAINT name_allowed", table) }
}

func (d *postgresTarget) exists(table string) bool {
	d.t.Helper()
	return pgtest.Value[bool](d.t, d.Database, "SELECT to_regclass($1) IS NOT NULL", table)
}

func (d *postgresTarget) columns(table, expected string) (got, want string) {
	d.t.Helper()
	return pgtest.Value[string](d.t, d.Database, `
		SELECT coalesce(string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum), '')
		FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, table), expected
}

func (d *postgresTarget) rows(table string) []string {
	d.t.Helper()
	if !d.exists(table) {
		return nil
	}
	rows, err := d.Pool.Query(d.t.Context(), "SELECT * FROM "+table, pgx.QueryExecModeSimpleProtocol)
	must(d.t, err)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, cell := range row.RawValues() {
			if cell == nil {
				cell = []byte("NULL")
			}
			cells = append(cells, string(cell))
		}
		return strings.Join(cells, "|"), nil
	})
	must(d.t, err)
	return lines
}

func (d *postgresTarget) positions(group string) harness.Offsets {
	d.t.Helper()
	return harness.Positions(d.t, d.Database, group)
}

func (d *postgresTarget) holdWrites(tables ...string) (release func()) {
	d.t.Helper()
	d.exec("CREATE FUNCTION public.gate() RETURNS boolean LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7) IS NOT NULL'")
	for _, table := range tables {
		d.exec("ALTER TABLE %s ADD CHECK (public.gate()) NOT VALID", table)
	}
	return d.begin("SELECT pg_advisory_xact_lock(7)")
}

// begin runs statements in a transaction that stays open until commit is called.
func (d *postgresTarget) begin(statements string) (commit func()) {
	d.t.Helper()
	tx, err := d.Pool.Begin(d.t.Context())
	must(d.t, err)
	end := sync.OnceValue(func() error { return tx.Commit(context.Background()) })
	commit = func() { must(d.t, end()) }
	d.t.Cleanup(commit)
	_, err = tx.Exec(d.t.Context(), statements)
	must(d.t, err)
	return commit
}

func (d *postgresTarget) problem(p harness.Partition) string {
	d.t.Helper()
	if !d.exists("tailrace.positions") {
		return ""
	}
	return pgtest.Value[string](d.t, d.Database,
		"SELECT coalesce(max(problem), '') FROM tailrace.positions WHERE topic = $1 AND partition = $2", p.Topic, p.Number)
}

func (d *postgresTarget) heldWrites() int { return len(d.heldSessions()) }

// heldSessions returns the sessions that hang on a lock of the test's.
func (d *postgresTarget) heldSessions() []uint32 {
	d.t.Helper()
	return pgtest.Value[[]uint32](d.t, d.Database, `
		SELECT coalesce(array_agg(waiter.pid), '{}') FROM pg_stat_activity waiter, pg_stat_activity holder
		WHERE waiter.datname = current_database() AND holder.pid = ANY (pg_blocking_pids(waiter.pid))
		  AND holder.state = 'idle in transaction' AND holder.application_name = current_setting('application_name')`)
}
