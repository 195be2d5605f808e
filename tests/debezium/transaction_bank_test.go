package debezium_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var (
	bankRounds    = flag.Int("bank-rounds", 1, "how often at least each fault strikes the bank")
	bankSnapshots = flag.Int("bank-snapshots", 500, "in how many snapshots at least the bank's invariants are checked")
)

// auditPause is shorter the more snapshots are wanted.
func auditPause() time.Duration { return 10 * time.Second / time.Duration(*bankSnapshots) }

// A ledgerRun is a ledger, its connector, and a target with its foreign keys on.
type ledgerRun struct {
	*ledger
	connector *harness.PrintedConnector
	target    *pgtest.Database
	config    harness.Config
	workers   []*harness.Worker
	// notifications is the topic in which Debezium reports its snapshots.
	notifications string
}

func (l *ledger) capture(t *testing.T, connect *harness.Connect, settings ...string) *ledgerRun {
	r := &ledgerRun{ledger: l, target: newLedgerTarget(t)}
	r.connector = l.source.captureAsPrinted(t, connect, connectorSettings(append(settings, "poll.interval.ms=20")...))
	r.config = l.source.transactionConfig(t, r.connector.Prefix, r.target.URL)
	r.config["kafka.session_timeout"], r.config["target.table"] = "3s", "public.{table}"
	return r
}

// waitApplied returns once the target has a transaction that has not begun yet.
func (r *ledgerRun) waitApplied(t *testing.T) {
	t.Helper()
	r.turn.Lock()
	last := r.lastNumber.Load()
	r.turn.Unlock()
	r.connector.Eventually(t, func() error {
		if applied := pgtest.Value[int64](t, r.target, "SELECT coalesce(max(changed), 0) FROM accounts"); applied <= last {
			return fmt.Errorf("the target is at %d, want more than %d", applied, last)
		}
		return nil
	})
}

// restartConnector stops it at any point but one: Debezium never sends a key change's create if the offset that it has stored lies
// just before that. No sink can be right then, so keys do not change around a restart.
func (r *ledgerRun) restartConnector(t *testing.T) {
	t.Helper()
	r.allow(cascadingDeletes)
	r.waitApplied(t)
	r.connector.Reconfigure(t, nil)
	r.allow(everything)
}

// wantEqualAtEnd ends the traffic, and wants no table to differ or to be suspect, except for a second snapshot.
func (r *ledgerRun) wantEqualAtEnd(t *testing.T, hasSnapshots bool) {
	t.Helper()
	r.close(t)
	source := r.source.inPostgres(t, ledgerSchema(t), ledgerTables...)
	r.connector.Eventually(t, func() error { return harness.Compare(t, source, r.target, ledgerTables...) })
	for line := range strings.Lines(harness.Command(t, r.config, "status").Want(t, 0).Stdout) {
		isExpected := hasSnapshots && strings.Contains(line, "a snapshot began")
		if strings.Contains(line, "is suspect:") && !isExpected {
			t.Error(line)
		}
	}
	t.Logf("%d transactions", r.commits.Load())
}

// active returns the index of the one worker that is no standby.
func (r *ledgerRun) active(t *testing.T) (index int) {
	t.Helper()
	harness.Eventually(t, func() error {
		standbys := 0
		for i, w := range r.workers {
			if _, status := w.Get(t, "/status"); strings.Contains(status, "idle: other workers") {
				standbys++
			} else {
				index = i
			}
		}
		if standbys != len(r.workers)-1 {
			return fmt.Errorf("%d of %d workers stand by", standbys, len(r.workers))
		}
		return nil
	})
	return index
}

// faults each return once they have struck.
func (r *ledgerRun) faults(t *testing.T) []func() {
	replaceActive := func(end func(*harness.Worker)) func() {
		return func() {
			at := r.active(t)
			end(r.workers[at])
			r.waitApplied(t) // by a standby
			r.workers[at] = harness.Run(t, r.config)
		}
	}
	return []func(){
		replaceActive(func(w *harness.Worker) { w.Kill(t) }),
		replaceActive(func(w *harness.Worker) {
			w.Signal(t, syscall.SIGTERM)
			w.WantExit(t, 0)
		}),
		func() {
			frozen := r.workers[r.active(t)]
			frozen.Signal(t, syscall.SIGSTOP)
			r.waitApplied(t)
			frozen.Signal(t, syscall.SIGCONT)
		},
		func() { // The next worker starts inside whatever transaction Connect was sending.
			at := r.active(t)
			r.connector.SignalConnect(t, syscall.SIGSTOP)
			r.workers[at].Kill(t)
			r.workers[at] = harness.Run(t, r.config)
			r.active(t)
			r.connector.SignalConnect(t, syscall.SIGCONT)
		},
		func() { r.connector.KillConnect(t) },
		func() { r.restartConnector(t) },
		func() { r.truncate(t) },
	}
}

func TestBankIsWholeWhileConnectAndWorkersFail(t *testing.T) {
	// Offsets are stored only by restartConnector, and so never inside a key change. After a kill, all since then is sent again.
	connect := harness.NewConnect(t, map[string]string{"offset.flush.interval.ms": "86400000"})
	r := openLedger(t, postgresSource(t), 3).capture(t, connect)
	whole := startAuditor(t, r.target, ledgerInvariants, auditPause())
	for range 3 {
		r.workers = append(r.workers, harness.Run(t, r.config))
	}
	r.restartConnector(t)
	r.wantBrokenInTableMode(t)

	random, faults, rounds := rand.New(rand.NewPCG(*seed, 0)), r.faults(t), 0
	for ; rounds < *bankRounds || whole.seen().snapshots < *bankSnapshots; rounds++ {
		for _, i := range random.Perm(len(faults)) {
			faults[i]()
			r.waitApplied(t)
			whole.waitStates(t, r.connector, 1+random.IntN(10))
		}
	}
	t.Logf("each of %d faults has struck %d times", len(faults), rounds)
	r.wantEqualAtEnd(t, false)
	whole.wantNoneBroken(t)
}

// wantBrokenInTableMode shows that the auditor can fail, even without any fault.
func (r *ledgerRun) wantBrokenInTableMode(t *testing.T) {
	target := newLedgerTarget(t)
	target.Exec(t, `ALTER TABLE entries DROP CONSTRAINT entries_account_fkey; ALTER TABLE orders DROP CONSTRAINT orders_account_fkey;
		ALTER TABLE items DROP CONSTRAINT items_order_id_fkey`)
	worker := harness.Run(t, harness.NewConfig(harness.Kafka(t), target.URL, r.connector.Topic("public.*")))
	// A contract that table mode has lost would stay lost, and every later snapshot would count.
	parts := startAuditor(t, target, strings.Replace(ledgerInvariants, "WHERE contract", "WHERE false AND contract", 1), auditPause())
	r.connector.Eventually(t, func() error {
		if seen := parts.seen(); seen.broken == 0 || seen.snapshots < *bankSnapshots/20 {
			return fmt.Errorf("table mode has broken %d of %d snapshots", seen.broken, seen.snapshots)
		}
		return nil
	})
	parts.finish(t, "consistency: table")
	worker.Kill(t)
}
