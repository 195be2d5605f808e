// Package worker_test runs the built binary on an embedded broker and a real database.
//
// Each test starts from a scene of its own: a broker, a database and a consumer group. Tests reach the database through
// the interface in setup_target_test.go, and $TAILRACE_TEST_TARGET says which database it is. Tests named TestPostgres*
// and TestClickHouse* are about one database, and always run on it.
//
// A file's prefix says what it covers:
//
//	setup_       no tests: the scene, the two targets, proxies, and tables of scenarios
//	format_      the forms of events: envelopes, flat rows, Avro, no schemas, large values
//	write_       batches, order, key changes, truncates, unchanged values, spilling
//	transaction_ `consistency: transaction`
//	schema_      columns that appear, disappear or change
//	mapping_     the settings under tables: routes, hidden columns, invalid values
//	fault_       bad records, dead letters, outages, stalls, and their printed remedies
//	state_       stored positions and suspect marks: first starts, restores, upgrades
//	command_     check, verify, dlq, prune, backfill, status and the other commands
//	source_      what needs source.url, with a real PostgreSQL database as the source
//	postgres_    what only PostgreSQL has
//	clickhouse_  what only ClickHouse has
package worker_test
