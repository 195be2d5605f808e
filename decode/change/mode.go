package change

// Mode is how a table represents its source.
type Mode uint8

// The modes.
const (
	// MirrorMode keeps one row for each key, and a delete removes that row.
	MirrorMode Mode = iota
	// SoftDeleteMode keeps one row for each key, and a delete sets its last column, [DeletedColumn].
	SoftDeleteMode
	// AppendMode makes every change a new row, keyed by its record's topic, partition and offset.
	AppendMode
)
