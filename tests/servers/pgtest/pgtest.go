// Package pgtest gives each test a fresh database on a real PostgreSQL server.
//
// The server is the one at $TAILRACE_TEST_POSTGRES, a superuser's URL, or else a throwaway one of the major version
// $TAILRACE_TEST_POSTGRES_VERSION, started on first use. A package that uses it has:
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

// Main runs the tests and then stops the shared server.
func Main(m *testing.M) {
	m.Run()
	if shared != nil {
		if err := shared.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

var shared *localpg.Server

var sharedURL = sync.OnceValues(func() (address string, err error) {
	address = os.Getenv("TAILRACE_TEST_POSTGRES")
	if address != "" {
		return address, nil
	}
	shared, err = start(nil)
	if err != nil {
		return "", err
	}
	return shared.URL("postgres"), nil
})

// Version returns the major version that the environment asks for, or 0 for any.
func Version() (int, error) {
	text := os.Getenv("TAILRACE_TEST_POSTGRES_VERSION")
	if text == "" {
		return 0, nil
	}
	version, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("TAILRACE_TEST_POSTGRES_VERSION is %q; give a major version such as 18", text)
	}
	return version, nil
}

func start(settings map[string]string) (*localpg.Server, error) {
	version, err := Version()
	if err != nil {
		return nil, err
	}
	// The machine outlives these servers, so commits survive their crashes without fsync.
	all := map[string]string{"fsync": "off", "full_page_writes": "off", "wal_level": "logical", "max_connections": "300"}
	// Each of the tests of real Debezium, which run side by side, needs a few slots.
	all["max_replication_slots"], all["max_wal_senders"] = "50", "50"
	maps.Copy(all, settings)
	return localpg.Start(context.Background(), localpg.Options{Version: version, Settings: all, Parent: subprocess.MemoryFolder()})
}

// NewServer starts a server for one test alone, which may stop and restart it. [Connect] opens its databases.
func NewServer(t testing.TB, settings map[string]string) *localpg.Server {
	t.Helper()
	server, err := start(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Database is a database and a pool of superuser's connections to it.
type Database struct {
	URL  string
	Pool *pgxpool.Pool
}

// NewDatabase creates an empty database on the shared server, and drops it when the test ends.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	server, err := sharedURL()
	if err != nil {
		t.Fatal(err)
	}
	address, err := url.Parse(server)
	if err != nil || address.Scheme == "" {
		t.Fatal("TAILRACE_TEST_POSTGRES must be a URL such as postgres://postgres@localhost:5432/postgres")
	}
	name := "tailrace_test_" + strings.ToLower(rand.Text()[:10])
	administer(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { administer(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	address.Path = "/" + name
	return Connect(t, address.String())
}

func administer(t testing.TB, server, statement string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

// Connect opens an existing database until the test ends.
func Connect(t testing.TB, address string) *Database {
	t.Helper()
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		t.Fatal(err)
	}
	// Tests alter tables and restart servers, which would leave cached statements and idle connections stale.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return &Database{URL: address, Pool: pool}
}

// Exec runs one statement with arguments, or several without. It also works in a test's cleanup.
func (d *Database) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	if _, err := d.Pool.Exec(context.Background(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Value returns the result of a query that gives one row of one column.
func Value[T any](t testing.TB, d *Database, sql string, args ...any) T {
	t.Helper()
	var value T
	if err := d.Pool.QueryRow(context.Background(), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}
