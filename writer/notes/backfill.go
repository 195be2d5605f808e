package notes

import (
	"context"

	"github.com/tailrace-cdc/tailrace/writer"
)

// Backfill says what an added column holds in the rows from before it. Its note has the column's name in the target.
type Backfill struct {
	// Value is text of the column's type, which is a hash if the column is hashed. It is nil for NULL.
	Value *string `json:"value"`
	// Unknown says that the rows have NULL for want of their value.
	Unknown bool `json:"unknown,omitempty"`
}

// BackfillKind has a note for each column.
const BackfillKind Kind[Backfill] = "backfill"

// Backfills returns those that apply to a topic, by column: its own, and the values that other topics gave its table.
func (s Store) Backfills(ctx context.Context, table, topic string) (map[string]Backfill, error) {
	stored, err := BackfillKind.List(ctx, s, writer.NoteFilter{AnyGroup: true, Table: table})
	backfills := map[string]Backfill{}
	for _, note := range stored {
		if note.Body.Value != nil || (note.Topic == topic && backfills[note.Name].Value == nil) {
			backfills[note.Name] = note.Body
		}
	}
	return backfills, err
}
