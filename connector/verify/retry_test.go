package verify

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

func TestRetryOutlastsAShortOutage(t *testing.T) {
	for range 100 { // the waits are random
		synctest.Test(t, func(t *testing.T) {
			end := time.Now().Add(8 * time.Second)
			err := retryOutage(t.Context(), func(context.Context) error {
				if time.Now().Before(end) {
					return errors.New("connection refused")
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestRunThatStaysStaleBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		err := restartIfStale(t.Context(), func() error {
			runs++
			return writer.ErrStale
		})
		if runs != staleAttempts || change.ClassOf(err) != change.Blocked {
			t.Errorf("got %v after %d runs", err, runs)
		}
	})
}
