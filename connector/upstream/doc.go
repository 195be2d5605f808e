// Package upstream looks at what lies before Kafka: the source database and its Debezium connector.
//
//	events     the newest events of some topics
//	freshness  how old a connector's newest change or heartbeat is
//	heartbeats which topic has a connector's heartbeats
//	tails      the last records of the partitions that have grown
//	origin     which source table a topic comes from, and whether source.url is that database
//	consent    whether a worker may copy values from the source unasked
//	remedy     a repair from the source, as a way out of blocks and suspect marks
//	check      what `tailrace check` finds there; check_tables pairs tables with topics, and
//	           check_transactions finds what whole transactions need
//	plan       what `tailrace source` prints
//	progress   proof that the connector has passed a moment at the source
//
// It is not a promised API; only package connector is.
package upstream
