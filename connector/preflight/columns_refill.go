package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// ForgetColumns is for a table that is filled anew. Each change of columns in its log is then judged again, as it was the
// first time. The names at the source are kept, since they show that a hidden column has been renamed.
func (p *Checker) ForgetColumns(ctx context.Context, route writer.Route) error {
	_, h, err := p.readWritersAndHistory(ctx, route)
	if err != nil || h.Newest == nil {
		return err
	}
	if !h.stored { // an earlier release noted only the columns that it wrote
		hidden, err := p.readHidden(ctx, route)
		if err != nil {
			return err
		}
		h.Sources = slices.Concat(namesOf(h.Newest), slices.Sorted(maps.Keys(hidden.own)))
	}
	return p.storeHistory(ctx, route, notes.Columns{Sources: h.Sources, Partition: h.Partition, Offset: h.Offset, Millis: h.Millis})
}

// findPassedSwap looks for a swap between an older shape and the newest. Its block has been passed, or never came, so
// nothing will move the values of these records into the column that now has the name.
func (r *review) findPassedSwap() {
	forward := *r
	forward.history, forward.columns, forward.older = history{Columns: r.columns}, r.history.Columns, false
	swap := forward.detectSwap()
	// A table has the second name once its operator has said that the column was only dropped.
	if swap == nil || r.isPreview || r.table.spelling("former_"+swap.Successor) != "" {
		return
	}
	r.addMark(replacedColumn, swap.Column,
		fmt.Sprintf("%q may have taken its name, and records from before that are written now, with the former column's values", swap.Successor))
}
