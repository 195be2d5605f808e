package verify

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// compare asks the table what it has under the keys of some states.
func (t *topic) compare(ctx context.Context, states []*state) error {
	if err := t.widen(ctx, states); err != nil {
		return err
	}
	for b, group := range groupBy(states, func(s *state) *binding { return s.binding }) {
		if err := b.compare(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// compare finds by bisection a value that only the target can tell to be none of its column's type.
func (b *binding) compare(ctx context.Context, states []*state) error {
	steps := make([]chunk.Step, len(states))
	for i, s := range states {
		steps[i] = s.Step
	}
	var found []writer.Found
	err := retryOutage(ctx, func(ctx context.Context) (err error) {
		found, err = b.table.Compare(ctx, steps)
		return err
	})
	switch {
	case change.ClassOf(err) == change.BadRecord && len(states) == 1:
		states[0].skipReason = err
		return nil
	case change.ClassOf(err) == change.BadRecord:
		if err := b.compare(ctx, states[:len(states)/2]); err != nil {
			return err
		}
		return b.compare(ctx, states[len(states)/2:])
	case err != nil:
		return err
	}
	for i, s := range states {
		s.found = found[i]
		s.found.Differing = slices.DeleteFunc(s.found.Differing, func(column int) bool { return slices.Contains(b.versionColumns, column) })
	}
	return nil
}
