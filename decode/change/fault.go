package change

import (
	"errors"
	"fmt"
)

// Class is what the worker does about a failure.
type Class uint8

// The classes.
const (
	Transient Class = iota // retry with backoff, without limit; so is every error that is no Fault
	Blocked                // pause the topic until a person mends the cause
	BadRecord              // find the one record, and pause its partition just before it
)

func (c Class) String() string { return [...]string{"passing", "blocked", "bad_record"}[c] }

// Fault says why a change cannot be applied, and what to do about it. It never holds a row's value.
type Fault struct {
	Class  Class
	Column string // empty if no one column is to blame
	Cause  string
	Remedy string
	// ConstraintConflict marks a block that other partitions or topics may mend, by writing the rows that a unique index or a foreign
	// key waits for. It pauses only its own partition.
	ConstraintConflict bool
	// Paused marks a block that an operator has asked for.
	Paused bool
	// Unexplained marks a bad record that the target keeps refusing with a code which may not be the record's fault. It
	// never becomes a dead letter.
	Unexplained bool
	// NeedsNull marks a bad record whose only fault is a NULL for a column that is NOT NULL.
	NeedsNull bool
}

func (f *Fault) Error() string {
	if f.Column == "" {
		return f.Cause
	}
	return fmt.Sprintf("column %q: %s", f.Column, f.Cause)
}

// Blocking returns a fault that pauses a topic.
func Blocking(cause, remedy string) *Fault {
	return &Fault{Class: Blocked, Cause: cause, Remedy: remedy}
}

// ClassOf returns the class of any error.
func ClassOf(err error) Class {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault.Class
	}
	return Transient
}

// ColumnSetting is the config line, for a remedy, that gives a column a setting.
func ColumnSetting(column, setting string) string {
	return fmt.Sprintf("`columns: {%q: {%s}}` in the topic's entry under tables", column, setting)
}

// NoBeforeImage is the fault of an event that does not say what a row held in a column that [ColumnEncoder.InSortKey] it. The
// column may be unknown.
func NoBeforeImage(column string) error {
	return &Fault{
		Class: Blocked, Column: column,
		Cause:  "the table's ORDER BY, PARTITION BY or TTL uses columns beside the key, and the event does not hold their old values, so the old row cannot be retired",
		Remedy: "have the source send envelopes with whole before-images (for PostgreSQL, REPLICA IDENTITY FULL), or order and partition the table by its key alone",
	}
}
