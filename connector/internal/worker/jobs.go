package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// mailbox carries work to the loop from any goroutine. Posting never blocks.
type mailbox struct {
	mu      sync.Mutex
	letters []func()
	wake    context.CancelFunc
}

func (m *mailbox) post(letter func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.letters = append(m.letters, letter)
	if m.wake != nil {
		m.wake()
	}
}

// untilPosted returns a context that ends when there is mail, or after the timeout.
func (m *mailbox) untilPosted(timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wake = cancel; len(m.letters) > 0 {
		cancel()
	}
	return ctx, cancel
}

func (m *mailbox) deliver() {
	m.mu.Lock()
	letters := m.letters
	m.letters = nil
	m.mu.Unlock()
	for _, letter := range letters {
		letter()
	}
}

// job runs outside the loop, so it must not touch the loop's state. What it returns then runs inside the loop.
type job func(context.Context) (done func())

func (w *worker) spawn(timeout time.Duration, run job) {
	w.jobs.Go(func() {
		ctx, cancel := context.WithTimeout(w.jobContext, timeout)
		defer cancel()
		w.mail.post(run(ctx))
	})
}

// task is a kind of job of which one runs at a time.
type task struct {
	running bool
	wait
}

func (t *task) due(now time.Time) bool { return !t.running && !now.Before(t.retryAt) }

func (w *worker) start(t *task, timeout time.Duration, run job) {
	t.running = true
	w.spawn(timeout, func(ctx context.Context) func() {
		done := run(ctx)
		return func() {
			t.running = false
			done()
		}
	})
}

// wait is the record of something that keeps failing.
type wait struct {
	what     string
	cause    error // nil while all is well
	since    time.Time
	failures int
	retryAt  time.Time
}

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 5 * time.Second
)

// attempted notes how an attempt went, and reports whether it succeeded. An outage is logged when it begins and when
// it ends; in between, the status line tells of it.
func (w *worker) attempted(record *wait, what string, err error) bool {
	if err == nil {
		if record.cause != nil {
			w.Log.Info("done waiting", "for", record.what, "after", w.now.Sub(record.since).Round(time.Millisecond).String())
		}
		*record = wait{}
		return true
	}
	if w.jobContext.Err() != nil {
		return false
	}
	if record.cause == nil {
		record.since = w.now
	}
	// A server that comes back only to refuse us is news, and has a remedy.
	if record.cause == nil || change.ClassOf(err) == change.Blocked && change.ClassOf(record.cause) != change.Blocked {
		attributes := []any{"for", what, "cause", err.Error()}
		if fault, ok := errors.AsType[*change.Fault](err); ok && fault.Remedy != "" {
			attributes = append(attributes, "remedy", fault.Remedy)
		}
		w.Log.Warn("waiting", attributes...)
	}
	w.Metrics.Retry(change.ClassOf(err))
	backoff := min(firstBackoff<<min(record.failures, 10), longestBackoff)
	record.what, record.cause, record.retryAt = what, err, w.now.Add(backoff/2+rand.N(backoff/2))
	record.failures++
	return false
}
