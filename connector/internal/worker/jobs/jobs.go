// Package jobs lets one goroutine own its state without locks, and without ever waiting for a server.
//
// The owner starts whatever can block as a [Job]. The job runs on a goroutine of its own and returns a callback, which the
// owner runs in [Runner.Deliver]. So only the owner's goroutine touches the owner's state.
package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

const (
	// Timeout is the deadline of a job that has no reason for another.
	Timeout = 30 * time.Second
	// BindTimeout leaves time to widen a column, which can rewrite its table.
	BindTimeout = 24 * time.Hour
	// OlderRecordsPause is how long a record whose shape has come too early lets older records be bound and written.
	OlderRecordsPause = 500 * time.Millisecond
)

// Job must not touch its owner's state. The callback that it returns may.
type Job func(context.Context) (callback func())

// Runner runs the jobs of one owner. Only Post may be called by other goroutines.
type Runner struct {
	// Now is the owner's clock: the time of the last Deliver.
	Now time.Time

	log        *slog.Logger
	countRetry func(change.Class)
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup

	mu        sync.Mutex
	callbacks []func()
	wake      context.CancelFunc
}

// NewRunner returns a runner whose jobs have the values of ctx, and outlive it. Failed attempts go to log and countRetry.
func NewRunner(ctx context.Context, log *slog.Logger, countRetry func(change.Class)) *Runner {
	r := &Runner{Now: time.Now(), log: log, countRetry: countRetry}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// Go starts a job.
func (r *Runner) Go(timeout time.Duration, job Job) {
	r.running.Go(func() {
		ctx, cancel := context.WithTimeout(r.ctx, timeout)
		defer cancel()
		r.Post(job(ctx))
	})
}

// Task is a kind of job of which one runs at a time.
type Task struct {
	Running bool
	Retry   Retry
}

// Due reports whether the task may be started.
func (t *Task) Due(now time.Time) bool { return !t.Running && !now.Before(t.Retry.At) }

// Start starts a task's job.
func (r *Runner) Start(task *Task, timeout time.Duration, job Job) {
	task.Running = true
	r.Go(timeout, func(ctx context.Context) func() {
		callback := job(ctx)
		return func() {
			task.Running = false
			callback()
		}
	})
}

// Post queues a callback for the owner. It never blocks.
func (r *Runner) Post(callback func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.callbacks = append(r.callbacks, callback)
	if r.wake != nil {
		r.wake()
	}
}

// UntilPosted returns a context that ends when a callback is queued, or after the timeout.
func (r *Runner) UntilPosted(timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wake = cancel
	if len(r.callbacks) > 0 {
		cancel()
	}
	return ctx, cancel
}

// Wait returns when a callback is queued, or after the timeout.
func (r *Runner) Wait(timeout time.Duration) {
	ctx, cancel := r.UntilPosted(timeout)
	defer cancel()
	<-ctx.Done()
}

// Deliver sets Now, and runs the queued callbacks in order.
func (r *Runner) Deliver() {
	r.mu.Lock()
	callbacks := r.callbacks
	r.callbacks = nil
	r.mu.Unlock()
	r.Now = time.Now()
	for _, callback := range callbacks {
		callback()
	}
}

// Cancel ends the contexts of all jobs.
func (r *Runner) Cancel() { r.cancel() }

// Close cancels the jobs, waits for them and runs their callbacks, which give back what the jobs have borrowed.
func (r *Runner) Close() {
	r.cancel()
	r.running.Wait()
	r.Deliver()
}
