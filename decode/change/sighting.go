package change

// Sighting says that a partition's plain rows have had some fields since a record.
type Sighting struct {
	// Fields have the names that the rows give them.
	Fields          []string `json:"fields"`
	Partition       int32    `json:"partition"`
	Offset          int64    `json:"offset"`
	TimestampMillis int64    `json:"timestamp_ms"`
}
