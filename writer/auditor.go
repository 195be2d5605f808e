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
	// Compare looks up each step's key, and compares the stored row with the step's, if that has one. Unchanged cells, and
	// columns that the target computes, are not compared. No key may come twice.
	Compare(ctx context.Context, steps []chunk.Step) ([]Found, error)
	// Read returns, for each encoded key, some columns of the stored row, encoded as the table's encoders would, or nil if
	// there is no row. Soft-deleted rows count. Rows are found by the key's columns alone, not by the rest of the sort key,
	// and the newest of several is taken. Columns that the target computes are NULL. The whole answer is held in memory.
	Read(ctx context.Context, keys [][]byte, columns []int) ([][]byte, error)
	// Versions returns, for each encoded key, the highest version of its rows and deletes. It is 0 for a key that has none, and
	// on a target that is not versioned.
	Versions(ctx context.Context, keys [][]byte) ([]uint64, error)
	// KeyTexts returns each encoded key's cells as the database prints them.
	KeyTexts(ctx context.Context, keys [][]byte) ([][]string, error)
	// ListKeys calls visit with the encoded key of each row that is not deleted, followed by the other cells of its sort
	// key. The version is 0 unless the target is versioned. An error of visit is returned as it is.
	ListKeys(ctx context.Context, visit func(key []byte, version uint64) error) error
}

// Found is what a table has under one key.
type Found struct {
	Rows int
	// Differing are the shape's columns in which a row has another value.
	Differing []int
}
