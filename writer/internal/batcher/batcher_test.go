package batcher

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBatcherSharesRequestsAndNeverAnswersFromThePast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers = 2*maxBatch + 2
		var (
			s       Batcher[int, []int]
			batches atomic.Int32
			running sync.WaitGroup
		)
		for request := range callers {
			running.Go(func() {
				answer, err := s.Do(t.Context(), request, func(requests []int) ([]int, error) {
					batches.Add(1)
					asked := slices.Clone(requests)
					time.Sleep(time.Millisecond)
					return asked, nil
				})
				if err != nil || !slices.Contains(answer, request) || len(answer) > maxBatch {
					t.Errorf("request %d got the answer to %d others: %v", request, len(answer), err)
				}
			})
			synctest.Wait()
		}
		running.Wait()
		if batches.Load() != 4 {
			t.Errorf("%d batches, want one at once, two that are full, and one for the last caller", batches.Load())
		}
	})
}

func TestBatcherLeavesAHangingRequestBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Batcher[int, int]
		hang, errLate := make(chan struct{}), errors.New("late")
		defer close(hang)
		go func() {
			_, _ = s.Do(t.Context(), 1, func([]int) (int, error) { <-hang; return 0, errLate })
		}()
		synctest.Wait()
		if answer, err := s.Do(t.Context(), 2, func(requests []int) (int, error) { return requests[0], nil }); answer != 2 || err != nil {
			t.Errorf("got %d, %v", answer, err)
		}
	})
}
