package decode

import (
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
	"github.com/tailrace-cdc/tailrace/internal/change"
)

// setDefault reads a schema's default as it would a record's value.
func (f *field) setDefault(text string) {
	f.hasDefault = text != ""
	if !f.hasDefault || f.unused {
		return
	}
	var (
		reader jsonwire.Reader
		cell   change.Cell
		arena  change.Arena
	)
	if _, err := reader.Read([]byte(text), f.schema, &cell, &arena); err != nil {
		return
	}
	f.Convert(&cell, &arena)
	if cell.State != change.Malformed {
		f.defaultCell = &cell
	}
}
