// Package worker is the loop that takes records from Kafka to the target.
//
// One goroutine owns all state, and never waits for anything but the next poll. Whatever can block (a write, a Kafka
// commit, loading positions) runs as a job, which hands its result back through a mailbox. So decoding overlaps
// writing, group membership never waits on the database, and there are no locks.
//
//	intake.go    records -> chunks           claim.go      load positions and check the log
//	bind.go      shapes -> tables            idle.go       probe the tables of quiet topics
//	memory.go    spilling and backpressure   survey.go     find topics, reread positions
//	flush.go     chunks -> target            stop.go       bad records and blocks
//	outcome.go   what follows a write        status.go     why nothing moves
//	describe.go  /status                     bury.go       dead letters
//	gauges.go    /metrics                    lag.go        how far behind a partition is
//	advance.go   positions -> target         lookahead.go  unchanged cells without a row
//	commit.go    positions -> Kafka          drain.go      when --drain is over
//	order.go     keys that change partition  keychange.go  rows that change their key
//	admit.go     notes before a record       gaps.go       offsets that compaction took
//	suspect.go   suspect marks               sweep.go      the notes of key changes
package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/internal/order"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

const (
	// longestPoll is how late a timer can fire.
	longestPoll = 50 * time.Millisecond
	// jobTimeout is the deadline of every attempt but a write.
	jobTimeout = 30 * time.Second
	// stopTimeout leaves room to leave the group inside Kubernetes' default grace period of 30 seconds.
	stopTimeout  = 20 * time.Second
	leaveTimeout = 3 * time.Second
)

// Setup is what a worker runs on.
type Setup struct {
	*clients.Clients
	*preflight.Checker
	Spill   *spill.Store
	Log     *slog.Logger
	Metrics *monitor.Metrics
	Health  *monitor.Health
	// Drain, if not nil, makes the worker stop once all that is in the topics at its start is written.
	Drain *Drain
	// Progress, if not nil, is called a few times a second.
	Progress func(Progress)
}

type worker struct {
	Setup
	consumer *kafka.Consumer
	mail     mailbox
	now      time.Time // when this turn began

	jobs       sync.WaitGroup
	jobContext context.Context

	feeds      map[string]*feed
	partitions map[offsets.Partition]*partition
	joined     bool

	// Reused for every record.
	change   change.Change
	entry    chunk.Entry
	subjects []order.Subject
	nulled   []int         // the columns that an amendment has set to NULL
	refusal  *change.Fault // why the record becomes a dead letter, if it does

	memory     memoryState
	writes     int // in flight
	busyFeeds  int
	view       view
	claims     task
	advances   task
	advancedAt time.Time
	commits    task
	reports    task
	searches   task
	idleProbes task
	views      task
	sweeps     sweepState
	hiding     task
	hasHidden  bool
	group      wait
	status     statusState
	drainGoal  drainState

	// Only the metrics depend on these.
	presumptions, datings, retentions task
	toldOfRetention                   bool

	stopBy time.Time // zero until the worker is stopping
	result error
}

// Run replicates until ctx ends or the drain is over. It then writes what it holds, commits and leaves the group.
func Run(ctx context.Context, setup Setup) error {
	w := &worker{Setup: setup, now: time.Now(), feeds: map[string]*feed{}, partitions: map[offsets.Partition]*partition{}}
	w.sweeps.retryAt = w.now.Add(sweepEvery)
	var err error
	w.consumer, err = kafka.NewConsumer(setup.Kafka, w.fetchBudget(), kafka.Membership{
		Assigned: func(partitions []offsets.Partition) { w.mail.post(func() { w.assign(partitions) }) },
		Revoked:  func(partitions []offsets.Partition) { w.mail.post(func() { w.revoke(partitions) }) },
	})
	if err != nil {
		return err
	}
	w.Health.DescribeBy(w.describe)
	jobContext, cancelJobs := context.WithCancel(context.WithoutCancel(ctx))
	w.jobContext = jobContext
	defer context.AfterFunc(ctx, func() { w.mail.post(w.interrupt) })()
	for !w.finished() {
		w.turn()
	}
	w.close(cancelJobs)
	return w.result
}

func (w *worker) turn() {
	awaited, polledAt := w.awaited(), time.Now()
	w.Metrics.Spend(monitor.Decode, polledAt.Sub(w.now))
	ctx, cancel := w.mail.untilPosted(longestPoll)
	fetches := w.consumer.Poll(ctx)
	cancel()
	defer w.consumer.AllowRebalance()
	w.now = time.Now()
	w.Metrics.Spend(awaited, w.now.Sub(polledAt))

	w.mail.deliver()
	w.followWaits()
	w.takeBacklogs()
	w.takeFetches(fetches)
	w.relieveMemory()
	w.flush()
	w.advance()
	w.commit()
	if !w.stopping() {
		w.survey()
		w.hideColumns()
		w.probeStopped()
		w.continueSearches()
		w.readViews()
		w.sweepKeyChanges()
		w.claim()
		w.probeIdle()
		w.reportProblems()
		w.presumePositions()
		w.dateWaiting()
		w.learnRetention()
		w.checkDrain()
	}
	w.steerFetching()
	w.showStatus()
}

func (w *worker) interrupt() {
	if w.Drain != nil {
		w.stop(ErrInterrupted)
	} else {
		w.stop(nil)
	}
}

// stop ends the intake. The loop goes on until what it holds is written and committed, or cannot be.
func (w *worker) stop(result error) {
	if !w.stopping() {
		w.stopBy, w.result = w.now.Add(stopTimeout), result
	}
}

func (w *worker) stopping() bool { return !w.stopBy.IsZero() }

func (w *worker) finished() bool {
	if !w.stopping() {
		return false
	}
	for _, p := range w.partitions {
		if p.holdsChanges() || (p.uncommitted() && w.commits.failures < commitAttemptsAtStop) {
			return w.now.After(w.stopBy)
		}
	}
	return true
}

func (w *worker) close(cancelJobs context.CancelFunc) {
	w.logStatus()
	for _, p := range w.partitions {
		p.abandon()
	}
	cancelJobs()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := w.consumer.Close(ctx); err != nil {
		w.Log.Warn("could not leave the group; its partitions move when the session times out", "cause", err)
	}
	w.jobs.Wait()
	w.mail.deliver() // writes that were cut short give back their chunks
	w.Log.Info("stopped")
}
