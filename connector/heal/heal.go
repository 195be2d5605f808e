// Package heal repairs suspect tables from the source, beside a worker.
//
// A [Healer] takes the topics whose partition 0 the worker has, so each table has one healer, and repairs one at a time with
// [verify.Heal]. How far it has got is in a note ([notes.Healing]), where the next worker and `tailrace status` find it.
//
//	heal.go     the loop, and what the worker tells it
//	job.go      when a topic's repair may begin
//	repair.go   one repair, and what its result means
//
// It is not a promised API; only package connector is.
package heal

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	lookEvery = 2 * time.Second
	// callTimeout bounds all calls but the repair itself.
	callTimeout = 30 * time.Second
)

// Options are what a healer runs on. The operator's clients must have a source.
type Options struct {
	Operator admin.Operator
	Spill    *spill.Store
	Log      *slog.Logger
	Metrics  *monitor.Metrics
}

// Healer is safe for concurrent use. Only Close blocks.
type Healer struct {
	options Options
	// jobs, which is by topic, and assumed belong to the loop.
	jobs    map[string]*job
	assumed intake.AssumedTypes
	wake    chan struct{}
	stop    context.CancelFunc
	closed  chan struct{}

	mu     sync.Mutex
	topics []string
	// current is the topic that the loop is at, and abandon ends its work on that.
	current string
	abandon context.CancelFunc
	// settledAt is when the last round began that found nothing to do. wantedAt is the latest time that SettledSince was given.
	assignedAt, settledAt, wantedAt time.Time
}

// Start starts a healer without topics, which must be closed.
func Start(ctx context.Context, options Options) *Healer {
	h := &Healer{options: options, jobs: map[string]*job{}, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	h.assumed = intake.AssumedTypes{Clients: options.Operator.Clients, Warn: func(topic string, mark change.Suspicion) {
		options.Log.Warn("the table is suspect: "+mark.Cause+"; `tailrace status` shows the remedy", "topic", topic, "column", mark.Column)
	}}
	ctx, h.stop = context.WithCancel(ctx)
	go h.run(ctx)
	return h
}

// Close interrupts any repair, and waits until the healer has ended.
func (h *Healer) Close() {
	h.stop()
	<-h.closed
}

// Assign says which topics are this worker's to heal. The repair of any other is interrupted.
func (h *Healer) Assign(topics []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slices.Equal(topics, h.topics) {
		return
	}
	h.topics, h.assignedAt = topics, time.Now()
	if h.abandon != nil && !slices.Contains(topics, h.current) {
		h.abandon()
	}
	h.hurry()
}

// SettledSince reports whether, since that time, each suspect table has been repaired or has had one attempt.
func (h *Healer) SettledSince(since time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if since.After(h.wantedAt) {
		h.wantedAt = since
		h.hurry()
	}
	return h.settledAt.After(since) && h.settledAt.After(h.assignedAt)
}

func (h *Healer) hurry() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *Healer) run(ctx context.Context) {
	defer close(h.closed)
	for ctx.Err() == nil {
		h.mu.Lock()
		began, topics, wantedAt := time.Now(), h.topics, h.wantedAt
		h.mu.Unlock()
		if !h.round(ctx, topics, wantedAt) {
			h.mu.Lock()
			h.settledAt = began
			h.mu.Unlock()
		}
		select {
		case <-time.After(lookEvery):
		case <-h.wake:
		case <-ctx.Done():
		}
	}
}

// round looks at the topics until it has repaired one, and reports whether a drain should wait for another round.
func (h *Healer) round(ctx context.Context, topics []string, wantedAt time.Time) (isBusy bool) {
	maps.DeleteFunc(h.jobs, func(topic string, _ *job) bool { return !slices.Contains(topics, topic) })
	if len(topics) == 0 {
		return false
	}
	marks, healings, err := h.readNotes(ctx, topics)
	if err != nil {
		return false // the worker reads the same table, and reports what is wrong with it
	}
	for _, topic := range topics {
		if !upstream.Repairable(h.options.Operator.Clients.Config, topic) {
			continue
		}
		topicContext, release := h.claim(ctx, topic)
		j := h.jobFor(topic, marks[topic], healings[topic])
		result := j.advance(topicContext, wantedAt)
		release()
		if result == attempted { // that can take hours, so the notes must be read again
			h.hurry()
			return true
		}
		isBusy = isBusy || result == catchingUp
	}
	return isBusy
}

func (h *Healer) readNotes(ctx context.Context, topics []string) (map[string][]notes.Mark, map[string]notes.Healing, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := h.assumed.Check(ctx, topics); err != nil {
		h.options.Log.Debug("the types that were assumed cannot be checked yet", "cause", err)
	}
	store := h.options.Operator.Clients.Notes
	marks, err := store.AllMarks(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	stored, err := notes.Healings.List(ctx, store, writer.NoteFilter{})
	healings := map[string]notes.Healing{}
	for _, note := range stored {
		healings[note.Topic] = note.Body
	}
	return marks, healings, err
}

// claim returns a context that ends when the topic is no longer this worker's.
func (h *Healer) claim(ctx context.Context, topic string) (context.Context, context.CancelFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, h.abandon = context.WithCancel(ctx)
	h.current = topic
	if !slices.Contains(h.topics, topic) {
		h.abandon()
	}
	return ctx, h.abandon
}

// jobFor begins a new job whenever a topic's marks change.
func (h *Healer) jobFor(topic string, marks []notes.Mark, stored notes.Healing) *job {
	j, names := h.jobs[topic], notes.NameMarks(marks)
	if j == nil || !slices.Equal(notes.NameMarks(j.marks), names) {
		j = &job{Options: h.options, topic: topic, marks: notes.HealableMarks(marks)}
		j.Log = j.Log.With("topic", topic)
		h.jobs[topic] = j
	}
	j.stored, j.note = stored, stored
	if !stored.IsFor(marks) {
		j.note = notes.Healing{Marks: names, RecheckFrom: stored.RecheckFrom, Repairs: stored.Repairs}
	}
	return j
}
