package transactions

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// A cut is usually one statement. It takes several where its events depend on what the target does in between:
//
//   - A truncate removes the rows before it.
//   - A binlog has no events for the rows that a foreign key's action changes. So the target's own key must do the same, at
//     the same point: a delete from a table that others refer to stands alone, and so does a change of its key.
//   - Rows that swap their unique values, or their keys, need the values in between. A cut is unfolded only after that has failed.

// statementBytes estimates the memory of a statement's lists.
const statementBytes = 48 << 10

// plan is the steps that apply a cut.
type plan struct {
	*session
	cut        *cut
	isUnfolded bool

	steps   []writer.Step
	current *statement
	// onlyDeletes says that the current statement has only deletes that set off actions.
	onlyDeletes bool
	// oldHalf is the first half of a key change, until the entry after it has come.
	oldHalf *heldEntry
	// paired is the last first half that its second has followed.
	paired *heldEntry
	// parts is how many folds the cut's largest table needs. movingKeys must be in one fold, since values pass between them.
	parts      uint64
	topicCosts map[*topic]int64
	movingKeys map[string]bool
	// oldKeys are those that values are taken from. planned has the rows that earlier statements leave under them, which the target
	// does not have yet.
	oldKeys      map[string]bool
	planned      map[topicKey]*foldedRow
	plannedBytes int64
	// isLast says that the statement which is being finished has no other after it.
	isLast bool

	lists     []*chunk.List
	listBytes int64
	// origins has, for each list of partial rows, the record that each row's values have been lacking since.
	origins map[*chunk.List]*chunk.List
	// missing are records whose unchanged values no row has. lostCreates are key changes that have only their first half.
	missing     map[offsets.Partition][]int64
	lostCreates map[*topic]change.RecordID
	// cascadingHalf is a first half that is written as a delete, and so sets off actions that the source has not run. It may be nil.
	cascadingHalf *heldEntry

	tallies map[*topic]*tally
	// events counts the records that have an entry. One that changes a configured key has two.
	events int
	// reached is set if the plan has only the first of the cut's events. It has the position after them in each partition.
	reached map[*partition]offsets.Position
	// first is the last entry of the cut's first event, without its key and row.
	first heldEntry
}

type topicKey struct {
	topic *topic
	key   string
}

type heldEntry struct {
	entry
	from  *partition
	owner *unit
}

// isRepeatedBy reports whether an entry is this first half of a key change, sent again. The half may be nil.
func (h *heldEntry) isRepeatedBy(t *topic, e *entry) bool {
	return h != nil && e.half == change.OldKeyHalf && h.from.topic == t && h.change == e.change && e.change != 0 && bytes.Equal(h.key, e.key)
}

// tally counts a topic's part in a write.
type tally struct {
	events      change.EventCounts
	rows, bytes int64
}

// newPlan takes at most so many events, unless that is 0. The plan must be closed, even with an error.
func (s *session) newPlan(ctx context.Context, c *cut, isUnfolded bool, mostEvents int) (*plan, error) {
	p := &plan{
		session: s, cut: c, isUnfolded: isUnfolded, origins: map[*chunk.List]*chunk.List{}, tallies: map[*topic]*tally{},
		missing: map[offsets.Partition][]int64{}, lostCreates: map[*topic]change.RecordID{},
	}
	p.current = p.newStatement()
	if err := p.divide(); err != nil {
		return p, err
	}
	reached, isCutShort := map[*partition]offsets.Position{}, false
	err := c.each(func(from *partition, e *entry, owner *unit) (bool, error) {
		if mostEvents > 0 {
			after := from.stored
			after.NextOffset, after.LeaderEpoch, after.LastVersion = e.offset+1, e.leaderEpoch, e.version
			// The halves of a key change stay together, until they are all that is left.
			isFull := p.events >= mostEvents || (e.half == change.OldKeyHalf && p.events > 0 && p.events+1 == mostEvents)
			isCutShort = isFull && reached[from] != after
			if isCutShort {
				return false, nil
			}
			reached[from] = after
		}
		p.count(from, e, owner)
		return true, p.take(ctx, from, e, owner)
	})
	if isCutShort {
		p.reached = reached
	}
	if err == nil {
		err = p.takeOldHalf(ctx)
	}
	if err == nil {
		p.isLast = true
		err = p.endStatement(ctx)
	}
	return p, err
}

