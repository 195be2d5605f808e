package chunk

import "bytes"

// Step is what an entry does to one key, as bytes.
type Step struct {
	// Row is empty for a delete.
	Key, Row []byte
	// SoftDelete says that the row stands for a soft delete.
	SoftDelete bool
}

// Steps appends what the entry does, in order. The bytes are valid until it is encoded again.
func (e *Entry) Steps(steps []Step) []Step {
	if e.large != nil {
		whole, from := bytes.NewBuffer(make([]byte, 0, e.rowBytes())), 0
		for i := range e.large {
			whole.Write(e.row[from:e.large[i].at])
			_, _ = e.large[i].cell.WriteTo(whole) // a buffer takes all
			from = e.large[i].at
		}
		e.row, e.large = append(whole.Bytes(), e.row[from:]...), nil
	}
	if len(e.formerKey) > 0 {
		steps = append(steps, Step{Key: e.formerKey, Row: e.formerRow, SoftDelete: len(e.formerRow) > 0})
	}
	return append(steps, Step{Key: e.key, Row: e.row, SoftDelete: e.softDelete})
}

// EntryOf returns an entry that takes one step. It shares the step's bytes.
func EntryOf(step Step) *Entry {
	return &Entry{deletes: len(step.Row) == 0, softDelete: step.SoftDelete, hasUnchanged: step.IsPartial(), key: step.Key, row: step.Row}
}

// IsPartial reports whether the row leaves some cell unchanged.
func (s Step) IsPartial() bool {
	for _, field := range Fields(s.Row) {
		if field.IsUnchanged() {
			return true
		}
	}
	return false
}
