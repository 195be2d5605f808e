package observer

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/keychange"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	sweepEvery   = 10 * time.Second
	removalEvery = 10 * time.Minute
)

// keyChangeSweeper removes the notes of finished key changes, and marks a table suspect if a key change's create never came.
type keyChangeSweeper struct {
	jobs    *jobs.Runner
	checker *preflight.Checker
	notes   notes.Store

	task jobs.Task
	// beganAt is when the last finished sweep began, and removedAt when old rows were last removed.
	beganAt, removedAt time.Time
}

func newKeyChangeSweeper(runner *jobs.Runner, options Options) keyChangeSweeper {
	sweeper := keyChangeSweeper{jobs: runner, checker: options.Checker, notes: options.Clients.Notes}
	sweeper.task.Retry.At = runner.Now.Add(sweepEvery)
	return sweeper
}

// sweptSince reports whether a sweep that began at that time or later is over. If not, it starts one as soon as it can.
func (k *keyChangeSweeper) sweptSince(s *Snapshot, since time.Time) bool {
	if k.beganAt.Before(since) && !k.task.Retry.Failing() {
		k.task.Retry.At = k.jobs.Now
		k.sweep(s)
	}
	return !k.beganAt.Before(since)
}

func (k *keyChangeSweeper) sweep(s *Snapshot) {
	began := k.jobs.Now
	if !k.task.Due(began) {
		return
	}
	topics := s.ledTopics()
	if len(topics) == 0 {
		k.finished(began)
		return
	}
	removes := began.Sub(k.removedAt) > removalEvery
	k.jobs.Start(&k.task, jobs.Timeout, func(ctx context.Context) func() {
		err := keychange.Sweep(ctx, k.checker, topics)
		if err == nil && removes {
			err = keychange.RemoveUsedRows(ctx, k.notes, topics)
		}
		if change.ClassOf(err) == change.Blocked {
			err = nil // a missing right is reported when positions are loaded
		}
		return func() {
			if !k.jobs.Record(&k.task.Retry, "the notes of key changes", err) {
				return
			}
			k.finished(began)
			if removes {
				k.removedAt = began
			}
		}
	})
}

func (k *keyChangeSweeper) finished(began time.Time) {
	k.task.Retry.At, k.beganAt = k.jobs.Now.Add(sweepEvery), began
}
