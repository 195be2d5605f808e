package writer

import (
	"fmt"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// The steps in this file are for `consistency: transaction`. Only a target that is not versioned takes them.

// Together changes several tables at once. Foreign keys are checked, and their actions run, only when all of it is done, so
// the tables need no order. Every deferrable constraint waits for the end of the batch.
//
// A fault about one table is a [TableFault].
type Together struct {
	// Truncates come first. They delete the rows, so that a reader's older snapshot still sees them.
	Truncates []Truncate
	// Tables may have several entries for one table, with different shapes. No key is in two lists.
	Tables []NetRows
}

// NetRows is what happens to some keys of one table. A list may be nil. Within a table, the lists are applied in the order of
// these fields, and each in its own order, so that a row can take a unique value that an earlier one has given up.
type NetRows struct {
	// Table is the very value that [Writer.Bind] has returned.
	Table Table
	// Deleted has keys.
	Deleted *chunk.List
	// Marked are soft deletes, and Partial the other rows that leave cells unchanged. A partial row needs a stored one that
	// is not marked. A soft delete that has every cell is inserted if there is no stored row.
	Marked, Partial *chunk.List
	// Whole rows are upserted. So are Recreated ones, whose keys were deleted before: the table's other columns get their defaults.
	Whole, Recreated *chunk.List
}

// ChangeKey updates the key of one row, so that the target's ON UPDATE actions run. It does nothing if there is no such row.
type ChangeKey struct {
	Table    Table
	From, To []byte
}

// PutNotes stores notes in the batch's transaction. The batch fails with [ErrStale], before it has changed any row, unless
// the stored body of the first note is Replaces. An empty Replaces stands for a note that is not there.
type PutNotes struct {
	Notes    []Note
	Replaces string
}

func (Together) isStep()  {}
func (ChangeKey) isStep() {}
func (PutNotes) isStep()  {}

// Referred is a [Table] that knows the foreign keys which refer to it.
type Referred interface {
	// HasActions reports whether deleting a row, or changing its key, can change other rows.
	HasActions() bool
}

// TableFault is an error of a [Together] that is about one of its tables.
type TableFault struct {
	Err   error
	Topic string
	// Table may be nil.
	Table Table
	// If the reason is [change.MissingRows], Partial is the list that has such rows, and Missing has up to 1,024 indexes into it.
	Partial *chunk.List
	Missing []int
	// Unique says that a unique or exclusion constraint is violated, or that two keys are one to the server. A write with
	// less folding may avoid that.
	Unique bool
}

func (f *TableFault) Error() string { return fmt.Sprintf("%s: %v", f.Topic, f.Err) }

func (f *TableFault) Unwrap() error { return f.Err }
