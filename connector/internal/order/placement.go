// Package order keeps a key's changes in order when the key moves to another partition.
//
// A key moves when its bytes change, or when its topic gains partitions. A [Placement] finds the records of a partition
// from which on that may be so: the barriers. Before a barrier is applied, [Read] looks at what the other partitions
// have yet to apply. The resulting [View] then names, for each record, the earlier one of another partition that it must
// wait for. Where the others are too far behind for one short read, the barrier waits until they are not.
package order

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Barrier says whether a record may be the first of its partition since keys have moved.
type Barrier uint8

// The kinds of barrier.
const (
	NoBarrier Barrier = iota
	// FirstRecord has no known record before it.
	FirstRecord
	// MayHaveMoved rules out a number of partitions that the records before it left possible.
	MayHaveMoved
	// KeysMoved has another key format, or fits another number of partitions, than the records before it.
	KeysMoved
)

const (
	// settledAfter is how many records it takes to believe in a number of partitions that they all fit.
	settledAfter = 16
	// windowRecords is how many records in a row make a number of partitions possible again.
	windowRecords = 256
)

// Placement follows how the producer has placed one partition's records.
type Placement struct {
	partition, partitions int32
	hasher                keyHasher
	keyFormat             uint64
	// counts are the numbers of partitions under which Kafka's partitioner puts every record since the last barrier here.
	// windowCounts is the same for the current window, so that a number which old records ruled out can come true later.
	counts, windowCounts []int32
	records, sinceReset  int
}

// NewPlacement starts to follow a partition of a topic that has so many now.
func NewPlacement(partition, partitions int32) *Placement {
	p := &Placement{partition: partition, partitions: partitions}
	p.counts, p.windowCounts = p.allCounts(nil), p.allCounts(nil)
	return p
}

// allCounts leaves out 1, which every record of the first partition fits.
func (p *Placement) allCounts(counts []int32) []int32 {
	for count := max(p.partition+1, 2); count <= p.partitions; count++ {
		counts = append(counts, count)
	}
	return counts
}

// HasOwnPartitioner reports whether no number of partitions explains where the records are. A key's hash then does not
// show when the producer began to use more partitions.
func (p *Placement) HasOwnPartitioner() bool { return p.partitions > 1 && len(p.counts) == 0 }

// Continues reports whether a record would be no barrier, were it the next.
func (p *Placement) Continues(record *kgo.Record, keyFormat uint64) bool {
	trial := *p
	trial.counts, trial.windowCounts, trial.hasher = slices.Clone(p.counts), slices.Clone(p.windowCounts), keyHasher{}
	return trial.Take(record, keyFormat) == NoBarrier
}

// Take is shown each record that has a key, once and in order.
func (p *Placement) Take(record *kgo.Record, keyFormat uint64) Barrier {
	barrier := NoBarrier
	if p.partitions > 1 {
		barrier = p.takeHash(p.hasher.sum(record.Key))
	}
	switch {
	case p.records == 0 && p.partitions > 1:
		barrier = FirstRecord
	case p.records > 0 && keyFormat != p.keyFormat:
		barrier = KeysMoved
	}
	p.keyFormat = keyFormat
	p.records++
	return barrier
}

func (p *Placement) takeHash(hash uint32) Barrier {
	misfits := func(count int32) bool { return hash%uint32(count) != uint32(p.partition) }
	possible := len(p.counts)
	p.counts, p.windowCounts = slices.DeleteFunc(p.counts, misfits), slices.DeleteFunc(p.windowCounts, misfits)
	p.sinceReset++
	barrier := NoBarrier
	if len(p.counts) < possible {
		barrier = MayHaveMoved
	}
	if len(p.counts) == 0 && possible > 0 {
		if p.sinceReset > settledAfter {
			barrier = KeysMoved
		}
		p.counts, p.sinceReset = slices.DeleteFunc(p.allCounts(p.counts), misfits), 0
	}
	if p.records%windowRecords == windowRecords-1 {
		p.counts = append(p.counts, p.windowCounts...)
		slices.Sort(p.counts)
		p.counts, p.windowCounts = slices.Compact(p.counts), p.allCounts(p.windowCounts[:0])
	}
	return barrier
}
