// Package debezium_test runs the built binary against real Apache Kafka, Debezium, Apicurio Registry, PostgreSQL, MySQL,
// MariaDB and ClickHouse. The tests share one Kafka and one Kafka Connect, and each starts its own connectors.
//
// A file's prefix says what it covers:
//
//	setup_   no tests: the two targets, pgbench's tables, a bank and its auditor, and a proxy that plays a ClickHouse replica
//	types_   every type of each source, under each of Debezium's modes
//	rows_    keys, order, unchanged TOAST values, and what makes a table suspect
//	schema_  changes to the source's tables
//	source_  comparing with the source, and repairing from it
//	fault_   killed workers, a restarted broker, a lost quorum
//	transaction_  whole transactions under foreign keys: a bank from each source, and pgbench
//	deploy_  whole set-ups from the manual: Compose, PgBouncer, a migration from the JDBC sink
package debezium_test

import (
	"flag"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestMain(m *testing.M) {
	// Tests mostly wait for Debezium. The few that keep the machine busy by themselves are serial.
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
