package worker

import (
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// feed is a topic on its way into its table. It lives as long as the worker has a partition of the topic.
type feed struct {
	route      writer.Route
	partitions []*partition
	metrics    monitor.TableMetrics
	retention  time.Duration // 0 if it is unknown or has no end

	decoder       *decode.Decoder
	targetColumns []change.Column
	bindings      map[*change.Shape]*binding
	binding       task

	// noting stores what must be remembered of a record before it is taken. marked has the suspicions that are stored.
	noting task
	marked map[*change.Suspicion]bool
	// sourceTables are those whose records have been admitted.
	sourceTables map[preflight.SourceTableID]bool
	// viewing is how the reads of its other partitions' records fare.
	viewing wait
	// awaited says that a partition waits for a position of the topic to be stored, so nothing should linger.
	awaited bool

	// probed says that the table has been found fit. Until then foreseen is what would block a change, if one came.
	probed   bool
	foreseen *Problem
	told     change.Findings

	// writing is how the topic's writes fare, and pace how large they may be.
	writing wait
	pace    pace
	// timeouts counts the writes that have run out of time since one succeeded.
	timeouts int
	// behindSince is when the topic began to have more in Kafka than was taken, or zero. caughtUpAt is when that last
	// ended, after lasting longer than the flush interval.
	behindSince, caughtUpAt time.Time
	lastWriteAt             time.Time
}

func (w *worker) feedOf(topic string) *feed {
	f := w.feeds[topic]
	if f == nil {
		table := w.Config.TableOf(topic)
		f = &feed{route: w.Config.Route(topic, table, 0), metrics: w.Metrics.Table(table.String()), bindings: map[*change.Shape]*binding{}, pace: firstPace}
		f.marked = map[*change.Suspicion]bool{}
		f.decoder = intake.NewWorkerDecoder(w.Clients, topic, func(column, message string) { w.Log.Warn(message, "topic", topic, "column", column) })
		w.feeds[topic], w.retentions.retryAt = f, w.now
	}
	return f
}

// block returns the problem that pauses the whole topic, if there is one.
func (f *feed) block() *Problem {
	for _, p := range f.partitions {
		if p.problem != nil && p.problem.blocksTopic() {
			return p.problem
		}
	}
	return nil
}

func (f *feed) setTarget(columns []change.Column) {
	f.targetColumns = columns
	f.decoder.SetTarget(columns, f.route.Partitions)
}

// waits returns all that the topic's records can be waiting for.
func (f *feed) waits() []*wait {
	waits := []*wait{&f.binding.wait, &f.noting.wait, &f.viewing}
	for _, p := range f.partitions {
		if len(p.backlog) > 0 {
			waits = append(waits, &p.fetchingSchema.wait)
		}
	}
	return waits
}
