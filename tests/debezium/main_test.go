// Package debezium_test drives the built binary against real Apache Kafka, Debezium, PostgreSQL and ClickHouse.
package debezium_test

import (
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestMain(m *testing.M) {
	defer chtest.Shutdown()
	harness.Main(m)
}

func wantEqualTables(t *testing.T, source, target *pgtest.Database, tables ...string) {
	t.Helper()
	inPostgres(target).wantEqual(t, source, tables...)
}
