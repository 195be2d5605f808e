package writer

import (
	"context"
	"regexp"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Columns reads and changes one column in all rows of a table. Column names are the table's, exactly.
type Columns interface {
	// ShowsRows is like [Catalog.HasRows], but does not count the rows that a versioned target keeps of deleted keys.
	ShowsRows(ctx context.Context, name Name) (bool, error)
	// InspectColumn looks at a column that exists. It may read the whole table.
	InspectColumn(ctx context.Context, name Name, column string) (ColumnState, error)
	// Fill adds a column if it is missing, gives it a default, and puts that into the rows that lack a value. So rows that
	// are later inserted without the column get it too.
	Fill(ctx context.Context, name Name, fill Fill) error
	// FillScript returns the statements of a Fill without exceptions, each without its semicolon.
	FillScript(ctx context.Context, name Name, fill Fill) ([]string, error)
	// EraseScript returns the statements that erase what a column holds although it is hidden, or none if it holds nothing.
	EraseScript(ctx context.Context, name Name, column HiddenColumn) ([]string, error)
	// Fence makes every write that begins later fail with [ErrStale], unless its table was bound later too. Repeating it
	// with one token does nothing. A target that is not versioned does nothing at all: there, [Positions.Update] fences.
	Fence(ctx context.Context, name Name, token int64) error
}

// ColumnState is what a column holds. A blank is NULL or, in a column that has neither NULL nor a default, the zero that the
// server stores instead.
type ColumnState struct {
	Computed, Nullable bool
	// Default is the expression as the server prints it, or empty.
	Default            string
	HasBlank, HasValue bool
}

var constant = regexp.MustCompile(`^(CAST)?\(?(E?'([^']|''|\\')*'|-?[\d.]+|true|false|\[\])(, '([^']|\\')*')?\)?(::[\w ."\[\](),]+)?$`)

// HasConstantDefault is false of a default such as now(), which gives a row another value here than at the source.
func (s ColumnState) HasConstantDefault() bool { return constant.MatchString(s.Default) }

// Fill is the value of a column in the rows from before it.
type Fill struct {
	// Column has the events' type, and Value is text of that type.
	Column change.Column
	Value  string
	// DefaultOnly leaves the stored rows of a column that exists as they are.
	DefaultOnly bool
	// Zeros says that no event has written the column, so that not only NULL is a blank.
	Zeros bool
	// Except has the rows whose NULL is an event's, each as the text of the columns in Key.
	Key    []change.Column
	Except [][]string
}

// Swap says that the source may have dropped Column, and renamed Successor to that. Aside is a name for the dropped one.
type Swap struct {
	Column, Successor, Aside string
}

// HiddenColumn is one whose values are dropped or hashed.
type HiddenColumn struct {
	Name   string
	Hashed bool
}

// HashPattern is the regular expression of a hash. A value that does not match was stored before its column was hashed.
const HashPattern = "^[0-9a-f]{64}$"
