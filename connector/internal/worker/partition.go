package worker

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// phase is what a partition is doing.
type phase uint8

const (
	loading phase = iota // waits for its position
	seeking              // has its position; the consumer is not there yet
	reading
	halted    // takes no more records; what came before the fault is still written
	searching // waits for a look ahead in its log
	abandoned // is no longer ours
)

// partition is one assigned partition. Its records pass from backlog to open to sealed, and then into the target.
type partition struct {
	id    offsets.Partition
	feed  *feed
	phase phase
	// round counts fresh starts. A job's result counts only in the round that it began in.
	round int
	// notBefore holds off the next claim of a loading partition, or the next probe of a halted one.
	notBefore time.Time
	fetching  bool
	// overdue says that records were waiting when the partition was assigned, and that its position has not moved since.
	// They have sat out a hand-over, so they do not sit out the default flush interval too.
	overdue bool

	// taken is the position after the last record in a chunk, written after the last that the target has acknowledged,
	// and stored the one that the target holds.
	taken, written, stored offsets.Position
	wroteRows              bool
	hasPosition            bool
	committedOffset        int64
	// storedAt is when this worker last moved the stored position.
	storedAt time.Time
	// startOffset and endOffset bound the log as last seen, and stableOffset is how far it could then be read.
	startOffset, endOffset, stableOffset int64
	waiting                              lagState

	// takenMillis is the timestamp of the last record in a chunk.
	takenMillis int64
	// order and admit are made anew with the stream, each time that the partition begins to read.
	order *orderState
	admit *admitState

	stream       *decode.Stream
	backlog      []*kgo.Record // polled, but waiting for a binding or for room
	backlogBytes int64
	open         *batch
	sealed       []*batch // more than one only after a split
	writing      *batch

	fetchingSchema task
	amendments     amendments
	search         *search

	problem *Problem
	probes  int
	// writtenBefore is how many changes the worker had written when the partition last began to read.
	writtenBefore int64
	reported      string
	reportedAt    time.Time
}

// batch is a chunk and what its write needs.
type batch struct {
	*chunk.Chunk
	binding  *binding // nil while it holds no change
	openedAt time.Time
	// firstTimestamp is that of its first record, or zero in the second half of a split.
	firstTimestamp time.Time
	// alone keeps it out of other batches' writes, so that a refusal can be pinned on it.
	alone bool
	// truncates says that the batch is one record, which empties the table.
	truncates bool
	// sourceTable is that of a truncate.
	sourceTable string
	// refusals counts the writes in a row that the target has refused without a known cause.
	refusals int
	// burial, if not nil, says that the batch is one record, which becomes a dead letter.
	burial *burial
	// replaced are the values that gave way to a policy. They are counted once they are written.
	replaced []replacement
}

type replacement struct {
	offset int64
	column int
}

func (b *batch) noteReplaced(offset int64, columns []int) {
	for _, column := range columns {
		b.replaced = append(b.replaced, replacement{offset, column})
	}
}

func (p *partition) holdsChanges() bool {
	return p.holdsUnwritten() || p.unsaved()
}

func (p *partition) holdsUnwritten() bool {
	return p.open != nil || len(p.sealed) > 0 || p.writing != nil
}

func (p *partition) uncommitted() bool {
	return p.hasPosition && p.committedOffset != p.stored.NextOffset
}

// dropUnwritten forgets all that has not reached the target. A write in flight goes on, and closes its own batch.
func (p *partition) dropUnwritten() {
	for _, b := range p.sealed {
		b.Close()
	}
	if p.open != nil {
		p.open.Close()
	}
	p.open, p.sealed, p.backlog, p.backlogBytes = nil, nil, nil, 0
	p.order = &orderState{}
	p.round++
}

// recover is the one way back to the target's truth: after an assignment, a lost comparison or a mended fault.
func (p *partition) recover(notBefore time.Time) {
	p.dropUnwritten()
	p.phase, p.notBefore = loading, notBefore
}

func (w *worker) startAgain(p *partition, cause error) {
	w.Log.Info("starting again from the stored position", "topic", p.id.Topic, "partition", p.id.Number, "cause", cause.Error())
	w.Metrics.Retry(change.Transient)
	p.recover(w.now)
}

func (p *partition) abandon() {
	p.dropUnwritten()
	p.phase = abandoned
}

func (w *worker) assign(assigned []offsets.Partition) {
	w.joined = true
	w.Metrics.Rebalances.Inc()
	w.attempted(&w.group, "", nil)
	w.revoke(slices.DeleteFunc(slices.Clone(assigned), func(id offsets.Partition) bool { return w.partitions[id] == nil }))
	for _, id := range assigned {
		p := &partition{id: id, feed: w.feedOf(id.Topic), committedOffset: -1, order: &orderState{}}
		p.overdue = w.Target.Traits.Versioned && w.Config.Flush.Interval == nil
		p.feed.partitions = append(p.feed.partitions, p)
		w.partitions[id] = p
	}
	w.logPartitions("partitions assigned", assigned)
}

// revoke does not wait for a write in flight: if the next owner gets there first, the compare-and-set refuses it.
func (w *worker) revoke(revoked []offsets.Partition) {
	for _, id := range revoked {
		p := w.partitions[id]
		if p == nil {
			continue
		}
		p.abandon()
		delete(w.partitions, id)
		if p.feed.partitions = slices.DeleteFunc(p.feed.partitions, func(other *partition) bool { return other == p }); len(p.feed.partitions) == 0 {
			delete(w.feeds, id.Topic)
		}
	}
	if !w.stopping() {
		w.logPartitions("partitions revoked", revoked)
	}
}

func (w *worker) logPartitions(message string, partitions []offsets.Partition) {
	const shown = 20
	var names []string
	for _, id := range partitions[:min(len(partitions), shown)] {
		names = append(names, id.String())
	}
	if len(partitions) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(partitions)-shown))
	}
	if len(partitions) > 0 {
		w.Log.Info(message, "count", len(partitions), "partitions", strings.Join(names, " "))
	}
}

// steerFetching makes the consumer fetch from exactly the partitions that have room, and from where they stand.
func (w *worker) steerFetching() {
	seeks := map[offsets.Partition]offsets.Position{}
	var pause, resume []offsets.Partition
	for _, f := range w.feeds {
		blocked := f.block() != nil
		for _, p := range f.partitions {
			if p.phase == seeking {
				seeks[p.id], p.phase = p.taken, reading
			}
			wanted := w.takesRecords(p, blocked) && len(p.backlog) == 0 && !w.waitsForSiblings(p) && !w.memory.pressed && !w.isFull(p)
			if wanted && !p.fetching {
				resume = append(resume, p.id)
			} else if !wanted && p.fetching {
				pause = append(pause, p.id)
			}
			p.fetching = wanted
		}
	}
	w.consumer.Pause(pause)
	w.consumer.Seek(seeks)
	w.consumer.Resume(resume)
}

// waitsForSiblings reports whether the next record waits for older ones of the topic's other partitions.
func (w *worker) waitsForSiblings(p *partition) bool {
	return len(p.order.waits) > 0 || w.now.Before(p.notBefore)
}

// takesRecords is true, in a blocked topic, only for a partition that is probing its fault.
func (w *worker) takesRecords(p *partition, topicBlocked bool) bool {
	return p.phase == reading && !w.stopping() && (!topicBlocked || p.problem != nil)
}
