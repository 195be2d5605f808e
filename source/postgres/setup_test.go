package postgres

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, options source.Options) source.Database {
	t.Helper()
	database, err := New(options)
	must(t, err)
	t.Cleanup(database.Close)
	return database
}

// newReader returns a login that may select from the tables which exist now, and nothing else. Its own settings are the least
// convenient.
func newReader(t testing.TB, db *pgtest.Database) (database source.Database, role string) {
	t.Helper()
	address, err := url.Parse(db.URL)
	must(t, err)
	role = db.Pool.Config().ConnConfig.Database + "_reader"
	db.Exec(t, strings.ReplaceAll(`CREATE ROLE {} LOGIN PASSWORD 'secret'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {};
		ALTER ROLE {} SET DateStyle = SQL, DMY; ALTER ROLE {} SET TimeZone = 'Asia/Kathmandu'; ALTER ROLE {} SET extra_float_digits = -5;
		ALTER ROLE {} SET IntervalStyle = sql_standard; ALTER ROLE {} SET bytea_output = escape; ALTER ROLE {} SET search_path = nowhere;
		ALTER ROLE {} SET client_encoding = LATIN1; ALTER ROLE {} SET row_security = off; ALTER ROLE {} SET quote_all_identifiers = on;
		ALTER ROLE {} SET default_transaction_isolation = serializable; ALTER ROLE {} SET standard_conforming_strings = off`, "{}", role))
	t.Cleanup(func() { db.Exec(t, "DROP OWNED BY "+role+"; DROP ROLE "+role) })
	address.User = url.UserPassword(role, "secret")
	return open(t, source.Options{URL: address.String()}), role
}

func describe(t testing.TB, database source.Database, name string) *source.Table {
	t.Helper()
	table, err := database.Describe(t.Context(), source.Name{Schema: "public", Table: name})
	if err != nil || table == nil {
		t.Fatalf("describe %s: %v, %v", name, table, err)
	}
	return table
}

func textOf(typ *change.Type, cell *change.Cell) string {
	switch cell.State {
	case change.Null:
		return "NULL"
	case change.Malformed:
		return "malformed"
	}
	return string(textform.Append(nil, typ, cell))
}

// read returns the text of a query's first column, and the rows' keys.
func read(t testing.TB, database source.Database, query source.Query) (texts []string, keys []source.Key, err error) {
	t.Helper()
	err = database.Read(t.Context(), query, func(row source.Row) error {
		texts, keys = append(texts, textOf(&query.Table.Columns[query.Columns[0]].Type, &row.Cells[0])), append(keys, row.Key())
		return nil
	})
	return texts, keys, err
}

func firstPage(table *source.Table, column string) source.Query {
	return source.Query{Table: table, Columns: []int{table.ColumnIndex(column)}, Limit: 100}
}

func wantBlocked(t *testing.T, err error, parts ...string) {
	t.Helper()
	fault, ok := errors.AsType[*change.Fault](err)
	if !ok || fault.Class != change.Blocked {
		t.Fatalf("got %v, want a block", err)
	}
	for _, part := range parts {
		if !strings.Contains(fault.Cause+fault.Remedy, part) {
			t.Errorf("%q with the remedy %q lacks %q", fault.Cause, fault.Remedy, part)
		}
	}
}
