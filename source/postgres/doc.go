// Package postgres reads a source database on PostgreSQL 14 or newer, or on a standby of it.
//
// Nothing outlives a transaction, so it works through a transaction pooler. Each transaction sets every setting that
// could change its results.
//
//   - database.go: the pool, the read-only transaction, and what the server says of itself.
//   - catalog.go: tables, their columns and their keys. altered.go: which columns are older than an event.
//   - types.go: the type that Debezium gives each of PostgreSQL's, and the function that reads its values.
//   - values*.go: those functions.
//   - read.go: runs a query, whose SQL is in read_sql.go. key.go makes a key from an event.
//   - position.go: positions in the log, and whether an event's transaction can be seen.
//   - replication.go: publications, replica identities and partitions, for the checks of the connector.
//   - errors.go: gives every error its class.
//
// It is not a promised API; only package connector is.
package postgres
