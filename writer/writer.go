// Package writer is the contract between the worker and a target database.
//
// A method's error has one of three classes, which a writer chooses in one place, by the database's error code:
//
//   - A fault of class BadRecord means that the target refuses some row in the write. The worker finds it by bisection.
//   - A fault of class Blocked means that nothing will work until a person acts. The worker pauses the topic, and
//     tries again now and then.
//   - Any other error is passing. The worker makes the same call again, with backoff and without limit.
//
// [ErrStale], [ErrTooLarge], [ErrVanished], [ErrFlood] and [MissingRows] stand outside the classes: the worker knows what each of
// them calls for.
// No error holds a row's value or a secret.
//
// The interfaces take types that are internal to Tailrace, so only Tailrace implements them, and they may grow.
package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// Writer is one consumer group's view of a target. It is safe for concurrent use, and connects when it needs to.
type Writer interface {
	DeadLetters
	Auditor
	Notes
	Columns
	// Positions returns all that is stored for the group, which is nothing while the state tables are missing.
	Positions(ctx context.Context) (map[offsets.Partition]Stored, error)
	// Start stores first positions, all or none, and leaves alone any partition that has one. It creates the state
	// tables if they are missing.
	Start(ctx context.Context, positions map[offsets.Partition]offsets.Position) error
	// Report stores why partitions do not move, for other workers and for people. Their next write clears it.
	Report(ctx context.Context, problems map[offsets.Partition]string) error
	// Amend is how an operator changes a topic's state. It shows amend what is stored, by partition, and stores what that
	// returns, without its Problem and under the next generation. So workers let go of what they have in hand. Unless
	// the target is versioned, no position moves meanwhile, so amend must be quick.
	Amend(ctx context.Context, topic string, amend func(map[int32]Stored) (map[int32]Stored, error)) error
	// Feeders returns the notes of all topics, in any group, that feed a table.
	Feeders(ctx context.Context, name Name) ([]TableSource, error)
	// NoteFeeder stores the note of one of the group's topics, unless the stored one has a higher version.
	NoteFeeder(ctx context.Context, name Name, feeder TableSource) error
	// Resolve returns the name of the table that exists under this name, or else under just one that differs from it in
	// letter case alone. Otherwise it returns the name as it is. Every other method takes names exactly.
	Resolve(ctx context.Context, name Name) (Name, error)
	// HasRows reports whether a table exists and is not empty.
	HasRows(ctx context.Context, name Name) (bool, error)
	// Describe returns the columns of a table, or none if it is missing.
	Describe(ctx context.Context, name Name) ([]change.Column, error)
	// ProbeState finds what stands in the way of every topic: in the server, and in the state tables. It writes nothing.
	ProbeState(ctx context.Context) (change.Findings, error)
	// Probe finds all that Bind would do, warn of or block on. It writes nothing. The shape is nil if it is not known.
	Probe(ctx context.Context, route Route, shape *change.Shape) (change.Findings, error)
	// Bind prepares for writing changes of one shape. It probes, and creates or alters the table if it must and may.
	Bind(ctx context.Context, route Route, shape *change.Shape) (Table, error)
	// SetupScript returns the statements, each without its semicolon, that make what is missing of the state and of the
	// plans' tables, and that let a role without other rights write to them. An empty role is the connection's own.
	SetupScript(ctx context.Context, plans []Plan, role string) ([]string, error)
	// RunScript runs what SetupScript has returned.
	RunScript(ctx context.Context, statements []string) error
	// Truncate deletes the rows from before the record that the move passes, whose version is To's LastVersion. Of the
	// position, of errors and of stale workers, all holds that does for [Table.Write]. A missing table has no rows.
	Truncate(ctx context.Context, route Route, only RowsWith, move Move) error
	// Advance moves positions whose rows, if they have any, are written. It returns the partitions that it has not moved,
	// because some stored position was not the move's From.
	Advance(ctx context.Context, moves []Move) (stale []offsets.Partition, err error)
	// Traits says how the target differs from others.
	Traits() Traits
	// Close ends the writer's connections.
	Close()
}

// Table takes changes of one shape.
type Table interface {
	// Encoders says how to check and encode each column of the shape.
	Encoders() []change.ColumnEncoder
	// Warnings are those of the probe, and what a person should know of the changes that Bind has made.
	Warnings() change.Findings
	// NeedsBefore reports whether updates and deletes must carry their rows' old values.
	NeedsBefore() bool
	// Write applies chunks of different partitions. Unless the target is versioned, it also moves each one's position
	// from its From to its To, in the same transaction.
	//
	// Success means that all of it is durable. After an error the rows may or may not be there, but no position is
	// ahead of its rows, and repeating the write is harmless. Nor does a write by a worker that has long lost its
	// partitions change anything. Write is done with the chunks when it returns.
	Write(ctx context.Context, chunks []*chunk.Chunk) error
}

