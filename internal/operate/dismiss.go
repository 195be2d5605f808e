package operate

import (
	"context"

	"github.com/tailrace-cdc/tailrace/internal/notes"
	"github.com/tailrace-cdc/tailrace/internal/site"
)

// Dismiss clears a topic's suspect marks, and returns them.
func (o Operator) Dismiss(ctx context.Context, name string) ([]notes.Mark, error) {
	if _, err := o.findTopic(ctx, name); err != nil {
		return nil, err
	}
	marks, err := o.Notes.Dismiss(ctx, name)
	return marks, site.Failure("the target", err)
}
