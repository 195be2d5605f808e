// Package mysql_test holds source/mysql to the contract of a source, on real MySQL and MariaDB servers.
//
//	setup     the servers, and the order of the tests that share one
//	connect   URLs, logins and TLS
//	types     the catalog, and each type's cells
//	read      keys, pages, lookups and altered tables
//	age       whether a table is older than an event
//	position  moments, replicas and foreign events
package mysql_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/mysql"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// fixture is a real server whose defaults are as unhelpful as they can be, and a login that may only SELECT.
type fixture struct {
	*harness.MySQL
	start    func(testing.TB, ...string) *harness.MySQL
	identity harness.Identity
	reader   source.Database
}

func TestContract(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *harness.MySQL{"MySQL": harness.NewMySQL, "MariaDB": harness.NewMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{start: start, identity: harness.NewIdentity(t)}
			f.MySQL = start(t, "--ssl-cert="+f.identity.CertFile, "--ssl-key="+f.identity.KeyFile, "--ssl-ca="+f.identity.CertFile)
			f.reader = open(t, source.Options{URL: f.ReaderURL(t)})
			t.Run("positions", f.testPositions) // first, while a replica has little to copy
			f.Exec(t, `SET GLOBAL time_zone = '+05:30', sql_mode = 'ANSI,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES',
				GLOBAL sql_select_limit = 1, GLOBAL init_connect = 'SET NAMES latin1'; SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED`)
			f.reader = open(t, source.Options{URL: f.ReaderURL(t)})
			t.Run("types", f.testTypes)
			t.Run("catalog", f.testCatalog)
			t.Run("keys", f.testKeys)
			t.Run("index", f.testReadsUseTheIndex)
			t.Run("altered", f.testAltered)
			t.Run("age", f.testAlteredSince)
			t.Run("transactions", f.testTransactions)
			t.Run("logins", f.testLogins)
			t.Run("TLS", f.testTLS)
		})
	}
}

func open(t *testing.T, options source.Options) source.Database {
	t.Helper()
	database, err := mysql.New(options)
	harness.Must(t, err)
	t.Cleanup(database.Close)
	return database
}

// exec runs statements under plain settings, whatever the server's are.
func (f *fixture) exec(t *testing.T, statements string) {
	t.Helper()
	f.Exec(t, "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', sql_select_limit = 1000000; "+statements)
}

func inShop(table string) source.Name {
	return source.Name{Schema: harness.MySQLDatabase, Table: table}
}

func (f *fixture) describe(t *testing.T, name string) *source.Table {
	t.Helper()
	table, err := f.reader.Describe(t.Context(), inShop(name))
	if table == nil {
		t.Fatalf("%s is not described: %v", name, err)
	}
	return table
}

func ignoreRow(source.Row) error { return nil }

func wantBlock(t *testing.T, err error, parts ...string) {
	t.Helper()
	fault := change.Lasting(err)
	if fault == nil || fault.Class != change.Blocked {
		t.Fatalf("got %v, want a block about %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(fault.Cause+"; "+fault.Remedy, part) {
			t.Errorf("%s; %s: lacks %q", fault.Cause, fault.Remedy, part)
		}
	}
}
