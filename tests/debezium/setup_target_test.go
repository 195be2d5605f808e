package debezium_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/oracle"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const postgres, clickHouse = "PostgreSQL", "ClickHouse"

// targets make an empty database of each kind that Tailrace writes to.
var targets = []func(*testing.T) target{newPostgres, newClickHouse}

// A target is a database of either kind, and what differs between them.
type target struct {
	kind, url string
	exec      func(t *testing.T, statement string)
	// count takes what follows FROM, and leaves out replaced and deleted rows.
	count         func(t *testing.T, rows string) int
	readPositions func(ctx context.Context, group string) (harness.Offsets, error)
}

func newPostgres(t *testing.T) target { return inPostgres(pgtest.NewDatabase(t)) }

func inPostgres(db *pgtest.Database) target {
	return target{
		kind: postgres, url: db.URL,
		exec:  func(t *testing.T, statement string) { db.Exec(t, statement) },
		count: func(t *testing.T, rows string) int { return pgtest.Value[int](t, db, "SELECT count(*) FROM "+rows) },
		readPositions: func(ctx context.Context, group string) (harness.Offsets, error) {
			return harness.ReadPositions(ctx, db, group)
		},
	}
}

func newClickHouse(t *testing.T) target { return inClickHouse(chtest.NewDatabase(t)) }

func inClickHouse(db *chtest.Database) target {
	return target{
		kind: clickHouse, url: db.URL,
		exec: func(t *testing.T, statement string) { db.Exec(t, statement) },
		count: func(t *testing.T, rows string) int {
			return chtest.Value[int](t, db, "SELECT count() FROM "+rows+" SETTINGS final = 1")
		},
		readPositions: func(ctx context.Context, group string) (harness.Offsets, error) {
			return harness.ReadClickHousePositions(ctx, db, group)
		},
	}
}

// A replica is a target, and the configuration of the group that writes to it.
type replica struct {
	target
	broker *harness.Broker
	config harness.Config
}

func (d target) follow(broker *harness.Broker, topics ...string) replica {
	return replica{d, broker, harness.NewConfig(broker, d.url, topics...)}
}

// newReplicas returns one for each kind of target, so that a capture serves them all.
func newReplicas(t *testing.T, topics ...string) (replicas []replica) {
	for _, newTarget := range targets {
		replicas = append(replicas, newTarget(t).follow(harness.Kafka(t), topics...))
	}
	return replicas
}

// compare returns nil if each table has rows, and the same rows as in the source.
func (d target) compare(t *testing.T, source *pgtest.Database, tables ...string) error {
	for _, name := range tables {
		if _, err := oracle.Compare(t.Context(), oracle.Table{URL: source.URL, Name: name}, oracle.Table{URL: d.url, Name: name}); err != nil {
			return fmt.Errorf("%s: %w", d.kind, err)
		}
	}
	return nil
}

func (d target) wantEqual(t *testing.T, source *pgtest.Database, tables ...string) {
	t.Helper()
	if err := d.compare(t, source, tables...); err != nil {
		t.Fatal(err)
	}
}

func (r replica) drainAndCompare(t *testing.T, source *pgtest.Database, tables ...string) {
	t.Helper()
	harness.Drain(t, r.config)
	r.wantEqual(t, source, tables...)
}

// drainUntilStopped runs a drain, which must fail.
func (r replica) drainUntilStopped(t *testing.T) *harness.Worker {
	t.Helper()
	worker := harness.Run(t, r.config, "--drain")
	if worker.Wait(t) == 0 {
		t.Fatalf("%s: the drain succeeded", r.kind)
	}
	return worker
}

func (r replica) positions(t *testing.T) harness.Offsets {
	t.Helper()
	positions, err := r.readPositions(t.Context(), r.config.Group())
	if err != nil {
		t.Fatal(err)
	}
	return positions
}

// stored returns the number of records that the positions have passed.
func (r replica) stored(t *testing.T) (records int64) {
	t.Helper()
	for _, nextOffset := range r.positions(t) {
		records += nextOffset
	}
	return records
}

// wantAtEnd checks that the stored positions and Kafka's committed offsets are both at the end of the topics.
func (r replica) wantAtEnd(t *testing.T, topics ...string) {
	t.Helper()
	stored, committed := r.positions(t), r.broker.Committed(t, r.config.Group())
	for partition, end := range r.broker.EndOffsets(t, topics...) {
		if stored[partition] != end || committed[partition] != end {
			t.Errorf("%s: %v ends at %d, but its stored position is %d and Kafka's committed offset %d",
				r.kind, partition, end, stored[partition], committed[partition])
		}
	}
}

// startPair returns once two workers share the partitions.
func (r replica) startPair(t *testing.T) []*harness.Worker {
	t.Helper()
	r.config["kafka.session_timeout"] = "6s" // Members hear of a newcomer with their next heartbeat.
	workers := []*harness.Worker{harness.Run(t, r.config), harness.Run(t, r.config)}
	harness.Eventually(t, func() error {
		for _, w := range workers {
			if _, owns := w.Metric(t, "tailrace_lag_records"); !owns {
				return fmt.Errorf("%s: %s has no partition", r.kind, w)
			}
		}
		return nil
	})
	return workers
}

// waitAtEnd waits until all records of the replica's topics are stored. It fails only if the positions stand still.
func (r replica) waitAtEnd(t *testing.T, topics ...string) {
	t.Helper()
	ends := r.broker.EndOffsets(t, topics...)
	unapplied := func() (count int64) {
		stored := r.positions(t)
		for partition, end := range ends {
			count += max(end-stored[partition], 0)
		}
		return count
	}
	for left := unapplied(); left > 0; {
		before := left
		harness.Eventually(t, func() error {
			left = unapplied()
			if left == before {
				return fmt.Errorf("%s: %d records are not applied", r.kind, left)
			}
			return nil
		})
	}
}
