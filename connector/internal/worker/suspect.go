package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// markFirst reports whether the suspicion that a record gives, if any, is stored. Otherwise it has that done, and the
// record waits: the evidence must not be passed before the mark is safe.
func (w *worker) markFirst(p *partition, record *kgo.Record, suspicion *change.Suspicion) bool {
	f := p.feed
	if suspicion == nil || f.marked[suspicion] {
		return true
	}
	since := record.Timestamp
	return w.noteFirst(p, record, func(ctx context.Context) (func(), error) {
		return func() { f.marked[suspicion] = true }, w.Suspect(ctx, p.id.Topic, since, *suspicion)
	})
}

// sawMarks forgets the suspicions whose marks a remedy has cleared, so that new evidence raises them again.
func (w *worker) sawMarks(marks map[string][]notes.Mark) {
	w.view.marks = marks
	if w.view.topics != nil {
		w.view.deleted = preflight.DeletedTopics(w.Config.Kafka, w.view.topics, w.view.stored, marks)
	}
	for topic, f := range w.feeds {
		maps.DeleteFunc(f.marked, func(suspicion *change.Suspicion, _ bool) bool {
			return !slices.ContainsFunc(marks[topic], func(m notes.Mark) bool { return m.ID() == suspicion.ID() })
		})
	}
}
