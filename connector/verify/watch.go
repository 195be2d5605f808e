package verify

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// watch keeps the states of some keys up with the stored positions, while workers move those.
//
// A difference holds if no record of its key lies between the positions that its state was read up to, and the furthest
// that the table can have got by the time that it was asked. So the table is asked first, and the positions after.
type watch struct {
	topic  *topic
	states map[string]*state
	// trail has reached the positions in now.
	trail *trail
	now   positions
	// scout has read on beyond the positions. pending has the last records that it has found of each key.
	scout   *trail
	pending map[*state]map[pendingKind]int64
}

// pendingKind tells apart the records of a key that lie beyond the positions.
type pendingKind struct {
	partition int32
	deletes   bool
}

func (t *topic) watch(from *trail) *watch {
	return &watch{topic: t, trail: from.clone(), now: t.stored, scout: from.clone(), pending: map[*state]map[pendingKind]int64{}}
}

func (w *watch) only(states []*state) {
	w.states = make(map[string]*state, len(states))
	for _, s := range states {
		w.states[string(s.id())] = s
	}
}

// catchUp returns the states that have changed.
func (w *watch) catchUp(ctx context.Context) (touched map[*state]bool, err error) {
	var horizon positions
	if err := retry(ctx, func(ctx context.Context) (err error) {
		horizon, err = w.readPositions(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	touched = map[*state]bool{}
	err = w.topic.read(ctx, w.trail, w.now, func(next *state) error {
		if s := w.states[string(next.id())]; s != nil && s.follow(next) {
			touched[s] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, s := range w.states {
		if w.trail.finish(s) {
			touched[s] = true
		}
	}
	if w.trail.distanceTo(horizon) == 0 {
		return touched, nil
	}
	if w.scout.distanceTo(w.trail.at) > 0 && len(w.pending) == 0 {
		w.scout = w.trail.clone()
	}
	return touched, w.topic.read(ctx, w.scout, horizon, func(next *state) error {
		if s := w.states[string(next.id())]; s != nil {
			if w.pending[s] == nil {
				w.pending[s] = map[pendingKind]int64{}
			}
			w.pending[s][pendingKind{next.Partition, next.deleted() || next.SoftDelete}] = next.Offset
		}
		return nil
	})
}

// readPositions sets w.now and w.past, and returns how far the table's rows can be: as far as they were before a rewind
// or, in a target that stores its positions after its rows, anywhere in the log. So can a record be that has replaced an
// applied one by compaction.
func (w *watch) readPositions(ctx context.Context) (horizon positions, err error) {
	stored, err := w.topic.clients.Target.Positions.Load(ctx)
	if err != nil {
		return nil, err
	}
	now, horizon := w.topic.positionsIn(stored), positions{}
	for number, before := range w.now {
		position, found := now[number]
		if !found || len(now) != len(w.now) || position.NextOffset < before.NextOffset || position.TopicID != before.TopicID {
			return nil, writer.ErrStale
		}
		horizon[number] = offsets.Position{NextOffset: max(position.NextOffset, position.FloorOffset)}
	}
	found, err := w.topic.describeAgain(ctx)
	if err != nil {
		return nil, err
	}
	// After the positions, since a command stores what it does before it changes them.
	if w.topic.past, err = w.topic.readPast(ctx); err != nil {
		return nil, err
	}
	w.now = now
	if !w.topic.clients.Target.Traits.Versioned && len(w.trail.holes) == 0 {
		return horizon, nil
	}
	for number := range found.Logs {
		horizon[int32(number)] = offsets.Position{NextOffset: found.StableOffsets[number]}
	}
	return horizon, nil
}

// isPending reports whether a record beyond the positions may have changed a key's row. Only a delete can have made it
// missing. A row that is put back loses to the others, unless they are in another partition or a rewind replays them.
func (w *watch) isPending(s *state) bool {
	for kind, offset := range w.pending[s] {
		position := w.now[kind.partition]
		outranks := kind.partition == s.Partition && position.NextOffset >= position.FloorOffset
		if offset >= position.NextOffset && (s.found.Rows > 0 || kind.deletes || !outranks) {
			return true
		}
	}
	return w.scout.hasTruncateBeyond(w.trail)
}

// A worker is given these rounds to store the positions of what it has written.
const (
	confirmRounds = 8
	confirmPause  = 400 * time.Millisecond
)

var errUnsettled = change.Blocking("the key keeps changing, or has records beyond the stored position", "try again when a worker has caught up")

// confirm takes states that have just been compared. Those that differ afterwards differ for certain, and only they
// are watched any longer.
func (w *watch) confirm(ctx context.Context, states []*state) error {
	for round := 1; ; round++ {
		states = keep(states, (*state).differs)
		if w.only(states); len(states) == 0 {
			return nil
		}
		touched, err := w.catchUp(ctx)
		if err != nil {
			return err
		}
		unsettled := keep(states, func(s *state) bool { return s.doubt == nil && (touched[s] || w.isPending(s)) })
		if len(unsettled) == 0 || round == confirmRounds {
			for _, s := range unsettled {
				s.doubt = errUnsettled
			}
			err := w.prove(ctx, states)
			w.only(keep(states, (*state).differs))
			return err
		}
		if len(touched) == 0 {
			if err := sleep(ctx, confirmPause); err != nil {
				return err
			}
		}
		if err := w.topic.compare(ctx, unsettled); err != nil {
			return err
		}
	}
}
