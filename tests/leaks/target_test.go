package leaks_test

import (
	"net/url"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A target is a kind of database.
type target struct {
	name string
	open func(testing.TB, loop) database
}

// A database is a fresh one of either kind.
type database struct {
	url string
	// count runs a query that gives one number.
	count func(query string) int64
}

var (
	postgres = target{"postgres", func(t testing.TB, l loop) database {
		db := pgtest.NewDatabase(t)
		address, err := url.Parse(db.URL)
		must(t, err)
		// A pool gains its second connection whenever two jobs happen to meet, and that would look like a leak.
		parameters := address.Query()
		parameters.Set("pool_min_conns", "2")
		parameters.Set("pool_health_check_period", "1s")
		if l.renewsConnections {
			parameters.Set("pool_max_conn_lifetime", "3s")
		}
		address.RawQuery = parameters.Encode()
		return database{address.String(), func(query string) int64 { return pgtest.Value[int64](t, db, query) }}
	}}
	clickHouse = target{"clickhouse", func(t testing.TB, _ loop) database {
		db := chtest.NewDatabase(t)
		return database{db.URL, func(query string) int64 { return chtest.Value[int64](t, db, query) }}
	}}
	targets = []target{postgres, clickHouse}
)
