// Package debezium_test drives the built binary against real Apache Kafka, Debezium, PostgreSQL and ClickHouse.
package debezium_test

import (
	"flag"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestMain(m *testing.M) {
	// Tests mostly wait for Debezium. Those that write much are serial, since every open slot would read their WAL.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	defer chtest.Shutdown()
	harness.Main(m)
}

func wantEqualTables(t *testing.T, source, target *pgtest.Database, tables ...string) {
	t.Helper()
	inPostgres(target).wantEqual(t, source, tables...)
}
