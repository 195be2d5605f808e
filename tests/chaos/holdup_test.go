//go:build linux

package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var (
	lockFor = flag.Duration("lock", 25*time.Second, "how long a table stays locked")
	// The default timeout takes 45 seconds of the minute, which leaves too few for a busy machine.
	sessionTimeout = flag.Duration("session", 8*time.Second,
		"kafka.session_timeout beside a frozen worker or a locked table; 0 keeps the default")
)

// newHoldUp returns a scene whose workers have the default settings, but for the flag's.
func newHoldUp(t *testing.T, to target) *scene {
	s := newScene(t, harness.Kafka(t), to)
	if *sessionTimeout != 0 {
		s.config["kafka.session_timeout"] = sessionTimeout.String()
	}
	return s
}

// The worker is frozen with its connection open.
func TestFrozenWorkerHoldsUpItsSuccessorForUnderAMinute(t *testing.T) {
	t.Parallel()
	const locksPosition = "pid IN (SELECT pid FROM pg_locks WHERE relation = 'tailrace.positions'::regclass AND mode = 'RowExclusiveLock')"
	for name, c := range map[string]struct {
		trap *trap
		// bulk is for a trap that only a large write springs.
		bulk bool
		// session says what PostgreSQL must show of the frozen worker. It is empty for ClickHouse.
		session string
	}{
		"inside COPY":                      {&trap{marker: "PGCOPY", midMessage: true}, true, "state = 'active' AND query ILIKE 'COPY%'"},
		"inside a statement, after a lock": {&trap{marker: private, midMessage: true}, false, "state = 'active' AND " + locksPosition},
		"before COMMIT":                    {&trap{marker: "COMMIT\x00"}, false, "state = 'idle in transaction' AND " + locksPosition},
		"inside a ClickHouse insert":       {&trap{marker: private, midMessage: true}, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var db *pgtest.Database
			var to target
			if c.session == "" {
				to = clickHouseTarget(t, chtest.NewDatabase(t))
			} else {
				db = pgtest.NewDatabase(t)
				to = postgresTarget(t, db)
			}
			s := newHoldUp(t, to)
			harness.Drain(t, s.config)
			frozen := s.newWorker()
			if c.bulk {
				frozen.config["flush.interval"] = "3s" // time to read it all
			} else {
				s.produce(s.accounts, s.accounts.mixed(100))
			}
			release := frozen.link.set(c.trap)
			s.start(frozen)
			harness.Eventually(t, func() error {
				if c.bulk && !c.trap.sprung.Load() && s.hasWritten(s.accounts) { // A slow worker takes it in several small writes.
					s.produce(s.accounts, s.accounts.bulk())
				}
				if !c.trap.sprung.Load() || (db != nil &&
					!pgtest.Value[bool](t, db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND "+c.session+")")) {
					return errors.New("the worker has not got that far")
				}
				return nil
			})
			frozen.Signal(t, syscall.SIGSTOP)
			began := time.Now()
			s.produceMixed(100)
			s.start(s.newWorker())
			s.catchUp(s.models()...)
			took := time.Since(began).Round(100 * time.Millisecond)
			t.Logf("held up for %s", took)
			if took >= time.Minute {
				t.Error("that is not under a minute")
			}

			release()
			frozen.Signal(t, syscall.SIGCONT)
			frozen.WaitLog(t, "partitions revoked")
			s.produceMixed(100)
			s.settle()
		})
	}
}

// hasWritten reports whether the table's positions are at the end of its topic.
func (s *scene) hasWritten(m *model) bool {
	s.checkPositions()
	for p, end := range s.broker.EndOffsets(s.t, m.Topic()) {
		if s.positions[p] != end {
			return false
		}
	}
	return true
}

func TestLockedTableCausesNoRebalance(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	s := newHoldUp(t, postgresTarget(t, db))
	workers := []*worker{s.start(s.newWorker()), s.start(s.newWorker())}
	harness.Eventually(t, func() error {
		if len(s.partitionsOf(workers[0])) != partitionsPerTopic || len(s.partitionsOf(workers[1])) != partitionsPerTopic {
			return errors.New("the workers do not share the partitions evenly")
		}
		return nil
	})
	s.settle()
	before := s.membership(workers)

	lock, err := db.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = lock.Rollback(t.Context()) }() // It is over already, unless the test has failed.
	_, err = lock.Exec(t.Context(), "LOCK TABLE accounts")
	must(t, err)
	ticker := time.NewTicker(5 * tickEvery)
	defer ticker.Stop()
	for end := time.Now().Add(*lockFor); time.Now().Before(end); <-ticker.C {
		s.produceMixed(changesPerTick)
		if now := s.membership(workers); now != before {
			t.Fatalf("the group was %s, and is %s", before, now)
		}
	}
	s.catchUp(s.ledger) // The other table is not held up.
	if !slices.ContainsFunc(workers, func(w *worker) bool { return strings.Contains(w.Log(t), "holds a lock") }) {
		t.Error("no worker has said that it waits for a lock")
	}

	must(t, lock.Rollback(t.Context()))
	s.settle()
	if now := s.membership(workers); now != before {
		t.Errorf("the group was %s, and is %s", before, now)
	}
}

// membership describes the group, as Kafka and the workers see it, in a way that a rebalance changes.
func (s *scene) membership(workers []*worker) string {
	groups, err := s.broker.Admin.DescribeGroups(s.t.Context(), s.config.Group())
	must(s.t, errors.Join(err, groups.Error()))
	group := groups[s.config.Group()]
	text := group.State
	for _, member := range group.Members {
		text += ", " + member.MemberID
	}
	for _, w := range workers {
		log := w.Log(s.t)
		text += fmt.Sprintf(", %s after %d changes", w, strings.Count(log, "partitions assigned")+strings.Count(log, "partitions revoked"))
	}
	return text
}
