package verify

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

const (
	// callTimeout leaves one call enough time to read a large table.
	callTimeout = 10 * time.Minute
	// outageAttempts makes the waits add up to between 8 and 16 seconds.
	outageAttempts = 9
	staleAttempts  = 4
)

// retryOutage repeats a call during a short outage, so that a long run need not start again.
func retryOutage(ctx context.Context, call func(context.Context) error) error {
	return retry.Do(ctx, outageAttempts, isOutage, func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return call(ctx)
	})
}

// restartIfStale repeats a whole run if the table was altered, or a position was moved back, while it ran.
func restartIfStale(ctx context.Context, run func() error) error {
	err := retry.Do(ctx, staleAttempts, isStale, run)
	switch {
	case !isStale(err):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return change.Blocking("the table's columns or the topic's positions keep being changed", "try again once that is over")
}

func isOutage(err error) bool { return change.ClassOf(err) == change.Transient }

func isStale(err error) bool { return change.ReasonOf(err) == change.Stale }