// Traits are the ways in which targets differ.
type Traits struct {
	// Versioned targets keep the newest version of each key, in whatever order rows arrive. So their positions can follow
	// later, by Advance, and a key may move to another partition.
	Versioned bool
	// ProbesAtOnce is how many tables can be looked at side by side, with connections left for writes.
	ProbesAtOnce int
	// Label spells a table's name as [Stored] has it.
	Label func(Name) string
	// ForgetSource returns a statement, for a person to run, that deletes a note.
	ForgetSource func(Name, TableSource) string
}

// Route is where a topic's changes go, and how.
type Route struct {
	Topic string
	Table Name
	// Partitions is how many the topic has.
	Partitions int
	Mode       change.Mode
	// IgnoreDeletes says that no delete will come.
	IgnoreDeletes bool
	// Former are the source's columns, under their names in the target, in the newest shape that has been bound before.
	// They are nil if none has.
	Former []string
	// Nulls are columns for which a NULL has arrived that they refuse. Bind relaxes those that it may.
	Nulls []string
	// Withheld are columns that must not be added to the table, since nobody has said what its rows hold there.
	Withheld []string
	// Swap, if not nil, is a change at the source that the table must follow first.
	Swap *Swap
	// Hidden are the columns whose stored values in the clear must not be written again.
	Hidden []HiddenColumn
	// StillWorking, if not nil, is called now and then while Bind sees that a long statement of its own is running.
	StillWorking func()
	// CreateWith holds the user's clauses for a created table.
	CreateWith string
	// UpsertSQL and DeleteSQL are the user's own statements. With them the table need not exist.
	UpsertSQL, DeleteSQL string
}

// RowsWith chooses the rows that have a text in a column. The zero value chooses all rows.
type RowsWith struct {
	Column, Text string
}

// Plan is a route and the shape of its newest changes, which is nil if it is not known.
type Plan struct {
	Route Route
	Shape *change.Shape
}

// TableSource is the note that a group's topic feeds a table.
type TableSource struct {
	Group, Topic string
	// Named says that the config names the table itself, rather than a pattern, so that others may share it.
	Named bool
	// Columns become the next [Route.Former], and Version is that of the record which had them.
	Columns []string
	Version uint64
}

// Move is a step of one position.
type Move struct {
	Partition offsets.Partition
	From, To  offsets.Position
	// Table is the zero Name unless rows of the partition have been written, to it.
	Table Name
}

// MovesOf returns the steps that chunks take.
func MovesOf(chunks []*chunk.Chunk) []Move {
	moves := make([]Move, len(chunks))
	for i, c := range chunks {
		moves[i] = Move{Partition: c.Partition, From: c.From, To: c.To}
	}
	return moves
}

// Name is a table's name as it is, without quotes. An empty Schema is the target's default one.
type Name struct {
	Schema, Table string
}

func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// Stored is a partition's state in the target.
type Stored struct {
	Position offsets.Position
	// Table is where the partition's rows have been written, or empty.
	Table string
	// Paused says who has paused the topic, or is empty.
	Paused string
	// Problem is what was last reported, and ReportedAt when, by the target's clock.
	Problem    string
	ReportedAt time.Time
	// Gone, in what an amendment returns, removes the state of a partition that the topic no longer has.
	Gone bool
}

// OfTopic returns the states of one topic's partitions, by number.
func OfTopic(all map[offsets.Partition]Stored, topic string) map[int32]Stored {
	some := map[int32]Stored{}
	for id, stored := range all {
		if id.Topic == topic {
			some[id.Number] = stored
		}
	}
	return some
}

// ErrStale means that a write rested on something that no longer holds: the stored position is not the chunk's From,
// or the table has been altered since it was bound. Nothing was written.
var ErrStale = errors.New("the stored position or the table has changed")

// ErrTooLarge means that the target would take the same changes in smaller writes.
var ErrTooLarge = errors.New("the write is too large")

// ErrVanished means that a table which the topic has written to is gone. A new one would lack the earlier rows.
var ErrVanished = errors.New("the table has vanished")

// ErrRefused marks a passing error that the server has answered with a code which is not known to pass. A row may be to
// blame, so a write that keeps failing this way is narrowed to its record.
var ErrRefused = errors.New("the server refuses the write")

// ErrLocked marks a passing error of a statement that has given up waiting for another session's lock.
var ErrLocked = errors.New("another session holds a lock")

// MissingRows means that rows which leave cells unchanged have no stored row to take them from. Nothing was written.
type MissingRows struct {
	Rows []chunk.Origin
}

func (m *MissingRows) Error() string {
	return fmt.Sprintf("%d rows with unchanged cells have no stored row", len(m.Rows))
}
