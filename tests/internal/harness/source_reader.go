package harness

import (
	"context"
	"net/url"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// ReaderURL returns a source.url whose role may do nothing but SELECT from the database's tables.
func ReaderURL(t testing.TB, source *pgtest.Database) string {
	t.Helper()
	role := UniqueName("reader")
	source.Exec(t, "CREATE ROLE "+role+" LOGIN PASSWORD '"+role+"' IN ROLE pg_read_all_data")
	t.Cleanup(func() {
		_, err := source.Pool.Exec(context.Background(), "DROP ROLE "+role)
		Must(t, err)
	})
	address, err := url.Parse(source.URL)
	Must(t, err)
	address.User = url.UserPassword(role, role)
	return address.String()
}
