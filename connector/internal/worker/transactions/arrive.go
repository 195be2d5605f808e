package transactions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// arrival is what a decoded record means for the queue.
type arrival struct {
	place    change.EventPlace
	hasPlace bool
	// owner is nil for a record that may be written whenever those before it are.
	owner *unit
	// isRepeat says that Debezium has sent the event before. isLate says that its transaction was written without it.
	isRepeat, isLate bool
}

// releaseID returns what an operator releases the record by.
func (a *arrival) releaseID(record *kgo.Record) string {
	if a.owner != nil && a.owner.kind == transaction {
		return a.owner.id
	}
	return recordID(record)
}

func recordID(record *kgo.Record) string {
	return fmt.Sprintf("%s:%d:%d", record.Topic, record.Partition, record.Offset)
}

// addRecords adds records until one needs something. It returns their number, and what is known of the next.
func (s *session) addRecords(p *partition, records []*kgo.Record) (count int, stop decoding.Stop, at *arrival) {
	at = &arrival{}
	var record *kgo.Record
	var refusal decoding.Stop
	applies := func() bool {
		refusal = s.place(p, record, at)
		return refusal == nil && !at.isRepeat && s.intake.Change.Event != change.Tombstoned
	}
	for count, record = range records {
		*at, refusal = arrival{}, nil
		p.lastMillis = record.Timestamp.UnixMilli()
		after := p.job.Taken.After(record.Offset, record.LeaderEpoch, p.lastMillis)
		binding, stop := p.job.EncodeIf(&s.intake, record, after, applies)
		if stop = cmp.Or(stop, refusal); stop != nil {
			return count, stop, at
		}
		s.add(p, record, after, binding, at)
	}
	return len(records), nil, nil
}

// place finds the decoded record's unit. It may be called several times for one record.
func (s *session) place(p *partition, record *kgo.Record, at *arrival) decoding.Stop {
	c, place := &s.intake.Change, &at.place
	at.hasPlace = p.job.Stream().Place(place)
	newID := func() string { return recordID(record) }
	switch {
	case !at.hasPlace, c.Origin.IsIncremental():
	case string(place.Prefix) != s.Prefix:
		return decoding.Refused{Fault: errTwoConnectors}
	case c.Event == change.Snapshotted:
		at.owner = s.queue.other(snapshot, p.lastMillis, string(c.Origin.Snapshot) == "first", newID)
	case len(place.ID) == 0 && c.Event == change.Truncated && place.IsBinlog:
		return s.placeTruncate(p, record, at)
	case len(place.ID) == 0, p.lastMillis < s.applied.LostBefore:
		at.owner = s.queue.other(unmarked, p.lastMillis, false, newID)
	default:
		return s.placeInTransaction(p, record, at)
	}
	return nil
}

// isApplied reports whether an event's transaction has been written.
func (s *session) isApplied(place *change.EventPlace) bool {
	applied, hasApplied := s.applied.Domains[place.Position.Domain]
	return hasApplied && applied.HasEvent(place)
}

func isAfter(position, other change.LogPosition) bool {
	return position.Domain != other.Domain || cmp.Or(cmp.Compare(position.Commit, other.Commit), cmp.Compare(position.Change, other.Change)) > 0
}

// placeInTransaction tells repeats from new events. A partition gets its events in the source's order, so one is a repeat if
// the partition has had a later one. Events that share a place in the source's log pass again, which changes nothing.
func (s *session) placeInTransaction(p *partition, record *kgo.Record, at *arrival) decoding.Stop {
	place, u := &at.place, s.queue.byID[string(at.place.ID)]
	if u != nil && u.isSealed && !place.IsBinlog && place.Position.Change > u.commit.Commit { // see goesOn
		delete(s.queue.byID, u.id)
		u = nil
	}
	if (u == nil && s.isApplied(place)) || (u != nil && u.isSealed) {
		return s.placeAfterWrite(p, record, at)
	}
	if u == nil {
		u = s.queue.transaction(string(place.ID))
	}
	// The repeat of a truncate may come to a partition that has had later transactions. Only the first one can be put in order.
	if s.intake.Change.Event == change.Truncated && place.Position.Commit != 0 && isAfter(p.high, place.Position) && p.isWaiting() &&
		p.high.Domain == place.Position.Domain {
		at.isRepeat = true
		return nil
	}
	at.owner = u
	if u.spanIn(p) != nil {
		isAppended := p.topic.route.Mode == change.AppendMode && place.Position.Change == p.high.Change
		at.isRepeat = p.lastTransaction != u || place.Position.Change < p.high.Change ||
			(isAppended && u.eventsOf(s.tableOf(p)).has(place.TableOrder))
	}
	return nil
}

