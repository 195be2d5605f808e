//go:build linux

package chaos_test

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var (
	rolloutCount = flag.Int("rollouts", 1, "how often all three workers are replaced")
	rolloutRate  = flag.Int("rate", 500, "changes a second to each of the two tables during a rollout")
	stallLimit   = flag.Duration("stall", 0, "on an idle machine, fail if a position stands still for longer during a rollout")
)

const (
	replicas = 3
	// slowestStartTicks spreads the workers' starts, so that one joins at any stage of another's leaving.
	slowestStartTicks = 15
	// longestStallTicks is less than a session timeout, so a hand-over that waits for one fails the test. Ticks, unlike the
	// clock, slow down along with the workers on a busy machine.
	longestStallTicks = 150
)

func TestRolloutOnPostgres(t *testing.T) {
	t.Parallel()
	rollOut(t, postgresTarget(t, pgtest.NewDatabase(t)))
}

func TestRolloutOnClickHouse(t *testing.T) {
	t.Parallel()
	rollOut(t, clickHouseTarget(t, chtest.NewDatabase(t)))
}

// deployment is three workers with the default settings, under a steady load on every partition.
type deployment struct {
	*scene
	workers []*worker
	random  *rand.Rand
	ticker  *time.Ticker
	// movedAt is when each position was last seen to move.
	movedAt map[harness.Partition]time.Time
	// stillTicks counts the ticks since then.
	stillTicks   map[harness.Partition]int
	longestStall time.Duration
}

func rollOut(t *testing.T, to target) {
	d := &deployment{scene: newScene(t, harness.Kafka(t), to), random: newRandom(0), ticker: time.NewTicker(tickEvery)}
	defer d.ticker.Stop()
	for range replicas {
		d.workers = append(d.workers, d.start(d.newWorker()))
	}
	var stalls []time.Duration
	for range *rolloutCount {
		d.movedAt, d.stillTicks = map[harness.Partition]time.Time{}, map[harness.Partition]int{}
		d.runUntilSteady()
		d.longestStall = 0
		d.replaceWorkers()
		stalls = append(stalls, d.longestStall.Round(100*time.Millisecond))
		d.settle()
		if *stallLimit > 0 && d.longestStall > *stallLimit {
			t.Errorf("a position stood still for %s, which is longer than %s", d.longestStall, *stallLimit)
			break
		}
	}
	t.Logf("longest stall %s; in each rollout %v", slices.Max(stalls), stalls)
}

// replaceWorkers does as Kubernetes does with a surge of one: an old worker gets SIGTERM once a new one is ready, and
// the next one starts without waiting for it to end.
func (d *deployment) replaceWorkers() {
	old := slices.Clone(d.workers)
	for i := range old {
		for range d.random.IntN(slowestStartTicks) {
			d.tick()
		}
		d.workers[i] = d.start(d.newWorker())
		d.runUntil("a new worker is ready", func() bool {
			status, _ := d.workers[i].Get(d.t, "/readyz")
			return status == http.StatusOK
		})
		old[i].Signal(d.t, syscall.SIGTERM)
	}
	d.runUntil("the old workers have ended", func() bool { return !slices.ContainsFunc(old, (*worker).Running) })
	d.runUntilSteady()
	for _, w := range old {
		w.WantExit(d.t, 0)
		d.checkLog(w)
	}
}

// runUntilSteady returns once the workers share the partitions evenly, and every position has since moved.
func (d *deployment) runUntilSteady() {
	share := len(d.models()) * partitionsPerTopic / replicas
	d.runUntil("the partitions are shared evenly", func() bool {
		return !slices.ContainsFunc(d.workers, func(w *worker) bool { return len(d.partitionsOf(w)) != share })
	})
	ends := d.broker.EndOffsets(d.t, d.accounts.Topic(), d.ledger.Topic())
	d.runUntil("every position has moved", func() bool {
		for p, end := range ends {
			if d.positions[p] <= end {
				return false
			}
		}
		return true
	})
}

func (d *deployment) runUntil(what string, holds func() bool) {
	for deadline := time.Now().Add(harness.Patience); !holds(); d.tick() {
		if time.Now().After(deadline) {
			d.t.Fatalf("waited for %s until %s", harness.Patience, what)
		}
	}
}

// tick produces, and notes how long each position has stood still.
func (d *deployment) tick() {
	<-d.ticker.C
	d.produceMixed(*rolloutRate / int(time.Second/tickEvery))
	before := d.positions
	d.checkPositions()
	now := time.Now()
	for p, position := range d.positions {
		movedAt, known := d.movedAt[p]
		if known {
			d.longestStall = max(d.longestStall, now.Sub(movedAt))
		}
		d.stillTicks[p]++
		if !known || position != before[p] {
			d.movedAt[p], d.stillTicks[p] = now, 0
		}
		if d.stillTicks[p] > longestStallTicks {
			d.t.Fatalf("the position of %v has stood still for %d ticks (%s)", p, d.stillTicks[p], now.Sub(movedAt))
		}
	}
}
