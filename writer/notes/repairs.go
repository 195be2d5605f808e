package notes

import "time"

// SourceConsent says that an operator has repaired a topic's table from the source. Workers may then copy values from that
// source table unasked. The note's name is the table's at the source.
type SourceConsent struct {
	At time.Time `json:"at"`
	// Columns are those that a repair has added although no event had them.
	Columns []string `json:"columns,omitempty"`
	// Filters are the connector's settings that may keep rows back, and that the operator has overridden.
	Filters []string `json:"filters,omitempty"`
}

// SourceConsents has a note for each topic.
const SourceConsents Kind[SourceConsent] = "source_consent"
