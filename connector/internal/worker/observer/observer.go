// Package observer is the part of a worker that watches it. It runs on a goroutine of its own and sees only [Snapshot]s, so
// it cannot change which records are read or written, except by asking the [Coordinator]. All that it stores itself is what it
// finds out about key changes.
//
//	snapshot.go    what the coordinator shows       problem.go    why a partition has stopped
//	lag.go         how far behind a partition is    metrics.go    the gauges of /metrics
//	status.go      the status line and /status      drain.go      when `run --drain` is over
//	keychanges.go  key changes that never ended    freshness.go  how old the source's newest change is
package observer

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// Coordinator is all that an observer can ask for. No method blocks.
type Coordinator interface {
	// Stop ends the run with a result.
	Stop(result error)
	// FlushUpTo has each partition written without delay once it has been read up to its offset.
	FlushUpTo(endOffsets map[offsets.Partition]int64)
	// ReloadPositions has the whole group's positions read again now.
	ReloadPositions()
	// ShowNow has a new snapshot shown, and calls then after that.
	ShowNow(then func())
}

// Healer repairs suspect tables beside the worker. No method blocks.
type Healer interface {
	// Assign says which topics are this worker's to heal.
	Assign(topics []string)
	// SettledSince reports whether all healing that can finish has done so, as seen after that time.
	SettledSince(time.Time) bool
}

// Options are what an observer works with.
type Options struct {
	Coordinator Coordinator
	Clients     *clients.Clients
	Checker     *preflight.Checker
	Log         *slog.Logger
	Metrics     *monitor.Metrics
	Health      *monitor.Health
	// DrainPatience is how long a drain waits for Kafka or the target. It is 0 in any other run.
	DrainPatience time.Duration
	// Progress and Healer may be nil.
	Progress func(Progress)
	Healer   Healer
}

// Observer watches one worker. Its exported methods may be called from any goroutine.
type Observer struct {
	options Options
	jobs    *jobs.Runner
	// unseen is the newest snapshot, until the observer takes it as its latest. A slow observer skips snapshots.
	unseen atomic.Pointer[Snapshot]
	latest *Snapshot

	lag       lagTracker
	retention retentionTracker
	freshness freshnessTracker
	status    statusLine
	sweeper   keyChangeSweeper
	drain     *drain // nil in any other run

	closing bool
	closed  chan struct{}
}

// Start starts an observer, which must be closed.
func Start(ctx context.Context, options Options, first *Snapshot) *Observer {
	runner := jobs.NewRunner(ctx, options.Log, options.Metrics.Retry)
	o := &Observer{
		options: options, jobs: runner, latest: first, closed: make(chan struct{}),
		lag:       lagTracker{jobs: runner, kafka: options.Clients.Kafka, checker: options.Checker},
		retention: retentionTracker{jobs: runner, kafka: options.Clients.Kafka, log: options.Log},
		freshness: freshnessTracker{jobs: runner, log: options.Log, freshness: upstream.NewFreshness(options.Clients)},
		status:    statusLine{log: options.Log, loggedAt: first.At},
		sweeper:   newKeyChangeSweeper(runner, options),
	}
	if options.DrainPatience > 0 {
		o.drain = &drain{jobs: runner, options: options, sweeper: &o.sweeper}
	}
	options.Health.SetDescriber(o.describe)
	go o.run()
	return o
}

// Show hands over a snapshot, which must not be changed afterwards.
func (o *Observer) Show(snapshot *Snapshot) {
	if o.unseen.Swap(snapshot) == nil {
		o.jobs.Post(o.takeSnapshot)
	}
}

// Close logs and publishes the last snapshot, and waits until the observer has ended.
func (o *Observer) Close(last *Snapshot) {
	o.Show(last)
	o.jobs.Post(func() { o.closing = true })
	<-o.closed
}

func (o *Observer) run() {
	defer close(o.closed)
	for !o.closing {
		o.jobs.Wait(time.Second)
		o.jobs.Deliver()
		if !o.latest.Stopping {
			o.startJobs(o.latest)
		}
	}
	o.status.logNow(o.latest, o.publish())
	o.jobs.Close()
}

func (o *Observer) startJobs(s *Snapshot) {
	o.lag.estimateOffsets(s)
	o.lag.fetchOldestTimestamps(s)
	o.retention.refresh(s)
	o.sweeper.sweep(s)
	if o.drain != nil {
		o.drain.check(s)
	} else {
		o.freshness.refresh(s)
	}
}

func (o *Observer) takeSnapshot() {
	s := o.unseen.Swap(nil)
	o.latest = s
	// A stuck decoding job, coordinator or observer each keep this from being a recent time.
	o.options.Health.Heartbeat(s.PolledAt, s.isReady())
	o.lag.update(s)
	if o.options.Healer != nil {
		o.options.Healer.Assign(s.ledTopics())
	}
	switch {
	case s.At.Sub(o.status.loggedAt) >= statusEvery:
		o.status.logNow(s, o.publish())
	case s.At.Sub(o.status.publishedAt) >= PublishEvery:
		o.publish()
	}
}

// PublishEvery is how often the gauges and the progress are updated, if a snapshot comes that often.
const PublishEvery = 100 * time.Millisecond

// publish updates the gauges, and reports progress to the program.
func (o *Observer) publish() Progress {
	s := o.latest
	o.status.publishedAt = s.At
	o.options.Metrics.Publish(o.gauges(s))
	progress := Progress{Written: s.Written, Lag: o.lag.total(s), State: o.describeState(s)}
	if o.drain != nil {
		progress.Lag, progress.Total = o.drain.remaining(s)
	}
	if o.options.Progress != nil {
		o.options.Progress(progress)
	}
	return progress
}

// describe answers /status, from a snapshot that is newer than the request.
func (o *Observer) describe(ctx context.Context) (*report.Worker, error) {
	answer := make(chan *report.Worker, 1)
	o.options.Coordinator.ShowNow(func() {
		o.jobs.Post(func() { answer <- o.describeWorker(o.latest) })
	})
	select {
	case worker := <-answer:
		return worker, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
