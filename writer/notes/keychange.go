package notes

import (
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// KeyChangeHalf is one of the two records of a key change. It is stored before the record is applied, and removed once
// both have been. A delete that stays alone is one whose create Debezium has lost.
type KeyChangeHalf struct {
	// ID is the source position that the halves share.
	ID        string           `json:"id"`
	Half      change.KeyChange `json:"half"`
	Partition int32            `json:"partition"`
	Offset    int64            `json:"offset"`
	At        time.Time        `json:"at"`
	// NeedsOldRow says that the create leaves values out as unchanged.
	NeedsOldRow bool `json:"needs_old_row,omitempty"`
	// Marked says that the table has been marked suspect for want of the create.
	Marked bool `json:"marked,omitempty"`
}

// Name is that of the half's note.
func (h KeyChangeHalf) Name() string {
	if h.Half == change.OldKeyHalf {
		return h.ID + "delete"
	}
	return h.ID + "create"
}

// OldRow has the values, as the table had them, that the create of a key change may leave out as unchanged.
type OldRow struct {
	Values []OldValue `json:"values"`
}

// Bytes is the size of the values.
func (r *OldRow) Bytes() (size int) {
	for _, value := range r.Values {
		size += len(value.Field)
	}
	return size
}

// OldValue is a chunk's field, which suits only a column of the same type.
type OldValue struct {
	Column string `json:"column"`
	Type   string `json:"type"`
	Field  []byte `json:"field"`
}

// The notes of key changes. The last two are named by the change's ID.
const (
	KeyChangeHalves Kind[KeyChangeHalf] = "key_change"
	OldRows         Kind[OldRow]        = "old_row"
	// DoneKeyChanges are remembered for a while, with any old row that was used, since Debezium repeats events when it restarts.
	DoneKeyChanges Kind[struct{}] = "done_key_change"
)
