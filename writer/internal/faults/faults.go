// Package faults builds the faults that both targets return. Each call returns a new value, which its receiver may change.
package faults

import (
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Blocked returns a fault that pauses a topic. The column may be empty.
func Blocked(column, cause, remedy string) error {
	return &change.Fault{Class: change.Blocked, Column: column, Cause: cause, Remedy: remedy}
}

// TooLarge asks for smaller writes. The detail may be empty.
func TooLarge(detail string) error {
	fault := &change.Fault{Class: change.Redo, Reason: change.TooLarge, Cause: "the write is too large"}
	if detail != "" {
		fault.Cause += ": " + detail
	}
	return fault
}

// MissingRows names the records whose unchanged cells have no stored row to come from.
func MissingRows(records []change.RecordID) error {
	return &change.Fault{
		Class: change.Redo, Reason: change.MissingRows, Missing: &change.Records{List: records},
		Cause: fmt.Sprintf("%d rows with unchanged cells have no stored row", len(records)),
	}
}

// TableVanished has a short remedy. A caller that knows the topic's commands replaces it.
func TableVanished() error {
	return &change.Fault{Class: change.Blocked, Reason: change.TableVanished, Cause: "the table has vanished", Remedy: "restore the table"}
}

// DeadLetterLimit has a short remedy. A caller that knows the topic's commands replaces it.
func DeadLetterLimit() error {
	return &change.Fault{
		Class: change.Blocked, Reason: change.DeadLetterLimit, Cause: "too many dead letters", Remedy: "raise dead_letter.limit",
	}
}
