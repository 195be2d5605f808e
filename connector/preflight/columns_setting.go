package preflight

import (
	"context"
	"fmt"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// sourceTimeout leaves the rest of a check its time if the source hangs.
const sourceTimeout = callTimeout / 2

// applyBackfillSetting does what the `backfill` setting says. A worker only sets a default and never updates rows, since an
// update could overwrite a NULL that another worker has just written.
func (r *review) applyBackfillSetting(ctx context.Context, column notes.Column, defaultSuffices bool) {
	topic, setting := r.route.Topic, r.clients.Config.TableFor(r.route.Topic).Backfill
	switch {
	case setting == "none":
		r.leaveUnknown(column)
		return
	case setting == "default" && column.Default != nil && defaultSuffices:
		r.backfills[column.Name] = notes.Backfill{Value: column.Default}
		r.fill(column, *column.Default)
		return
	}
	cause := "the source has added this column, which is NOT NULL or has a default, and no event says what it holds in older rows"
	if setting == "default" && column.Default == nil {
		cause += "; nor does the schema, which has no usable default"
	}
	if r.clients.Source != nil {
		ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
		defer cancel()
		_, err := upstream.ConsentedOrigin(ctx, r.clients, topic)
		if err == nil {
			r.leaveUnknown(column)
			return
		}
		cause += upstream.WhyNot(err)
	}
	remedy := fmt.Sprintf("if they all have one value at the source: %s  or, if they have NULL: %s  "+
		"or, if they differ, run the command with --null and then take a new snapshot of the table (docs/snapshots.md)",
		backfillCommand(topic, column.Name, "--value TEXT"), backfillCommand(topic, column.Name, "--null"))
	r.route.Withheld = append(r.route.Withheld, column.Name)
	r.add(change.Block, column.Name, cause, upstream.WithRepair(r.clients.Config, topic, remedy))
}

// leaveUnknown lets the column be added without a value for older rows, under a suspect mark.
func (r *review) leaveUnknown(column notes.Column) {
	r.backfills[column.Name] = notes.Backfill{Unknown: true}
	r.marks = append(r.marks, MissingBackfill(r.route.Topic, column.Name))
}
