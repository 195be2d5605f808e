package keychange

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	// createDelay is how long after its delete a create may arrive before it counts as lost.
	createDelay = 10 * time.Second
	// keptFor is how long an old row, or a half without its partner, is kept in case Debezium sends events again.
	keptFor = 24 * time.Hour
	// notesPerSweep bounds a sweep's memory. The rest are left for the next.
	notesPerSweep = 20_000
)

// Sweep removes the topics' notes that are no longer needed, and marks a table suspect where a create has never come.
func Sweep(ctx context.Context, checker *preflight.Checker, topics []string) error {
	all, err := notes.KeyChangeHalves.List(ctx, checker.Clients.Notes, writer.NoteFilter{Limit: notesPerSweep})
	if err != nil {
		return err
	}
	sweeps := map[string]*sweep{}
	for _, note := range all {
		if sweeps[note.Topic] == nil {
			sweeps[note.Topic] = &sweep{checker: checker, clients: checker.Clients, topic: note.Topic, halves: map[string]halfNote{}}
		}
		sweeps[note.Topic].halves[note.Name] = note
	}
	for _, topic := range topics {
		if s := sweeps[topic]; s != nil {
			if err := s.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

type halfNote = notes.Note[notes.KeyChangeHalf]

type sweep struct {
	checker *preflight.Checker
	clients *clients.Clients
	topic   string
	halves  map[string]halfNote
	stored  map[offsets.Partition]writer.Stored
}

func (s *sweep) isApplied(half notes.KeyChangeHalf) bool {
	return s.stored[offsets.Partition{Topic: s.topic, Number: half.Partition}].Position.NextOffset > half.Offset
}

func (s *sweep) run(ctx context.Context) (err error) {
	store := s.clients.Notes
	s.stored, err = s.clients.Target.Positions.Load(ctx)
	if err != nil {
		return err
	}
	var (
		over, unusedRows []string
		done             []notes.Note[struct{}]
		lone             []notes.KeyChangeHalf
	)
	for name, note := range s.halves {
		half := note.Body
		create, hasCreate := s.halves[notes.KeyChangeHalf{ID: half.ID, Half: change.NewKeyHalf}.Name()]
		switch {
		case !s.isApplied(half):
		case half.Half == change.OldKeyHalf && hasCreate && s.isApplied(create.Body):
			over = append(over, name, create.Name)
			done = append(done, notes.Note[struct{}]{Topic: s.topic, Name: half.ID})
			if !create.Body.NeedsOldRow {
				unusedRows = append(unusedRows, half.ID)
			}
		case half.Half == change.OldKeyHalf && !hasCreate && !half.Marked:
			lone = append(lone, half)
		case time.Since(note.StoredAt) > keptFor && (half.Half == change.NewKeyHalf || !hasCreate):
			over, unusedRows = append(over, name), append(unusedRows, half.ID)
		}
	}
	if len(done) > 0 {
		_, err = store.Clear(ctx, s.topic, func(m notes.Mark) bool {
			return m.Kind == change.LostCreate && slices.ContainsFunc(done, func(note notes.Note[struct{}]) bool { return note.Name == m.Incident })
		})
	}
	if err == nil {
		err = notes.DoneKeyChanges.Put(ctx, store, done...)
	}
	if err == nil {
		err = notes.OldRows.Remove(ctx, store, s.topic, unusedRows...)
	}
	if err == nil {
		err = notes.KeyChangeHalves.Remove(ctx, store, s.topic, over...)
	}
	if err != nil {
		return err
	}
	return s.markLost(ctx, lone)
}

// markLost marks the table for deletes without a create. It waits until every partition has applied its records up to
// createDelay after the delete.
func (s *sweep) markLost(ctx context.Context, deletes []notes.KeyChangeHalf) error {
	slices.SortFunc(deletes, func(a, b notes.KeyChangeHalf) int { return a.At.Compare(b.At) })
	for _, half := range deletes {
		due := half.At.Add(createDelay)
		if time.Now().Before(due) {
			return nil
		}
		goals, err := s.clients.Kafka.OffsetsAt(ctx, s.topic, due)
		if err != nil {
			return err
		}
		for number, goal := range goals {
			if s.stored[offsets.Partition{Topic: s.topic, Number: number}].Position.NextOffset < goal {
				return nil
			}
		}
		if err := s.markUnlessCreated(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) markUnlessCreated(ctx context.Context, half notes.KeyChangeHalf) error {
	store := s.clients.Notes
	// The create may have been stored and applied after the notes were read and before the positions were.
	creates, err := notes.KeyChangeHalves.Of(ctx, store, s.topic, notes.KeyChangeHalf{ID: half.ID, Half: change.NewKeyHalf}.Name())
	if err != nil || len(creates) > 0 {
		return err
	}
	done, err := notes.DoneKeyChanges.Of(ctx, store, s.topic, half.ID)
	if err != nil {
		return err
	}
	// Debezium has repeated the delete, or the mode has been switched to one that stores no note of a create.
	if len(done) > 0 || s.clients.Config.Target.AppliesTransactions() {
		return notes.KeyChangeHalves.Remove(ctx, store, s.topic, half.Name())
	}
	err = s.checker.MarkSuspect(ctx, s.topic, half.At, change.Suspicion{
		Kind: change.LostCreate, Incident: half.ID,
		Cause: fmt.Sprintf("%s@%d deletes a row whose key has changed, and the create of the new key has never come, so that row is missing",
			offsets.Partition{Topic: s.topic, Number: half.Partition}, half.Offset),
		Remedy: change.SnapshotRemedy(s.topic),
	})
	if err != nil {
		return err
	}
	half.Marked = true
	return notes.KeyChangeHalves.Put(ctx, s.clients.Notes, halfNote{Topic: s.topic, Name: half.Name(), Body: half})
}

// RemoveUsedRows removes the topics' old rows that have been kept for long enough.
func RemoveUsedRows(ctx context.Context, store notes.Store, topics []string) error {
	used, err := notes.DoneKeyChanges.List(ctx, store, writer.NoteFilter{StoredBefore: time.Now().Add(-keptFor), Limit: notesPerSweep})
	expired := map[string][]string{}
	for _, note := range used {
		expired[note.Topic] = append(expired[note.Topic], note.Name)
	}
	for _, topic := range topics {
		if err == nil {
			err = notes.OldRows.Remove(ctx, store, topic, expired[topic]...)
		}
		if err == nil {
			err = notes.DoneKeyChanges.Remove(ctx, store, topic, expired[topic]...)
		}
	}
	return err
}
