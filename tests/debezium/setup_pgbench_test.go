package debezium_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var bankTables = []string{"pgbench_accounts", "pgbench_branches", "pgbench_history", "pgbench_tellers"}

// A bank is pgbench's database under steady traffic, Debezium's capture of it, and an empty target of each kind.
type bank struct {
	source      *pgtest.Database
	broker      *harness.Broker
	capture     *harness.Capture
	topics      []string
	replicas    []replica
	stopTraffic func()
}

// fullRateRounds is how many seconds the traffic keeps its full rate.
const fullRateRounds = 8

// openBank returns while the snapshot is under way. Traffic begins before it, so that it meets concurrent changes.
func openBank(t *testing.T) *bank {
	t.Helper()
	b := &bank{source: pgtest.NewDatabase(t), broker: harness.Kafka(t)}
	pgbench := pgbenchOn(t, b.source)
	if err := pgbench("--initialize", "--quiet"); err != nil {
		t.Fatal(err)
	}
	b.source.Exec(t, `
		ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY;
		INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) SELECT 1, 1, n, 0, now() FROM generate_series(1, 2000) n;
		CREATE SEQUENCE spare_keys START 1000000`)

	rounds := 0
	b.stopTraffic = repeat(t, func() error {
		// The snapshot takes longer on a busy machine. At the full rate the backlog would grow with that, and slow the machine further.
		rounds++
		pace := []string{"--transactions=50", "--rate=100"}
		if rounds > fullRateRounds {
			pace = []string{"--transactions=5", "--rate=10"}
		}
		return pgbench("--no-vacuum", "--client=2", pace[0], pace[1], "--builtin=tpcb-like@2", "--file=testdata/churn.sql@1")
	})
	b.capture = harness.CapturePostgres(t, b.source, nil)
	for _, table := range bankTables {
		b.topics = append(b.topics, b.capture.Topic("public."+table))
		// Made beforehand, or the workers would wait for their next search for new topics.
		b.broker.CreateTopic(t, b.capture.Topic("public."+table), 3)
	}
	b.replicas = newReplicas(t, b.capture.Topic("public.*"))
	return b
}

// pgbenchOn returns a function that runs pgbench.
func pgbenchOn(t *testing.T, source *pgtest.Database) func(args ...string) error {
	programs, err := localpg.Find(t.Context(), 0)
	harness.Must(t, err)
	return func(args ...string) error {
		if output, err := programs.Command(t.Context(), "pgbench", append(args, source.URL)...).CombinedOutput(); err != nil {
			return fmt.Errorf("pgbench: %w\n%s", err, output)
		}
		return nil
	}
}

// repeat calls step over and over in the background. The function it returns lets the current call finish.
func repeat(t *testing.T, step func() error) (stop func()) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !stopping.Load() {
			if err := step(); err != nil {
				if t.Context().Err() == nil {
					t.Error(err)
				}
				return
			}
		}
	})
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// close ends the traffic once every kind of change has been streamed, and returns when all of it is in Kafka.
func (b *bank) close(t *testing.T) {
	t.Helper()
	b.capture.WaitStreaming(t)
	const keyChanges = "SELECT count(*) FROM pgbench_accounts WHERE aid >= 1000000"
	enough := pgtest.Value[int](t, b.source, keyChanges) + 50
	b.capture.Eventually(t, func() error {
		if count := pgtest.Value[int](t, b.source, keyChanges); count < enough {
			return fmt.Errorf("pgbench has changed %d keys, want %d", count, enough)
		}
		return nil
	})
	b.stopTraffic()
	b.capture.WaitCaughtUp(t)
}

func (b *bank) wantReplicated(t *testing.T) {
	t.Helper()
	for _, r := range b.replicas {
		t.Run(r.kind, func(t *testing.T) {
			r.wantEqual(t, b.source, bankTables...)
			r.wantAtEnd(t, b.topics...)
		})
	}
}

// startWorkers starts two for each replica.
func (b *bank) startWorkers(t *testing.T) (pairs [][]*harness.Worker) {
	t.Helper()
	for _, r := range b.replicas {
		pairs = append(pairs, []*harness.Worker{harness.Run(t, r.config), harness.Run(t, r.config)})
	}
	return pairs
}
