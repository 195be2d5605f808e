package intake

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// AssumedTypes checks the types by which records were read while the source was away. A partition's next record would do that
// too, but may never come.
type AssumedTypes struct {
	Clients *clients.Clients
	// Warn is told of each new suspect mark.
	Warn func(topic string, mark change.Suspicion)

	source outage
}

// Check marks a topic suspect if such a type is no longer the source's. After an error, the next call tries again.
func (a *AssumedTypes) Check(ctx context.Context, topics []string) error {
	assumed, err := notes.Assumptions.List(ctx, a.Clients.Notes, writer.NoteFilter{})
	for _, note := range assumed {
		if slices.Contains(topics, note.Topic) {
			err = cmp.Or(err, a.check(ctx, note))
		}
	}
	return err
}

func (a *AssumedTypes) check(ctx context.Context, assumed notes.Note[change.SourceEvent]) error {
	topic, event, store := assumed.Topic, assumed.Body, a.Clients.Notes
	var now look
	err := a.source.try(ctx, func(ctx context.Context) (err error) {
		now.table, err = (&catalog{topicMemory: topicMemory{clients: a.Clients}}).describe(ctx, event)
		return err
	})
	if err != nil {
		return err
	}
	stored, err := notes.Catalogs.Of(ctx, store, topic, assumed.Name)
	if err != nil {
		return err
	}
	var marks []change.Suspicion
	for _, note := range stored {
		for name, spans := range note.Body.Columns {
			last := &spans[len(spans)-1]
			if current, found := now.spanOf(name, source.Kind(event.Connector)); found && !readAlike(last, &current) {
				marks = append(marks, retyped(topic, name, last, &current))
			}
		}
	}
	raised, err := store.Mark(ctx, topic, time.Now(), marks...)
	if err != nil {
		return err
	}
	for _, mark := range raised {
		a.Warn(topic, mark)
	}
	return notes.Assumptions.Remove(ctx, store, topic, assumed.Name)
}
