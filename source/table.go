package source

import (
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Name is a table's name, without quotes. On MySQL the Schema is the database.
type Name struct {
	Schema, Table string
}

func (n Name) String() string { return n.Schema + "." + n.Table }

// NameOf returns the table that an event comes from.
func NameOf(event change.SourceEvent) Name {
	if event.Schema == "" {
		return Name{event.Database, event.Table}
	}
	return Name{event.Schema, event.Table}
}

// Table is a table of the source. It never changes.
type Table struct {
	Name    Name
	Columns []Column
	// Key has the columns of the primary key, or else of a unique index whose columns are NOT NULL. It is nil if there is neither.
	Key []int
	// EstimatedRows is from the source's statistics, and 0 without them.
	EstimatedRows int64
	// HidesRows says that row security may keep rows from this login.
	HidesRows bool
}

// ColumnIndex returns the index of a column, or -1.
func (t *Table) ColumnIndex(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// ColumnsExcept returns the names of the columns that are not among some.
func (t *Table) ColumnsExcept(names []string) (rest []string) {
	for _, c := range t.Columns {
		if !slices.Contains(names, c.Name) {
			rest = append(rest, c.Name)
		}
	}
	return rest
}

// Column is a column of the source.
type Column struct {
	Name string
	// Type is that of the cells which Read returns. It has the kind that Debezium's events give the column under the default
	// modes, and the bounds and the native name that the catalog adds. A type that Debezium does not send is Text.
	Type change.Type
	// Declared is the type as the source prints it.
	Declared string
	// Collation is set on MySQL, for text.
	Collation   string
	IsGenerated bool
	HasDefault  bool
	// IsForbidden says that the login may not read the column.
	IsForbidden bool
}

// Query selects rows of a table that has a key.
type Query struct {
	Table *Table
	// Columns are the indexes of the columns to read. No other value leaves the source, except the key's.
	Columns []int
	// Keys, if not nil, selects the rows with these keys, in any order. Otherwise the query selects, in the order of the key,
	// the first Limit rows whose keys are above After. A nil After starts at the first row.
	Keys  []Key
	After Key
	Limit int
}

// Key has a text for each column of [Table.Key], which its database reads back as the same value. It holds a row's values,
// so it must never be logged.
type Key []string

// Row is one row that a query has selected. It is valid only during the visit, which may change its cells.
type Row struct {
	// Cells has one for each of the query's columns. A value that the column's type cannot express is malformed.
	Cells []change.Cell
	// Spellings has the cells again for each other text that events may give the same values, as they do MySQL's JSON.
	Spellings [][]change.Cell
	// Key returns the row's key, which the caller may keep.
	Key func() Key
}
