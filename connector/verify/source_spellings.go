package verify

import (
	"bytes"
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// encodeSpellings returns the other ways in which events may have written a row.
func (r *sourceReader) encodeSpellings(row source.Row) (spellings [][]byte) {
	for _, cells := range row.Spellings {
		if other := r.encode(source.Row{Cells: cells, Key: row.Key}, false); other.misfit == nil {
			spellings = append(spellings, other.Row)
		}
	}
	return spellings
}

// compareSpellings runs after a comparison. A column differs only if it differs from every spelling.
func (b *binding) compareSpellings(ctx context.Context, rows []*sourceRow) error {
	for turn := 0; ; turn++ {
		rows = keepRows(rows, func(row *sourceRow) bool { return len(row.found.Differing) > 0 && turn < len(row.spellings) })
		if len(rows) == 0 {
			return nil
		}
		steps := make([]chunk.Step, len(rows))
		for i, row := range rows {
			steps[i] = chunk.Step{Key: row.Key, Row: row.spellings[turn]}
		}
		found, err := b.compareSteps(ctx, steps)
		if err != nil {
			return err
		}
		for i, row := range rows {
			if found[i].Rows == row.found.Rows { // or else the row has been deleted meanwhile
				row.found.Differing = slices.DeleteFunc(row.found.Differing, func(column int) bool {
					return !slices.Contains(found[i].Differing, column)
				})
			}
		}
	}
}

// hasSpelling reports whether one of the row's other spellings has a value in a column.
func (r *sourceRow) hasSpelling(column int, value chunk.Field) bool {
	return slices.ContainsFunc(r.spellings, func(row []byte) bool { return bytes.Equal(fieldsOf(row)[column], value) })
}
