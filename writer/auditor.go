package writer

import (
	"context"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// Auditor looks at what tables hold. It writes nothing.
type Auditor interface {
	// Attach is like [Writer.Bind], but takes the table as it is. That must have all the shape's columns.
	Attach(ctx context.Context, route Route, shape *change.Shape) (Comparer, error)
	// CountRows returns how many rows a reader of the table sees.
	CountRows(ctx context.Context, name Name) (int64, error)
}

// Comparer is a table that can also be compared with rows.
type Comparer interface {
	Table
	// Compare looks up each step's key, and holds what it finds against the step's row, if that has one. Unchanged
	// cells, and columns that the target computes, are not compared. No key may come twice.
	Compare(ctx context.Context, steps []chunk.Step) ([]Found, error)
	// Read returns, for each encoded key, the stored row's cells of some of the shape's columns, in their order. They
	// are an encoded row, as the slots would write it, or nil if there is no row. A row that a soft delete has marked
	// counts. Only the key's own columns find a row, not those that place it, and of several rows the newest is taken.
	// Columns that the target computes are NULL. All of the answer is held in memory.
	Read(ctx context.Context, keys [][]byte, columns []int) ([][]byte, error)
	// ListKeys shows visit the encoded key of each row that is not deleted, as Read would spell it but with the cells
	// that place the row. The version is 0 unless the target has versions. An error of visit is returned as it is.
	ListKeys(ctx context.Context, visit func(key []byte, version uint64) error) error
}

// Found is what a table has under one key.
type Found struct {
	Rows int
	// Differing are the shape's columns in which a row has another value.
	Differing []int
}
