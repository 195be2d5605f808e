package notes

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// A proof withdraws the suspicions that name it as their Unless, in any of the group's topics. Marks are compared with the
// proofs when they are read, so it does not matter which of the two is stored first.
const proofs Kind[struct{}] = "proof"

// maxAwaited bounds the proofs that one mark waits for. Past it, the mark stands whatever comes.
const maxAwaited = 16

// Prove stores a proof that a topic's record has given.
func (s Store) Prove(ctx context.Context, topic, proof string) error {
	known, err := s.proved(ctx, []string{proof})
	if err != nil || known[proof] {
		return err
	}
	return proofs.PutIfAllowed(ctx, s, Note[struct{}]{Topic: topic, Name: proof})
}

// proved returns those of the named proofs that are stored.
func (s Store) proved(ctx context.Context, names []string) (map[string]bool, error) {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	if len(names) == 0 {
		return nil, nil
	}
	stored, err := proofs.List(ctx, s, writer.NoteFilter{Names: slices.Compact(slices.Sorted(slices.Values(names)))})
	found := map[string]bool{}
	for _, note := range stored {
		found[note.Name] = true
	}
	return found, err
}

// listMarks leaves out those that have got all the proofs which they waited for.
func (s Store) listMarks(ctx context.Context, filter writer.NoteFilter) ([]Note[Mark], error) {
	stored, err := marks.List(ctx, s, filter)
	if err != nil {
		return nil, err
	}
	var awaited []string
	for _, note := range stored {
		awaited = append(awaited, note.Body.Awaits...)
	}
	found, err := s.proved(ctx, awaited)
	return slices.DeleteFunc(stored, func(note Note[Mark]) bool {
		awaits := note.Body.Awaits
		return !note.Body.Dismissed && len(awaits) > 0 && !slices.ContainsFunc(awaits, func(proof string) bool { return !found[proof] })
	}), err
}

// awaitedAfter returns the proofs that a mark waits for once a suspicion has raised it, or raised it again.
func awaitedAfter(suspicion change.Suspicion, known *Mark) []string {
	if suspicion.Unless == "" || suspicion.Lasting {
		return nil
	}
	if known == nil {
		return []string{suspicion.Unless}
	}
	awaits := known.Awaits
	switch {
	case slices.Contains(awaits, suspicion.Unless):
		return awaits
	case len(awaits) == 0 || len(awaits) == maxAwaited:
		return nil
	default:
		return append(slices.Clone(awaits), suspicion.Unless)
	}
}
