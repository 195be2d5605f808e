package debezium_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var seed = flag.Uint64("seed", 1, "chooses which workers are killed and when, and how orders change")

func TestTwoWorkersReplicatePgbench(t *testing.T) {
	b := openBank(t)
	workers := slices.Concat(b.startWorkers(t)...)
	for _, w := range workers {
		b.capture.Eventually(t, func() error {
			if rows, _ := w.Metric(t, "tailrace_flush_rows_total"); rows == 0 {
				return fmt.Errorf("%s has written nothing", w)
			}
			return nil
		})
	}
	b.wantNoFalseDifference(t)
	b.close(t)

	for _, r := range b.replicas {
		r.waitAtEnd(t, b.topics...)
	}
	for _, w := range workers {
		w.Signal(t, syscall.SIGTERM)
		w.WantExit(t, 0)
	}
	b.wantReplicated(t)
}

func TestKilledWorkersLoseNothing(t *testing.T) {
	const rounds = 8
	t.Logf("-seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	b := openBank(t)
	var stopWatching []func()
	for _, r := range b.replicas {
		r.config["kafka.session_timeout"] = "3s"
		stopWatching = append(stopWatching, watchOffsets(t, r))
	}

	pairs, atLastKill := b.startWorkers(t), make([]int64, len(b.replicas))
	for range rounds {
		for i, r := range b.replicas {
			// Killing only after progress keeps the run from being one long rebalance in which nothing is at stake.
			b.capture.Eventually(t, func() error {
				if r.stored(t) <= atLastKill[i] {
					return fmt.Errorf("%s: no position has moved since the last kill, at %d records", r.kind, atLastKill[i])
				}
				return nil
			})
			time.Sleep(time.Duration(random.Int64N(int64(time.Second)))) // the random moment, not a wait for anything
			for _, victim := range [][]int{{0}, {1}, {0, 1}}[random.IntN(3)] {
				pairs[i][victim].Kill(t)
				pairs[i][victim] = harness.Run(t, r.config)
			}
			atLastKill[i] = r.stored(t)
		}
	}
	for _, w := range slices.Concat(pairs...) {
		w.Kill(t)
	}
	b.close(t) // The drains have this traffic to write, and the dead workers' commits to make up for.
	for i, r := range b.replicas {
		drain := harness.Run(t, r.config, "--drain")
		r.waitAtEnd(t, b.topics...)
		drain.WantExit(t, 0)
		stopWatching[i]()
	}
	b.wantReplicated(t)
}

// watchOffsets keeps checking that Kafka's committed offsets are not ahead of the stored positions, and that these
// never fall.
func watchOffsets(t *testing.T, r replica) (stop func()) {
	var previous harness.Offsets
	var commitsSeen int
	stopSampling := repeat(t, func() error {
		// Kafka is read first: a position read later can only be higher, so a commit above it was truly ahead.
		committed, err := r.broker.ReadCommitted(t.Context(), r.config.Group())
		if err != nil {
			return err
		}
		stored, err := r.readPositions(t.Context(), r.config.Group())
		if err != nil {
			return err
		}
		for partition, offset := range committed {
			if offset > stored[partition] {
				return fmt.Errorf("%s: %v: Kafka's committed offset %d is ahead of the stored position %d",
					r.kind, partition, offset, stored[partition])
			}
		}
		for partition, offset := range previous {
			if offset > stored[partition] {
				return fmt.Errorf("%s: %v: the stored position fell from %d to %d", r.kind, partition, offset, stored[partition])
			}
		}
		if len(committed) > 0 && !maps.Equal(stored, previous) {
			commitsSeen++
		}
		previous = stored
		time.Sleep(50 * time.Millisecond) // the sampling rate
		return nil
	})
	return func() {
		stopSampling()
		t.Logf("%s: compared the offsets in %d different states", r.kind, commitsSeen)
		if commitsSeen < 2 {
			t.Errorf("%s: Kafka's committed offsets were never sampled while positions moved", r.kind)
		}
	}
}
