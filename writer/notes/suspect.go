package notes

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Mark says that a topic's table may have wrong rows, although replication goes on.
type Mark struct {
	change.Suspicion
	// Since is the time of the evidence. A snapshot that began after it has rewritten the rows in question.
	Since time.Time `json:"since"`
	// Dismissed marks are kept, so that the same suspicion is not raised again.
	Dismissed bool `json:"dismissed,omitempty"`
	// Awaits are the proofs that together withdraw the mark, if any can.
	Awaits []string `json:"awaits,omitempty"`
}

const marks Kind[Mark] = "suspect"

// Mark raises suspicions, except those that have been dismissed or disproved, and returns the ones that are new.
func (s Store) Mark(
	ctx context.Context, topic string, since time.Time, suspicions ...change.Suspicion,
) (raised []change.Suspicion, err error) {
	if len(suspicions) == 0 {
		return nil, nil // a filter without names would choose all marks
	}
	var ids, answers []string
	for _, suspicion := range suspicions {
		ids, answers = append(ids, suspicion.ID()), append(answers, suspicion.Unless)
	}
	proved, err := s.proved(ctx, answers)
	if err != nil {
		return nil, err
	}
	stored, err := s.listMarks(ctx, writer.NoteFilter{Topic: topic, Names: ids})
	if err != nil {
		return nil, err
	}
	known := map[string]*Mark{}
	for _, note := range stored {
		known[note.Name] = &note.Body
	}
	var changed []Note[Mark]
	seen := map[string]bool{}
	for i, suspicion := range suspicions {
		isRepeat := seen[ids[i]]
		seen[ids[i]] = true
		if proved[suspicion.Unless] || isRepeat {
			continue
		}
		old := known[ids[i]]
		mark := Mark{Suspicion: suspicion, Since: since, Awaits: awaitedAfter(suspicion, old)}
		switch {
		case old == nil:
			raised = append(raised, suspicion)
		case old.Dismissed || (!since.After(old.Since) && slices.Equal(mark.Awaits, old.Awaits)):
			continue
		case old.Since.After(since):
			mark.Since = old.Since
		}
		changed = append(changed, Note[Mark]{Topic: topic, Name: ids[i], Body: mark})
	}
	if err := marks.Put(ctx, s, changed...); err != nil {
		return nil, err
	}
	return raised, nil
}

// AllMarks returns the marks of a topic, or of all if it is empty, by topic. Dismissed ones are among them.
func (s Store) AllMarks(ctx context.Context, topic string) (map[string][]Mark, error) {
	stored, err := s.listMarks(ctx, writer.NoteFilter{Topic: topic})
	all := map[string][]Mark{}
	for _, note := range stored {
		all[note.Topic] = append(all[note.Topic], note.Body)
	}
	return all, err
}

// Marks returns a topic's marks that stand.
func (s Store) Marks(ctx context.Context, topic string) ([]Mark, error) {
	all, err := s.AllMarks(ctx, topic)
	return Standing(all[topic]), err
}

// Standing returns the marks that have not been dismissed.
func Standing(all []Mark) []Mark {
	return slices.DeleteFunc(slices.Clone(all), func(m Mark) bool { return m.Dismissed })
}

// Clear removes those of a topic's standing marks that a remedy has fixed, and returns them.
func (s Store) Clear(ctx context.Context, topic string, fixed func(Mark) bool) ([]Mark, error) {
	standing, err := s.Marks(ctx, topic)
	if err != nil {
		return nil, err
	}
	cleared := slices.DeleteFunc(standing, func(m Mark) bool { return !fixed(m) })
	var names []string
	for _, m := range cleared {
		names = append(names, m.ID())
	}
	return cleared, marks.Remove(ctx, s, topic, names...)
}

// Dismiss ends a topic's standing marks at an operator's request, and returns them.
func (s Store) Dismiss(ctx context.Context, topic string) ([]Mark, error) {
	standing, err := s.Marks(ctx, topic)
	if err != nil {
		return nil, err
	}
	var dismissed []Note[Mark]
	for _, m := range standing {
		m.Dismissed = true
		dismissed = append(dismissed, Note[Mark]{Topic: topic, Name: m.ID(), Body: m})
	}
	return standing, marks.Put(ctx, s, dismissed...)
}
