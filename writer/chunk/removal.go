package chunk

import (
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// TombstoneOf returns an entry that deletes a key's rows, wherever the target has placed them.
func TombstoneOf(key []byte) *Entry { return &Entry{event: change.Tombstoned, deletes: true, key: key} }

// SoftDeleteOf returns the step that marks a key's stored row as deleted.
func SoftDeleteOf(key []byte, shape *change.Table, slots []change.Slot) Step {
	fields := slices.Repeat([]Field{appendLength(nil, unchangedLength)}, len(slots))
	for at, field := range Fields(key) {
		fields[shape.Key[at]] = field
	}
	fields[len(fields)-1] = DeletedField(slots)
	return Step{Key: key, Row: slices.Concat(fields...), Marks: true}
}

// DeletedField is the last field of a row that a soft delete has marked.
func DeletedField(slots []change.Slot) Field {
	slot, deleted := &slots[len(slots)-1], change.Cell{Int: 1}
	slot.Fit(&deleted, &change.Arena{})
	return appendCell(nil, &deleted, slot.Append)
}
