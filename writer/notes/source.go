package notes

// SourceTable is a table whose changes a topic has carried. The note's name is the table's at the source.
type SourceTable struct {
	// KeyColumn is a column of the key that has KeyValue in all of this table's records, and that its rows do not have.
	// A router adds such a column to tell tables apart.
	KeyColumn string `json:"key_column,omitempty"`
	KeyValue  string `json:"key_value,omitempty"`
}

// SourceTables are stored from a source table's first record on.
const SourceTables Kind[SourceTable] = "source_table"

// Snapshots has a note for each snapshot that has been checked, named by its position in the source's log.
const Snapshots Kind[struct{}] = "snapshot"
