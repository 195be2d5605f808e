package debezium_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// An auditor is a reader who keeps checking a target's invariants, each time in one snapshot.
type auditor struct {
	stop func()

	mu sync.Mutex
	audit
}

type audit struct {
	// states counts the snapshots whose progress differs from that of the one before.
	snapshots, states, broken int
	progress                  int64
	firstBroken               string
}

// startAuditor takes a query for a number that grows with the source's transactions, or NULL while the target is empty, and for
// the invariants that are broken.
func startAuditor(t *testing.T, target *pgtest.Database, query string, pause time.Duration) *auditor {
	a := &auditor{}
	a.stop = repeat(t, func() error {
		time.Sleep(pause) // the sampling rate
		var progress *int64
		var broken string
		if err := target.Pool.QueryRow(t.Context(), query).Scan(&progress, &broken); err != nil {
			return err
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if broken != "" {
			a.broken++
		}
		if broken != "" && a.firstBroken == "" {
			a.firstBroken = fmt.Sprintf("after progress %d: %s", a.progress, broken)
		}
		if progress != nil || broken != "" {
			a.snapshots++
		}
		if progress != nil && *progress != a.progress {
			a.states, a.progress = a.states+1, *progress
		}
		return nil
	})
	return a
}

func (a *auditor) seen() audit {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.audit
}

// waitStates returns once the auditor has seen the target move so many times more.
func (a *auditor) waitStates(t *testing.T, connector *harness.PrintedConnector, more int) {
	t.Helper()
	enough := a.seen().states + more
	connector.Eventually(t, func() error {
		if states := a.seen().states; states < enough {
			return fmt.Errorf("the auditor has seen %d states, want %d", states, enough)
		}
		return nil
	})
}

func (a *auditor) finish(t *testing.T, name string) audit {
	t.Helper()
	a.stop()
	t.Logf("%s: %d of %d snapshots were broken, in %d states", name, a.broken, a.snapshots, a.states)
	return a.audit
}

func (a *auditor) wantNoneBroken(t *testing.T) {
	t.Helper()
	if seen := a.finish(t, "consistency: transaction"); seen.broken > 0 || seen.states < 2 {
		t.Errorf("want several states and none broken; the first was %s", seen.firstBroken)
	}
}
