package worker

import (
	"cmp"
	"slices"
	"time"
)

// memoryState is how the worker stands against its budget.
type memoryState struct {
	heldBytes int64
	// pressed seals every open chunk and stops all fetching. It cannot last: an empty pipeline is never pressed.
	pressed bool
	// spillFailed holds until a write gives space back.
	spillFailed   bool
	spillWarnedAt time.Time
}

// Of `memory`, chunks get three eighths and each of three fetches (two on their way, one being decoded) a sixteenth.
// The rest is for the program, its connections, and garbage that waits for the collector.
func (w *worker) chunkBudget() int64 { return int64(w.Config.Memory) * 3 / 8 }
func (w *worker) fetchBudget() int64 { return min(int64(w.Config.Memory)/16, 64<<20) }

// isFull reports whether the open chunk is as large as a write should be, or its index, which cannot be spilled, has
// taken its share. A topic's open chunks and those being written then leave half of the budget to other topics.
func (w *worker) isFull(p *partition) bool {
	if p.open == nil {
		return false
	}
	indexShare := min(w.chunkBudget()/4/int64(len(p.feed.partitions)), 256<<20)
	return weight(p.open) >= p.feed.pace || p.open.MemoryBytes()-p.open.SpillableBytes() >= indexShare
}

func (w *worker) spillIfLarge(b *batch) {
	if threshold := int64(w.Config.Spill.Threshold); b != nil && threshold >= 0 && b.RowBytes() > threshold {
		w.spill(b)
	}
}

func (w *worker) spill(b *batch) {
	err := b.Spill()
	if err == nil {
		return
	}
	w.memory.spillFailed = true
	if w.now.Sub(w.memory.spillWarnedAt) > time.Minute {
		w.memory.spillWarnedAt = w.now
		w.Log.Warn("cannot spill, so fetching waits for writes", "cause", err.Error(),
			"remedy", "raise spill.limit or make room in spill.directory, if the target is not simply behind")
	}
}

// spillLost drops what a damaged spill file held. Kafka still has it.
func (w *worker) spillLost(p *partition, err error) {
	w.Log.Warn("reading again from Kafka", "topic", p.id.Topic, "partition", p.id.Number, "cause", err.Error())
	p.recover(w.now.Add(time.Second))
}

// dropStuckBacklogs keeps records that wait for something which is failing from holding up other topics. They can be
// neither spilled nor written, and Kafka still has them.
func (w *worker) dropStuckBacklogs() {
	for _, p := range w.partitions {
		failing := p.feed.binding.cause != nil || p.feed.writing.cause != nil || p.feed.noting.cause != nil || p.fetchingSchema.cause != nil ||
			(p.order.wantsView && (w.views.cause != nil || p.feed.viewing.cause != nil))
		switch {
		case len(p.backlog) == 0:
		case failing:
			p.recover(w.now.Add(longestBackoff))
		case w.waitsForSiblings(p): // the partitions that it waits for need the room
			p.phase, p.backlog, p.backlogBytes = seeking, nil, 0
		}
	}
}

// relieveMemory spills the largest chunks until the rest fit the budget, and presses if that is not enough.
func (w *worker) relieveMemory() {
	w.change.Release() // the last record may be a large one, and the last for a long time
	w.entry.Release()
	var held int64
	var spillable []*batch
	for _, p := range w.partitions {
		held += p.backlogBytes
		for _, b := range append([]*batch{p.open, p.writing}, p.sealed...) {
			if b == nil {
				continue
			}
			held += b.MemoryBytes()
			// A sealed batch may share its log with the one that a job is reading.
			if b == p.open || p.writing == nil {
				spillable = append(spillable, b)
			}
		}
	}
	if held > w.chunkBudget() && w.Config.Spill.Threshold >= 0 {
		slices.SortFunc(spillable, func(a, b *batch) int { return cmp.Compare(b.SpillableBytes(), a.SpillableBytes()) })
		for _, b := range spillable {
			if held <= w.chunkBudget() || w.memory.spillFailed {
				break
			}
			before := b.MemoryBytes()
			w.spill(b)
			held -= before - b.MemoryBytes()
		}
	}
	if held > w.chunkBudget() {
		w.dropStuckBacklogs()
	}
	w.memory.spillFailed = w.memory.spillFailed && held > 0
	w.memory.heldBytes, w.memory.pressed = held, held > w.chunkBudget() || w.memory.spillFailed
}
