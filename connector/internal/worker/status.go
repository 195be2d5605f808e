package worker

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	statusEvery   = 10 * time.Second
	progressEvery = 100 * time.Millisecond
)

// Progress is a moment's view of a worker.
type Progress struct {
	// Written counts the changes that this worker has had acknowledged.
	Written int64
	// Lag is the offsets still to be applied: in this worker's partitions or, in a drain, in the whole group's goal.
	Lag int64
	// Total is the Lag with which a drain began.
	Total int64
	// State says in a few words what the worker is doing, or why nothing moves.
	State string
}

type statusState struct {
	written, writtenAtLog int64
	loggedAt, shownAt     time.Time
}

func (w *worker) showStatus() {
	hasNothingToJoin := w.view.topics != nil && len(w.view.subscribed) == 0
	w.Health.Turned(w.now, (w.joined || hasNothingToJoin) && !w.stopping())
	for _, p := range w.partitions {
		p.noteWaiting(w.now)
	}
	if w.status.loggedAt.IsZero() {
		w.status.loggedAt = w.now
	}
	if w.now.Sub(w.status.loggedAt) >= statusEvery {
		w.logStatus()
	} else if w.now.Sub(w.status.shownAt) >= progressEvery {
		w.publish()
	}
}

// publish updates the gauges, and tells the caller of Run.
func (w *worker) publish() Progress {
	w.status.shownAt = w.now
	progress := Progress{Written: w.status.written, State: w.state()}
	w.Metrics.Publish(w.snapshot())
	for _, p := range w.partitions {
		if p.measured() {
			progress.Lag += p.lag()
		}
	}
	if w.Drain != nil {
		progress.Lag, progress.Total = w.drainLag()
	}
	if w.Progress != nil {
		w.Progress(progress)
	}
	return progress
}

func (w *worker) drainLag() (lag, total int64) {
	for id, log := range w.drainGoal.logs {
		left := func(nextOffset int64) int64 { return max(log.EndOffset-max(nextOffset, log.StartOffset), 0) }
		now := w.view.stored[id].Position.NextOffset
		if p := w.partitions[id]; p != nil && p.hasPosition {
			now = p.stored.NextOffset
		}
		lag += left(now)
		total += left(min(now, w.drainGoal.storedAtStart[id].Position.NextOffset))
	}
	return lag, total
}

func (w *worker) logStatus() {
	progress := w.publish()
	perSecond := float64(w.status.written-w.status.writtenAtLog) / max(w.now.Sub(w.status.loggedAt).Seconds(), 0.001)
	w.status.loggedAt, w.status.writtenAtLog = w.now, w.status.written
	w.Log.Info("status", "state", progress.State, "partitions", len(w.partitions), "lag", progress.Lag, "written", progress.Written,
		"per_second", int64(perSecond), "memory_bytes", w.memory.heldBytes, "spill_bytes", w.Spill.UsedBytes())
}

// state names the first reason, if there is any, why something does not move.
func (w *worker) state() string {
	waits := []*wait{&w.view.target.wait, &w.view.kafka.wait, &w.view.login, &w.group, &w.claims.wait, &w.advances.wait, &w.searches.wait, &w.views.wait}
	for _, topic := range slices.Sorted(maps.Keys(w.feeds)) {
		waits = append(append(waits, w.feeds[topic].waits()...), &w.feeds[topic].writing)
	}
	for _, waiting := range waits {
		if waiting.cause != nil {
			return fmt.Sprintf("waiting %s for %s: %v", w.now.Sub(waiting.since).Round(time.Second), waiting.what, waiting.cause)
		}
	}
	var stopped []offsets.Partition
	behind := false
	for id, p := range w.partitions {
		if behind = behind || p.phase == loading || p.lag() > 0; p.obstacle() != nil {
			stopped = append(stopped, id)
		}
	}
	switch {
	case len(stopped) > 0:
		first := w.partitions[slices.MinFunc(stopped, offsets.Partition.Compare)]
		return fmt.Sprintf("%d of %d partitions stopped: %s", len(stopped), len(w.partitions), first.obstacle().summary())
	case w.stopping():
		return "stopping"
	case w.view.topics == nil:
		return "connecting"
	case behind:
		return w.busyState()
	}
	return w.idleState()
}

func (w *worker) busyState() string {
	for _, id := range slices.SortedFunc(maps.Keys(w.partitions), offsets.Partition.Compare) {
		if waits := w.partitions[id].order.waits; len(waits) > 0 {
			return fmt.Sprintf("replicating; %s waits for earlier records of partition %d, since keys may have moved", id, waits[0].Partition)
		}
		topic := w.view.topics[id.Topic]
		log, known := logOf(topic, id)
		if !known {
			continue
		}
		if stable := topic.StableOffsets[id.Number]; stable < log.EndOffset && w.partitions[id].stored.NextOffset == stable {
			return fmt.Sprintf("waiting for a producer to end its open Kafka transaction, at %s@%d", id, stable)
		}
	}
	return "replicating"
}

func (w *worker) idleState() string {
	for name, topic := range w.view.topics {
		if topic.Err != nil {
			return fmt.Sprintf("waiting for topic %s: %v", name, topic.Err)
		}
	}
	switch missing := kafka.Missing(w.Config.Kafka, w.view.topics); {
	case missing != nil:
		return "waiting for topics: " + missing.Cause
	case !w.joined:
		return "joining the group"
	case len(w.partitions) == 0:
		return "idle: other workers have all the partitions"
	}
	return "up to date"
}
