package admin

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Dismiss clears a topic's suspect marks, and returns them.
func (o Operator) Dismiss(ctx context.Context, name string) ([]notes.Mark, error) {
	inspection, err := o.Checker.Inspect(ctx, name)
	if err != nil {
		return nil, exit.Failure("Kafka or the target", err)
	}
	if mark, deleted := inspection.Deleted[name]; deleted {
		if _, err := o.Clients.Notes.Mark(ctx, name, time.Now(), mark.Suspicion); err != nil {
			return nil, exit.Failure("the target", err)
		}
	} else if _, err := o.findTopic(ctx, name); err != nil {
		return nil, err
	}
	marks, err := o.Clients.Notes.Dismiss(ctx, name)
	return marks, exit.Failure("the target", err)
}
