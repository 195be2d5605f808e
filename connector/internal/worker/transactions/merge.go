package transactions

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
)

// cursor reads one partition's entries in a cut.
type cursor struct {
	partition *partition
	// runs are those that are left. The next entry starts at the offset at in the first.
	runs   []run
	at     int64
	log    *spill.Log
	reader *spill.Reader

	// The head of the next entry, and its rank: the number of the transaction that it is written with, and its place in that.
	entry              entry
	keyBytes, rowBytes int
	rank               [4]uint64
}

// advance reads the next entry's head, and reports whether there is one.
func (c *cursor) advance() (bool, error) {
	for len(c.runs) > 0 && (c.runs[0].log == nil || c.at >= c.runs[0].to) {
		if c.runs = c.runs[1:]; len(c.runs) > 0 {
			c.at = c.runs[0].from
		}
	}
	if len(c.runs) == 0 {
		return false, nil
	}
	r := &c.runs[0]
	if r.log != c.log {
		c.log, c.reader = r.log, r.log.NewReader()
	}
	var err error
	c.keyBytes, c.rowBytes, err = c.entry.readHead(c.reader, c.at)
	switch u, e := r.owner, &c.entry; {
	case u != nil && u.number != 0 && e.order != 0:
		c.rank = [4]uint64{u.number, e.change, 0, e.order}
	case u != nil && u.number == 0 && u.placedAfter >= c.rank[0]:
		c.rank = [4]uint64{u.placedAfter, math.MaxUint64}
		if u.kind == transaction { // released without its END
			c.rank[2], c.rank[3] = e.change, e.order
		}
	default: // it follows the entry before it, and the other half if that is of a key change
		c.rank[3] = math.MaxUint64
	}
	return true, err
}

type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h cursors) Less(i, j int) bool {
	if order := slices.Compare(h[i].rank[:], h[j].rank[:]); order != 0 {
		return order < 0
	}
	// Timestamps keep Debezium's repeats after the originals. Within a millisecond, the source's position decides.
	a, b := &h[i].entry, &h[j].entry
	return cmp.Or(cmp.Compare(offsets.MillisOf(a.version), offsets.MillisOf(b.version)), cmp.Compare(a.order, b.order),
		cmp.Compare(a.change, b.change), cmp.Compare(a.half, b.half), cmp.Compare(a.version, b.version)) < 0
}

// Push is never called, since all cursors are there from the start.
func (h *cursors) Push(any) {}

func (h *cursors) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// entryVisitor is shown an entry, which is valid only during the call, and its unit or nil. It returns false to stop.
type entryVisitor func(p *partition, e *entry, owner *unit) (more bool, err error)

// each shows the cut's entries in the source's order. Each partition's keep their own order.
func (c *cut) each(visit entryVisitor) error {
	var all cursors
	for p, end := range c.ends {
		next := &cursor{partition: p, runs: p.pending.runs[:end-p.pending.first]}
		next.at = next.runs[0].from
		hasEntry, err := next.advance()
		if err != nil {
			return err
		}
		if hasEntry {
			all = append(all, next)
		}
	}
	heap.Init(&all)
	for len(all) > 0 {
		first := all[0]
		if err := first.entry.readBody(first.reader, first.at, first.keyBytes, first.rowBytes); err != nil {
			return err
		}
		if more, err := visit(first.partition, &first.entry, first.runs[0].owner); !more || err != nil {
			return err
		}
		first.at += first.entry.size()
		hasEntry, err := first.advance()
		switch {
		case err != nil:
			return err
		case hasEntry:
			heap.Fix(&all, 0)
		default:
			heap.Pop(&all)
		}
	}
	return nil
}
