// Package retry has the ways in which the worker and the commands try again after a failure: [Backoff] says how long to
// wait, [Do] repeats a call, and [Bisect] narrows a failing batch down to the items at fault.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 5 * time.Second
)

// Backoff returns how long to wait after a failure, given the number of consecutive failures before it. The limit doubles
// from 100 ms up to 5 s. The wait is a random time between half the limit and the limit, so that workers do not retry in step.
func Backoff(failures int) time.Duration {
	limit := min(firstBackoff<<min(failures, 10), longestBackoff)
	return limit/2 + rand.N(limit/2)
}

// Do makes a call, and repeats it with [Backoff] while it returns a retryable error. It gives up after the given number of
// attempts or when ctx ends, and returns the last call's error.
func Do(ctx context.Context, attempts int, retryable func(error) bool, call func() error) error {
	for failures := 0; ; failures++ {
		err := call()
		if err == nil || failures+1 >= attempts || !retryable(err) {
			return err
		}
		if Sleep(ctx, Backoff(failures)) != nil {
			return err
		}
	}
}

// Sleep waits for a duration. It returns ctx's error if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Bisect calls try with all the items. If try asks for a split, its error is dropped and each half is tried in the same
// way, the first half first. A single item is never split. Any other error from try ends the bisection.
func Bisect[T any](items []T, try func(part []T) (split bool, err error)) error {
	split, err := try(items)
	if !split || len(items) < 2 {
		return err
	}
	middle := len(items) / 2
	if err := Bisect(items[:middle], try); err != nil {
		return err
	}
	return Bisect(items[middle:], try)
}
