package chunk

import (
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// TombstoneOf returns an entry that deletes a key's rows, whatever the rest of their sort key is.
func TombstoneOf(key []byte) *Entry { return &Entry{event: change.Tombstoned, deletes: true, key: key} }

// SoftDeleteOf returns the step that marks a key's stored row as deleted.
func SoftDeleteOf(key []byte, shape *change.Shape, encoders []change.ColumnEncoder) Step {
	fields := slices.Repeat([]Field{appendLength(nil, unchangedLength)}, len(encoders))
	for at, field := range Fields(key) {
		fields[shape.Key[at]] = field
	}
	fields[len(fields)-1] = DeletedField(encoders)
	return Step{Key: key, Row: slices.Concat(fields...), SoftDelete: true}
}

// DeletedField is the last field of a row that a soft delete has marked.
func DeletedField(encoders []change.ColumnEncoder) Field {
	encoder, deleted := &encoders[len(encoders)-1], change.Cell{Int: 1}
	encoder.Fit(&deleted, &change.Arena{})
	return appendCell(nil, &deleted, encoder.Append)
}
