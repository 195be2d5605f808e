package worker

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/keychange"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	sweepEvery   = 10 * time.Second
	removalEvery = 10 * time.Minute
)

type sweepState struct {
	task
	// beganAt is when the last sweep that is over began, and removedAt when old rows were last removed.
	beganAt, removedAt time.Time
}

// sweepKeyChanges looks now and then for key changes that are over, and for those whose create never came.
func (w *worker) sweepKeyChanges() {
	s := &w.sweeps
	if !s.due(w.now) || len(w.feeds) == 0 {
		return
	}
	var topics []string
	for topic := range w.feeds {
		if w.partitions[offsets.Partition{Topic: topic}] != nil { // one worker for each topic
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 {
		s.retryAt, s.beganAt = w.now.Add(sweepEvery), w.now
		return
	}
	began, removes := w.now, w.now.Sub(s.removedAt) > removalEvery
	w.start(&s.task, jobTimeout, func(ctx context.Context) func() {
		err := keychange.Sweep(ctx, w.Checker, topics)
		if err == nil && removes {
			err = keychange.RemoveUsedRows(ctx, w.Notes, topics)
		}
		return func() {
			if change.ClassOf(err) == change.Blocked {
				err = nil // a missing right is told of when positions are loaded
			}
			if !w.attempted(&s.wait, "the notes of key changes", err) {
				return
			}
			s.retryAt, s.beganAt = w.now.Add(sweepEvery), began
			if removes {
				s.removedAt = began
			}
		}
	})
}
