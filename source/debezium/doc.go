// Package debezium knows the connector settings, and the properties of a source, under which Debezium loses data.
//
// A [Setup] is a source and its connector. [Setup.Problems] applies the rules to one that exists, for `tailrace check`.
// [NewPlan] makes a new one and applies the rules' fixes to it, for `tailrace source`. Nothing here talks to a server.
//
//	setup            what the rules look at
//	problem          what they find, and how it is worded
//	rules_connector  settings that lose whole changes; rules_transactions has those that whole transactions need
//	rules_types      settings that lose values of some types, and types that no setting saves
//	rules_postgres   the log, slots, partitions and snapshots; rules_publication and rules_identity have the rest
//	rules_mysql      the binlog, and foreign keys
//	plan             the SQL and the config for a new connector
//
// It is not a promised API; only package connector is.
package debezium
