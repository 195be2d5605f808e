package leaks_test

import (
	"flag"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var stateWrites = flag.Int64("writes", 300, "how many writes the tests of the state tables make")

// A bound is the most that a query of the state's size may ever give. None depends on the number of writes.
type bound struct {
	what, query string
	most        int64
}

func TestPostgresStateDoesNotGrow(t *testing.T) {
	const inState = " FROM pg_class WHERE relnamespace = 'tailrace'::regnamespace"
	watchState(t, postgres, []bound{
		{"positions", "SELECT count(*) FROM tailrace.positions", partitions},
		{"feeders", "SELECT count(*) FROM tailrace.feeders", 1},
		// An update reuses its page without waiting for a vacuum. An index has a page of its own before its first leaf.
		{"pages of the largest table or index", "SELECT max(pg_relation_size(oid)) / 8192" + inState, 2},
	})
}

func TestClickHouseStateDoesNotGrow(t *testing.T) {
	const inState = " FROM system.parts WHERE active AND database = currentDatabase() AND startsWith(table, 'tailrace_')"
	watchState(t, clickHouse, []bound{
		{"positions", "SELECT count() FROM tailrace_positions FINAL", partitions},
		{"feeders", "SELECT count() FROM tailrace_feeders FINAL", 1},
		{"parts", "SELECT count()" + inState, 60},
		{"rows before merges", "SELECT sum(rows)" + inState, 60},
	})
}

// watchState has the binary write one row at a time, each with another schema, and restarts it now and then.
func watchState(t *testing.T, target target, bounds []bound) {
	const topic, lookEvery, restartEvery = "shop.public.items", 10, 100
	broker, db := harness.FakeKafka(t), target.open(t, loop{})
	broker.CreateTopic(t, topic, partitions)
	config := harness.NewConfig(broker, db.url, topic)
	config["flush.interval"] = "0s"
	w := harness.Run(t, config)

	largest := map[string]int64{}
	for id := range *stateWrites {
		broker.Produce(t, insert(topic, id, everyColumn^columnSet(id%2)))
		awaitCommit(t, broker, config.Group(), harness.Partition{Topic: topic, Number: int32(id % partitions)}, id/partitions+1)
		if (id+1)%restartEvery == 0 {
			w.Signal(t, syscall.SIGTERM)
			w.WantExit(t, 0)
			w = harness.Run(t, config)
		}
		if (id+1)%lookEvery == 0 {
			for _, b := range bounds {
				size := db.count(b.query)
				largest[b.what] = max(largest[b.what], size)
				if size < 1 || size > b.most {
					t.Fatalf("after %d writes: %d %s, want 1 to %d", id+1, size, b.what, b.most)
				}
			}
		}
	}
	t.Logf("the most in %d writes: %v", *stateWrites, largest)
}

func awaitCommit(t *testing.T, broker *harness.Broker, group string, partition harness.Partition, nextOffset int64) {
	for deadline := time.Now().Add(harness.Patience); broker.Committed(t, group)[partition] < nextOffset; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%v has not reached offset %d", partition, nextOffset)
		}
	}
}
