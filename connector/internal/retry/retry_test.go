package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errDown, errFinal = errors.New("down"), errors.New("final")

func isDown(err error) bool { return errors.Is(err, errDown) }

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	limits := map[int]time.Duration{0: 100 * time.Millisecond, 3: 800 * time.Millisecond, 6: 5 * time.Second, 1000: 5 * time.Second}
	for failures, limit := range limits {
		for range 100 {
			if wait := Backoff(failures); wait < limit/2 || wait >= limit {
				t.Fatalf("Backoff(%d) = %s, want from %s to %s", failures, wait, limit/2, limit)
			}
		}
	}
}

func TestDoReturnsTheLastError(t *testing.T) {
	for name, results := range map[string][]error{
		"success":         {errDown, nil},
		"not retryable":   {errDown, errFinal},
		"out of attempts": {errDown, errDown, errDown},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			err := Do(t.Context(), 3, isDown, func() error {
				calls++
				return results[calls-1]
			})
			if calls != len(results) || !errors.Is(err, results[calls-1]) {
				t.Errorf("%s: got %v after %d calls", name, err, calls)
			}
		})
	}
}

func TestDoStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	err := Do(ctx, 3, isDown, func() error {
		calls++
		cancel()
		return errDown
	})
	if calls != 1 || !isDown(err) {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestBisectKeepsOrderAndStopsAtAnItemThatFails(t *testing.T) {
	var done []int
	err := Bisect([]int{1, 2, 3, 4, 5, 6, 7}, func(part []int) (bool, error) {
		if slices.Contains(part, 6) {
			return true, errFinal
		}
		done = append(done, part...)
		return false, nil
	})
	if !errors.Is(err, errFinal) || !slices.Equal(done, []int{1, 2, 3, 4, 5}) {
		t.Errorf("got %v after %v", err, done)
	}
}
