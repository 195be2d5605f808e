package notes

import "time"

// TableIdentity says which table a topic's positions count for. Its note is named as the table is.
type TableIdentity struct {
	// Table and Positions are those of [writer.Identity].
	Table     uint32 `json:"table"`
	Positions uint32 `json:"positions"`
	// Since is when that was last known to be so.
	Since time.Time `json:"since"`
}

// TableIdentities has a note for each table that a topic has written to.
const TableIdentities Kind[TableIdentity] = "table_identity"

// SnapshotComparisons has a note for each other topic with whose first snapshot a topic's has been compared.
const SnapshotComparisons Kind[struct{}] = "snapshot_comparison"
