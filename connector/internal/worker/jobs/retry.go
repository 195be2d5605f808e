package jobs

import (
	"errors"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Retry is the state of something that is tried until it works. The zero value has not failed, and is due.
type Retry struct {
	// What completes the phrase "waiting for ...".
	What string
	// Cause is the last error, or nil if the last attempt worked. Since is when the failures began.
	Cause    error
	Since    time.Time
	Failures int
	// At is the earliest time of the next attempt.
	At time.Time
}

// Failing reports whether the last attempt failed.
func (r *Retry) Failing() bool { return r.Cause != nil }

// Succeeded ends a run of failures, if there is one.
func (r *Runner) Succeeded(state *Retry) {
	if state.Failing() {
		r.log.Info("done waiting", "for", state.What, "after", r.Now.Sub(state.Since).Round(time.Millisecond).String())
	}
	*state = Retry{}
}

// Record takes the result of an attempt, and reports whether it worked. A failure puts off the next attempt. An outage is
// logged when it begins and when it ends; in between, the status line shows it.
func (r *Runner) Record(state *Retry, what string, err error) bool {
	if err == nil {
		r.Succeeded(state)
		return true
	}
	if r.ctx.Err() != nil {
		return false
	}
	if !state.Failing() {
		state.Since = r.Now
	}
	// A server that comes back and then refuses the login is logged again, since that has a remedy.
	newlyBlocked := change.ClassOf(err) == change.Blocked && change.ClassOf(state.Cause) != change.Blocked
	if !state.Failing() || newlyBlocked {
		log := r.log.With("for", what, "cause", err.Error())
		if fault, ok := errors.AsType[*change.Fault](err); ok && fault.Remedy != "" {
			log = log.With("remedy", fault.Remedy)
		}
		log.Warn("waiting")
	}
	r.countRetry(change.ClassOf(err))
	state.What, state.Cause, state.At = what, err, r.Now.Add(retry.Backoff(state.Failures))
	state.Failures++
	return false
}