// divide chooses the number of folds, and finds the keys between which values pass.
func (p *plan) divide() error {
	needsParts := p.cut.cost > p.foldBudget() && !p.isUnfolded && p.clients.Config.Spill.Threshold >= 0
	if !needsParts && !slices.ContainsFunc(p.cut.units, func(u *unit) bool { return u.carriesValues }) {
		return nil
	}
	p.topicCosts, p.movingKeys = map[*topic]int64{}, map[string]bool{}
	p.oldKeys, p.planned = map[string]bool{}, map[topicKey]*foldedRow{}
	var oldKey []byte
	var movingBytes int64
	return p.cut.each(func(from *partition, e *entry, owner *unit) (bool, error) {
		if needsParts {
			p.topicCosts[from.topic] += e.size() + foldedRowBytes
			p.parts = max(p.parts, 2, p.partsOf(from.topic))
		}
		switch {
		case owner == nil || !owner.carriesValues:
		case e.half == change.OldKeyHalf:
			oldKey = append(oldKey[:0], e.key...)
		case e.half == change.NewKeyHalf && chunk.Step{Row: e.row}.IsPartial():
			key := string(oldKey)
			p.oldKeys[key], p.movingKeys[key], p.movingKeys[string(e.key)] = true, true, true
			movingBytes += e.size() + 2*foldedRowBytes
		}
		if needsParts && movingBytes > 2*p.foldBudget() {
			return false, errTooLittleMemory
		}
		return true, nil
	})
}

var errTooLittleMemory = errors.New("the transaction needs more memory")

func (p *plan) partsOf(t *topic) uint64 { return uint64(p.topicCosts[t]/(p.foldBudget()*3/4) + 1) }

func (p *plan) count(from *partition, e *entry, owner *unit) {
	if p.events == 0 || (p.events == 1 && from == p.first.from && e.offset == p.first.offset) {
		p.events, p.first = 1, heldEntry{*e, from, owner}
		p.first.key, p.first.row = nil, nil
	} else if e.event != change.NoEvent || e.half != change.NewKeyHalf {
		p.events++
	}
	t := p.tallies[from.topic]
	if t == nil {
		t = &tally{}
		p.tallies[from.topic] = t
	}
	if e.event != change.NoEvent {
		t.events[e.event]++
	}
	t.rows, t.bytes = t.rows+1, t.bytes+int64(len(e.row))
}

func hasActions(binding *decoding.Binding) bool {
	referred, canTell := binding.Table.(writer.Referred)
	return canTell && referred.HasActions()
}

// setsOffActions reports whether an entry changes other rows at the source without any event.
func setsOffActions(t *topic, e *entry, owner *unit) bool {
	return e.action == remove && owner != nil && owner.isBinlog && hasActions(t.bindings[e.binding])
}

// take holds back the first half of a key change, to see whether the second follows.
func (p *plan) take(ctx context.Context, from *partition, e *entry, owner *unit) error {
	t, old := from.topic, p.oldHalf
	isPair := old != nil && old.from.topic == t && old.change == e.change
	switch {
	case old.isRepeatedBy(t, e), p.paired.isRepeatedBy(t, e):
		return nil
	case isPair && e.half == change.NewKeyHalf && setsOffActions(t, &old.entry, old.owner):
		if err := p.endStatement(ctx); err != nil {
			return err
		}
		p.steps = append(p.steps, writer.ChangeKey{Table: t.bindings[e.binding].Table, From: old.key, To: bytes.Clone(e.key)})
		p.oldHalf, p.paired = nil, old
	case isPair && e.half == change.NewKeyHalf:
		p.oldHalf, p.paired = nil, old
		if p.isUnfolded && p.reusesKey(t, e) {
			if err := p.endStatement(ctx); err != nil {
				return err
			}
		}
		if err := p.add(ctx, t, &old.entry, old.owner); err != nil {
			return err
		}
	default:
		if err := p.takeOldHalf(ctx); err != nil {
			return err
		}
	}
	if e.half == change.OldKeyHalf && t.route.Mode != change.AppendMode {
		p.oldHalf = &heldEntry{*e, from, owner}
		p.oldHalf.key, p.oldHalf.row = bytes.Clone(e.key), bytes.Clone(e.row)
		return nil
	}
	return p.add(ctx, t, e, owner)
}

