package intake

import (
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Override is what a failed write has shown about one record. It is applied when the record is read again.
type Override struct {
	// Skip says that later records undo all that this one does.
	Skip bool
	// NullUnchanged and NullColumns name the values that the target cannot take, and whose policy is set_null.
	NullUnchanged bool
	NullColumns   []string
	// Values are the unchanged ones, as the source has them. BeginsBuffer marks the first record whose values there was no
	// memory for, so that the records before it are written first.
	Values       *notes.OldRow
	BeginsBuffer bool
	// Fault makes the record a bad one.
	Fault *change.Fault
}

// Apply changes r.Change as an override says. Its error is a [change.Fault].
func (r *Reader) Apply(override Override) error {
	c := &r.Change
	switch {
	case override.Fault != nil:
		return override.Fault
	case c.Op != change.Upsert:
		return nil
	case override.Skip:
		c.Op = change.Skip
		return nil
	case c.SoftDelete:
		return nil
	}
	for i, column := range c.Shape.Columns {
		if slices.Contains(override.NullColumns, column.Name) {
			r.setNull(i)
		}
	}
	if override.NullUnchanged {
		return r.NullUnchanged()
	}
	return nil
}

// NullUnchanged is for a change whose unchanged values are in no stored row. They become NULL if their columns have
// `invalid: set_null`. Otherwise the record is bad.
func (r *Reader) NullUnchanged() error {
	for i := range r.Change.Cells {
		if r.Change.Cells[i].State != change.Unchanged {
			continue
		}
		column := &r.Change.Shape.Columns[i]
		if column.Invalid != change.SetNull {
			return MissingValue(column, "drop this record")
		}
		r.setNull(i)
	}
	return nil
}

func (r *Reader) setNull(column int) {
	r.Change.Cells[column] = change.Cell{State: change.Null}
	r.nulled = append(r.nulled, column)
}

// MissingValue is the fault of an unchanged value that is in no stored row. nextStep is what to do once the source sends
// whole rows.
func MissingValue(column *change.Column, nextStep string) *change.Fault {
	return &change.Fault{
		Class: change.BadRecord, Column: column.Name, Repairable: true,
		Cause: "the event leaves the value out as unchanged, and the table has no row to take it from",
		Remedy: "at the source, run ALTER TABLE ... REPLICA IDENTITY FULL and then " + nextStep + "  or, to store NULL instead, set " +
			column.Setting("invalid: set_null"),
	}
}

// MayNull reports whether a value that the target has refused may be replaced by NULL.
func MayNull(column *change.Column, encoder *change.ColumnEncoder) bool {
	return column.Invalid == change.SetNull && !encoder.NotNull
}