// isWaiting reports whether the transaction of the partition's last event has yet to be written.
func (p *partition) isWaiting() bool { return p.lastTransaction != nil && len(p.pending.runs) > 0 }

// placeAfterWrite is for an event whose transaction has been written. A truncate has no key, so its repeat can come to any partition.
func (s *session) placeAfterWrite(p *partition, record *kgo.Record, at *arrival) decoding.Stop {
	isTruncate, furthest := s.intake.Change.Event == change.Truncated, p.high
	if isTruncate {
		furthest = p.topic.truncatedAt
	}
	at.isLate = isAfter(at.place.Position, furthest)
	at.isRepeat = !at.isLate || isTruncate // a late truncate would take later rows with it
	if !at.isLate || s.holds.lateMarked[p.id.Topic] {
		return nil
	}
	return s.markLate(p.topic, record)
}

func (s *session) placeTruncate(p *partition, record *kgo.Record, at *arrival) decoding.Stop {
	if s.isApplied(&at.place) {
		return s.placeAfterWrite(p, record, at)
	}
	position := at.place.Position
	if slices.ContainsFunc(s.queue.others, func(u *unit) bool { return u.kind == truncate && u.commit == position && u.events > 0 }) {
		at.isRepeat = true
		return nil
	}
	at.owner = &unit{
		kind: truncate, id: recordID(record), firstMillis: p.lastMillis, endMillis: p.lastMillis, commit: position,
	}
	return nil
}

// tableOf returns the decoded event's table, as an END names it.
func (s *session) tableOf(p *partition) string {
	origin := &s.intake.Change.Origin
	schema := origin.Schema
	if len(schema) == 0 {
		schema = origin.Database
	}
	dot := len(schema)
	if raw := p.rawTable; len(raw) != dot+1+len(origin.Table) || raw[:dot] != string(schema) || raw[dot+1:] != string(origin.Table) {
		p.rawTable = string(schema) + "." + string(origin.Table)
		p.table = p.rawTable
		_ = json.Unmarshal([]byte(`"`+p.rawTable+`"`), &p.table) // a name from JSON still has its escapes, and one from Avro stays as it is
		s.queue.expected[p.table] = true
	}
	return p.table
}

// add counts the decoded record, and stores its entries. The binding is nil unless it changes a row.
func (s *session) add(p *partition, record *kgo.Record, after offsets.Position, binding *decoding.Binding, at *arrival) {
	c, owner := &s.intake.Change, at.owner
	if owner != nil && owner.kind == transaction {
		owner.eventsOf(s.tableOf(p)).add(at.place.TableOrder)
	}
	if at.isRepeat {
		owner = nil
	} else if at.hasPlace && c.Event != change.Snapshotted {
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
		e.change, e.totalOrder = at.place.Position.Change, uint64(at.place.TotalOrder)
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
		u.sourceMillis, p.lastTransaction = max(u.sourceMillis, at.place.Millis), u
		if !u.isBinlog {
			u.lastChange = max(u.lastChange, at.place.Position.Change)
		}
	case truncate:
		u.sourceMillis, s.queue.others = at.place.Millis, append(s.queue.others, u)
	case snapshot:
		if bytes.Equal(s.intake.Change.Origin.Snapshot, []byte("last")) {
			s.queue.endSnapshots(p.lastMillis)
		}
	case unmarked:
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
