package notes

import (
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// CatalogTypes says how one partition's events of one source table are read, where they have no schema. Only the partition's
// worker stores it, and does so before it writes a record that depends on it.
type CatalogTypes struct {
	Partition int32  `json:"partition"`
	Table     string `json:"table"`
	// TopicID is that of the log which the offsets are in.
	TopicID string `json:"topic_id"`
	// Columns has the spans of each of the source's columns, in the order of their offsets.
	Columns map[string][]TypeSpan `json:"columns"`
}

// Catalogs are named by their partition and table.
const Catalogs Kind[CatalogTypes] = "catalog"

// Assumptions has a note, named like one of [Catalogs], while records have been read by its types unchecked. It holds where the
// last of them came from.
const Assumptions Kind[change.SourceEvent] = "assumed_types"

// TypeSpan is a column's type from an offset up to the next span.
type TypeSpan struct {
	Offset int64      `json:"offset"`
	Type   ColumnType `json:"type"`
	// Encoding, NotNull, HasDefault and KeepsPlaceholder are those of a [change.SourceColumn].
	Encoding         change.Encoding `json:"encoding,omitempty"`
	NotNull          bool            `json:"not_null,omitempty"`
	HasDefault       bool            `json:"has_default,omitempty"`
	KeepsPlaceholder bool            `json:"keeps_placeholder,omitempty"`
	// ByValue says that only values have shown the encoding, and not the connector's settings. ShownIn names the connector's last
	// run in which a value has.
	ByValue bool   `json:"by_value,omitempty"`
	ShownIn string `json:"shown_in,omitempty"`
	// SeenAt is a time, by the source's clock, at which the catalog had the type.
	SeenAt time.Time `json:"seen_at"`
	// Unproven says that the span's events may be older than the type.
	Unproven bool `json:"unproven,omitempty"`
	// Since is the time of the span's first event, if earlier ones are read otherwise.
	Since time.Time `json:"since,omitzero"`
}

// Column returns what the span says of its column.
func (s *TypeSpan) Column() change.SourceColumn {
	column := change.SourceColumn{Type: *s.Type.Type(), Encoding: s.Encoding, HasDefault: s.HasDefault, KeepsPlaceholder: s.KeepsPlaceholder}
	column.Type.NotNull = s.NotNull
	return column
}

// RefinedTypes has a note for each column that has the source's type in addition to its events' schema. The note's name is the
// column's at the source.
const RefinedTypes Kind[ColumnType] = "refined_type"
