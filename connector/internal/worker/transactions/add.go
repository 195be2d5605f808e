package transactions

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// add counts the decoded record, and stores its entries. The binding is nil unless it changes a row.
func (s *session) add(p *partition, record *kgo.Record, after offsets.Position, binding *decoding.Binding, at *arrival) {
	c, owner := &s.intake.Change, at.owner
	if owner != nil {
		// Snapshots too show which tables the topics carry.
		if table := s.tableOf(p); owner.kind == transaction {
			owner.eventsOf(table).add(at.place.TableOrder)
		}
	}
	if at.isRepeat {
		owner = nil
	} else if at.hasPlace && c.Event != change.Snapshotted && (at.owner != p.lastTransaction || isAfter(at.place.Position, p.high)) {
		p.high = at.place.Position
	}
	r, isNew := p.pending.runFor(owner, p.lastMillis)
	r.after, r.high = after, p.high
	p.job.Taken, p.job.TakenMillis = after, p.lastMillis
	if isNew {
		s.pendingBytes += runBytes
	}
	if owner != nil {
		s.own(p, owner, at)
	}
	e := entry{event: c.Event, partition: record.Partition, leaderEpoch: record.LeaderEpoch, offset: record.Offset, version: after.LastVersion}
	if owner != nil && owner.kind == transaction {
		e.change, e.order = at.place.Position.Change, uint64(at.place.TotalOrder)
	} else if owner != nil && owner.kind == unmarked {
		e.change, e.order = at.place.Position.Change, at.place.Position.Commit
	}
	if c.Event == change.Truncated && !at.isRepeat && isAfter(at.place.Position, p.topic.truncatedAt) {
		p.topic.truncatedAt = at.place.Position
	}
	switch {
	case binding != nil:
		s.addRow(p, r, e, binding)
	case c.Op == change.Truncate:
		e.action, e.key = empty, []byte(c.Origin.SourceTable())
		s.addEntry(p, r, &e, statementBytes)
	}
}

// own notes that the partition's last run has an event of a unit.
func (s *session) own(p *partition, u *unit, at *arrival) {
	if known := u.spanIn(p); known != nil {
		known.lastRun = p.pending.end() - 1
	} else {
		u.spans = append(u.spans, span{p, p.pending.end() - 1})
	}
	if u.events == 0 || p.lastMillis < u.firstMillis {
		u.firstMillis = p.lastMillis
	}
	u.events++
	u.lastMillis, u.isBinlog, p.lastOwner = max(u.lastMillis, p.lastMillis), at.place.IsBinlog, u
	switch u.kind {
	case transaction:
		u.sourceMillis, p.lastTransaction, p.lastOrder = max(u.sourceMillis, at.place.Millis), u, at.place.TotalOrder
		if !u.isBinlog {
			u.lastChange = max(u.lastChange, at.place.Position.Change)
		}
	case truncate:
		u.sourceMillis, s.queue.others = at.place.Millis, append(s.queue.others, u)
	case snapshot:
		if bytes.Equal(s.intake.Change.Origin.Snapshot, []byte("last")) {
			s.queue.endSnapshots(p.lastMillis)
		}
	case unmarked, chunkOfSnapshot:
	}
}

// addRow stores the encoded row. One that moves to another key is stored as the two halves that Debezium would send.
func (s *session) addRow(p *partition, r *run, e entry, binding *decoding.Binding) {
	t, c := p.topic, &s.intake.Change
	var room [2]chunk.Step
	steps, extra := s.intake.Entry.Steps(room[:0]), int64(0)
	if t.noteBinding(binding, c.Op == change.Upsert && !c.SoftDelete) && r.owner != nil {
		r.owner.changesShape = true
	}
	e.binding, e.half = uint16(slices.Index(t.bindings, binding)), c.Origin.KeyChange
	for i, step := range steps {
		e.key, e.row, e.action = step.Key, step.Row, upsert
		if len(steps) == 2 {
			e.half = [...]change.KeyChange{change.OldKeyHalf, change.NewKeyHalf}[i]
		}
		switch {
		case step.SoftDelete:
			e.action = mark
		case len(step.Row) == 0 && t.route.IgnoreDeletes:
			e.action = leave
		case len(step.Row) == 0:
			e.action = remove
		}
		if r.owner != nil && r.owner.isBinlog && e.action == remove && hasActions(binding) {
			extra = statementBytes
		}
		if r.owner != nil && e.half == change.NewKeyHalf && step.IsPartial() {
			r.owner.carriesValues = true
		}
		s.addEntry(p, r, &e, extra)
		e.event = change.NoEvent
	}
	for _, column := range s.intake.Replaced() {
		s.Metrics.Replaced(t.route.Table.String(), &binding.Shape.Columns[column])
	}
}

func (s *session) addEntry(p *partition, r *run, e *entry, extraCost int64) {
	p.pending.add(r, e)
	s.pendingBytes += e.size()
	if r.owner != nil {
		r.owner.cost += e.size() + foldedRowBytes + extraCost
	}
}
