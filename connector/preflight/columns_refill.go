package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// ForgetColumns clears the column history of a table that is being refilled, so that each column change in the log is reviewed
// again. It keeps the source's column names, which are needed to notice that a hidden column was renamed.
func (p *Checker) ForgetColumns(ctx context.Context, route writer.Route) error {
	_, h, err := p.readWritersAndHistory(ctx, route)
	if err != nil || h.Newest == nil {
		return err
	}
	if !h.stored { // an earlier release stored only the columns that it wrote
		hidden, err := p.readHidden(ctx, route)
		if err != nil {
			return err
		}
		h.Sources = slices.Concat(namesOf(h.Newest), slices.Sorted(maps.Keys(hidden.own)))
	}
	return p.storeHistory(ctx, route, notes.Columns{Sources: h.Sources, Partition: h.Partition, Offset: h.Offset, Millis: h.Millis})
}

// findPassedSwap looks for a swap between an older shape and the newest. The table has followed that swap already, or never
// blocked on it, so the older records now write the former column's values under the reused name.
func (r *review) findPassedSwap() {
	forward := *r
	forward.history, forward.columns, forward.older = history{Columns: r.columns}, r.history.Columns, false
	swap := forward.detectSwap()
	// The table has a column with this name if the operator has said that there was no swap, only a drop.
	if swap == nil || r.isPreview || r.table.spelling("former_"+swap.Successor) != "" {
		return
	}
	r.addMark(replacedColumn, swap.Column,
		fmt.Sprintf("%q may have taken its name, and records from before that are written now, with the former column's values", swap.Successor))
}
