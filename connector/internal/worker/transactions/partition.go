package transactions

import (
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// partition is one of a topic's.
type partition struct {
	id    offsets.Partition
	topic *topic
	// isBoundaries marks the transaction topic, where the config asks for it. Its position only follows the stored state.
	isBoundaries bool

	// job has the position after the last decoded record, and stored is the one that the target holds.
	job         decoding.Job
	stored      offsets.Position
	hasPosition bool
	storedAt    time.Time
	// lastWrite is the number of the last write that has had the partition.
	lastWrite                            int64
	startOffset, endOffset, stableOffset int64
	nearestOffset                        *int64
	committedOffset                      int64

	pending pending
	// lastOwner is the unit of the last event, high the furthest place in the source's log that an event has had, and lastMillis
	// the timestamp of the last record that has been seen.
	lastOwner, lastTransaction *unit
	high                       change.LogPosition
	lastMillis                 int64
	// lastOrder is the number of the last event in lastTransaction, which is the last owner that is a transaction.
	lastOrder int64
	// table is the source table of the last event, as an END names it, and rawTable as the event does.
	table, rawTable string
	// chosen is the index of the first run that the last cut has not looked at.
	chosen int

	isFetching bool
	// bytesWhenPaused is the memory that its pending events had when it was last fetched.
	bytesWhenPaused int64
	// A partition that has stopped at a record is read again from there at retryAt, which is otherwise zero. problem is nil if it
	// only waits. It stays until the record has passed.
	retryAt  time.Time
	attempts int
	problem  *observer.Problem
	// stoppedIn is the unit of that record, if that is known.
	stoppedIn     *unit
	storedProblem string
	problemSentAt time.Time
}

func (p *partition) hasStopped() bool { return p.problem != nil || p.topic.problem != nil }

func (p *partition) nextOffset() int64 { return p.job.Taken.NextOffset }

// topic is a topic on its way into its table.
type topic struct {
	route      writer.Route
	columns    []change.Column
	partitions []*partition
	decoding   *decoding.Topic
	metrics    monitor.TableMetrics
	// bindings are all that its waiting events refer to, by number. lastRow and lastKey are those of the newest upsert and event.
	bindings         []*decoding.Binding
	lastRow, lastKey *decoding.Binding
	// truncatedAt is the position of the last truncate that has been read, and note what the target has stored.
	truncatedAt change.LogPosition
	note        notes.AppliedEvents
	// isUnnoted says that the note must be stored even if the topic has no event.
	isUnnoted bool
	// problem, if not nil, keeps the whole topic from being read.
	problem *observer.Problem
}

func (t *topic) name() string { return t.route.Topic }

// noteBinding numbers a binding, and reports whether its columns differ from those of the topic's events so far.
func (t *topic) noteBinding(binding *decoding.Binding, isRow bool) (differs bool) {
	if binding == t.lastKey && (!isRow || binding == t.lastRow) {
		return false
	}
	if !slices.Contains(t.bindings, binding) {
		t.bindings = append(t.bindings, binding)
	}
	shape := binding.Shape
	if last := t.lastKey; last != nil {
		differs = !slices.EqualFunc(shape.Key, last.Shape.Key, func(i, j int) bool { return shape.Columns[i].Name == last.Shape.Columns[j].Name })
	}
	if last := t.lastRow; isRow && last != nil {
		differs = differs || !slices.EqualFunc(shape.Columns, last.Shape.Columns, func(a, b change.Column) bool { return a.Name == b.Name })
	}
	t.lastKey = binding
	if isRow {
		t.lastRow = binding
	}
	return differs
}
