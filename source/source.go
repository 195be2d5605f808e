// Package source is the contract between Tailrace and the database that its events come from.
//
// A [Database] only reads. Each call is one short read-only transaction, and needs no right but SELECT. Packages
// source/postgres and source/mysql implement it, and source/connect asks Kafka Connect about the connector. Everything is
// safe for concurrent use, and connects when it needs to.
//
// Errors have a [change.Class], as a target's do: Blocked for what a person must fix, such as a refused login, and
// otherwise Transient. No error holds a row's value or a secret.
//
// It is not a promised API; only package connector is.
package source

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Database is a read-only connection to the source.
type Database interface {
	// Server says which database this is.
	Server(ctx context.Context) (Server, error)
	// Tables lists the user's tables, with partitioned tables and their partitions.
	Tables(ctx context.Context) ([]Name, error)
	// Describe returns a table as the catalog has it now, or nil if there is none. It blocks if the login may not read the table.
	Describe(ctx context.Context, name Name) (*Table, error)
	// AlteredSince returns the columns of a table, except those whose definitions the catalog shows to be older than an event.
	// That goes by when a statement began, so an event from while one ran can count as newer than it.
	AlteredSince(ctx context.Context, table *Table, event change.SourceEvent) ([]string, error)
	// Read calls visit for each row that a query selects. An error of visit is returned as it is. The error is [ErrAltered]
	// if the query's columns are no longer as they were described.
	Read(ctx context.Context, query Query, visit func(Row) error) error
	// KeyOf turns the key of an event into a table's. The cells and the event's types are in the order of [Table.Key]. It returns
	// false if they do not say exactly which row is meant, as when the connector's mode rounds or encodes a value.
	KeyOf(table *Table, cells []change.Cell, types []change.Type) (Key, bool)
	// Now returns a moment that is no earlier than every commit which an earlier Read has seen.
	Now(ctx context.Context) (Moment, error)
	// Contains reports whether a later Read sees the change that an event describes. That is false on a standby that has not
	// yet replayed it. It blocks if this server cannot be where the event comes from, or if a standby cannot tell.
	Contains(ctx context.Context, event change.SourceEvent) (bool, error)
	// Slots lists the database's logical replication slots. MySQL has none.
	Slots(ctx context.Context) ([]Slot, error)
	// Replication describes what the source's log gives a connector. It includes tables that the login may not read, where it can.
	Replication(ctx context.Context, query ReplicationQuery) (Replication, error)
	// Close ends the connections.
	Close()
}

// Options configure any source. They mean what those of [writer.Options] do.
type Options struct {
	URL                string
	Username, Password func() (string, error)
	TLS                writer.TLS
}

// Kind is a make of database, as Debezium's events name their connector.
type Kind string

// The kinds.
const (
	PostgreSQL Kind = "postgresql"
	MySQL      Kind = "mysql"
	MariaDB    Kind = "mariadb"
)

// Server describes the source, without any secret.
type Server struct {
	Kind    Kind
	Version string
	Host    string
	Port    int
	// Database is the one that the URL names.
	Database, User string
	IsStandby      bool
}

// Moment is a point in the source's history.
type Moment struct {
	// Time is by the source's clock.
	Time time.Time
	// LSN is the position in PostgreSQL's log, and 0 for other sources.
	LSN uint64
	// Position is the position in the log as the database prints it, or empty if the login may not see it.
	Position string
	// GTIDs is the set of transactions that MySQL or MariaDB had committed or was committing, if it numbers them.
	GTIDs string
}

// Precedes reports whether an event's change was committed after the moment.
func (m Moment) Precedes(event change.SourceEvent) bool {
	switch {
	case event.IsSnapshot:
		return false
	case m.LSN != 0:
		return event.LSN >= m.LSN
	default:
		// The event's time is no later than its commit. But a replica has another clock, and a session can set its own.
		return event.Time.After(m.Time) && !m.reachesGTID(event.GTID)
	}
}

// Slot is one of PostgreSQL's logical replication slots.
type Slot struct {
	Name, Plugin string
	IsActive     bool
	// IsLost says that the server has removed log that the slot still needed.
	IsLost bool
	// ConfirmedLSN is the position up to which its consumer has acknowledged every commit.
	ConfirmedLSN uint64
}

// ErrAltered is the fault of a read whose table has changed since it was described. Never change it.
var ErrAltered error = &change.Fault{Class: change.Redo, Reason: change.Stale, Cause: "the source's table has been altered"}