// takeOldHalf is for a first half that no second has followed.
func (p *plan) takeOldHalf(ctx context.Context) error {
	old := p.oldHalf
	if old == nil {
		return nil
	}
	p.oldHalf = nil
	if old.owner != nil && old.owner.hasAllEvents() && !old.owner.isUncounted && p.reached == nil {
		p.lostCreates[old.from.topic] = change.RecordID{Partition: old.partition, Offset: old.offset}
	}
	if setsOffActions(old.from.topic, &old.entry, old.owner) {
		p.cascadingHalf = old
	}
	return p.add(ctx, old.from.topic, &old.entry, old.owner)
}

// add starts a new statement if the entry needs one.
func (p *plan) add(ctx context.Context, t *topic, e *entry, owner *unit) error {
	if e.action == remove && e.offset < t.partitions[e.partition].stored.FloorOffset && hasActions(t.bindings[e.binding]) {
		if err := p.requireNoLaterTables(t, e); err != nil {
			return err
		}
	}
	s, isDelete := p.current, setsOffActions(t, e, owner)
	follows := s.hasRows() && (e.action == empty || isDelete != p.onlyDeletes || (p.isUnfolded && p.needsOwnStatement(t, e)))
	if follows || (e.action != empty && len(s.truncates) > 0) {
		if err := p.endStatement(ctx); err != nil {
			return err
		}
	}
	p.onlyDeletes = isDelete
	if e.action != empty {
		return p.current.add(t, e)
	}
	move := writer.Move{Partition: offsets.Partition{Topic: t.name(), Number: e.partition}, To: offsets.Position{NextOffset: e.offset + 1}}
	step, err := p.Services.Checker.TruncateStep(ctx, t.route, string(e.key), move)
	p.current.truncates = append(p.current.truncates, step)
	if err == nil && (owner == nil || owner.kind != transaction || owner.isUncounted) {
		err = p.requireNoLaterRows(ctx, t, e)
	}
	if err != nil {
		return &writer.TableFault{Err: err, Topic: t.name()}
	}
	return nil
}

// needsOwnStatement reports whether folding an entry would skip a row's state, or put it before one that it has followed.
func (p *plan) needsOwnStatement(t *topic, e *entry) bool {
	f := p.current.folds[t]
	if f == nil || e.action != upsert || e.half == change.NewKeyHalf {
		return false
	}
	earlier := f.rows[string(e.key)]
	return (earlier != nil && earlier.row != nil) || p.reusesKey(t, e) || chunk.Step{Row: e.row}.IsPartial() ||
		p.current.heldBytes > p.foldBudget()
}

// reusesKey reports whether the current statement has deleted an entry's key, and may end before the entry. Folded, the two are an
// update, so the deleted row would keep its unique values meanwhile. A delete by itself could cascade to rows that follow a key change.
func (p *plan) reusesKey(t *topic, e *entry) bool {
	f := p.current.folds[t]
	return f != nil && f.rows[string(e.key)] != nil && !hasActions(t.bindings[e.binding])
}

func (p *plan) endStatement(ctx context.Context) error {
	s := p.current
	if !s.hasRows() && len(s.truncates) == 0 {
		return nil
	}
	p.current = p.newStatement()
	step, err := s.finish(ctx)
	p.steps = append(p.steps, step)
	maps.Copy(p.planned, s.planned)
	if err == nil && int64(len(p.lists))*statementBytes/3+p.plannedBytes > 2*p.foldBudget()+int64(len(p.topics))*2*statementBytes {
		return errTooLittleMemory
	}
	return err
}

// appendTo appends an item to a list, which it makes if that is nil.
func (p *plan) appendTo(list **chunk.List, item []byte) error {
	if *list == nil {
		*list = chunk.NewList(p.Services.Spill)
		p.lists = append(p.lists, *list)
	}
	(*list).Append(item)
	if p.listBytes += int64(len(item)); p.listBytes < p.foldBudget() || p.clients.Config.Spill.Threshold < 0 {
		return nil
	}
	p.listBytes = 0
	for _, list := range p.lists {
		if list.MemoryBytes() > statementBytes {
			if err := list.Spill(); err != nil {
				return errors.Join(spill.ErrFull, err)
			}
		}
	}
	return nil
}

// maxMissing bounds the records that one look at the source is for.
const maxMissing = 1024

func (p *plan) addMissing(t *topic, origin change.RecordID) {
	if id := (offsets.Partition{Topic: t.name(), Number: origin.Partition}); len(p.missing[id]) < maxMissing {
		p.missing[id] = append(p.missing[id], origin.Offset)
	}
}

func (p *plan) close() {
	p.current.close()
	for _, list := range p.lists {
		list.Close()
	}
}
