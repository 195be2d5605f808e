package verify

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// compare reads the table's rows for some states, and sets each state's found.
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

// compare skips the states with a value that the target rejects for its column's type. Bisection finds them.
func (b *binding) compare(ctx context.Context, states []*state) error {
	return retry.Bisect(states, func(part []*state) (split bool, err error) {
		err = b.compareTogether(ctx, part)
		rejected := change.ClassOf(err) == change.BadRecord
		if rejected && len(part) == 1 {
			part[0].skipReason = err
			return false, nil
		}
		return rejected, err
	})
}

func (b *binding) compareTogether(ctx context.Context, states []*state) error {
	steps := make([]chunk.Step, len(states))
	for i, s := range states {
		steps[i] = s.Step
	}
	var found []writer.Found
	err := retryOutage(ctx, func(ctx context.Context) (err error) {
		found, err = b.table.Compare(ctx, steps)
		return err
	})
	if err != nil {
		return err
	}
	for i, s := range states {
		s.found = found[i]
		s.found.Differing = slices.DeleteFunc(s.found.Differing, func(column int) bool { return slices.Contains(b.versionColumns, column) })
	}
	return nil
}
