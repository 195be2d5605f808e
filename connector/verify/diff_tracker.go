package verify

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// tracker keeps some keys' states up to date while workers move the stored positions.
//
// A difference is real if its key has no record between the positions that its state was read to and the furthest point that
// the table could have reached when it was compared. So the table is always read first, and the positions afterwards.
type tracker struct {
	topic  *topic
	states map[string]*state
	// cursor has reached the positions in now.
	cursor *logCursor
	now    positions
	// ahead has read beyond the positions. pending has the last offsets that it has found there for each key.
	ahead   *logCursor
	pending map[*state]map[pendingKind]int64
}

// pendingKind groups a key's records that lie beyond the positions.
type pendingKind struct {
	partition int32
	deletes   bool
}

func (t *topic) newTracker(from *logCursor) *tracker {
	return &tracker{topic: t, cursor: from.clone(), now: t.stored, ahead: from.clone(), pending: map[*state]map[pendingKind]int64{}}
}

func (t *tracker) track(states []*state) {
	t.states = make(map[string]*state, len(states))
	for _, s := range states {
		t.states[string(s.id())] = s
	}
}

// catchUp folds in the records that workers have applied since the last call, and looks ahead for pending ones. It returns the
// states that have changed.
func (t *tracker) catchUp(ctx context.Context) (touched map[*state]bool, err error) {
	var horizon positions
	err = retryOutage(ctx, func(ctx context.Context) (err error) {
		horizon, err = t.readPositions(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	touched = map[*state]bool{}
	err = t.topic.read(ctx, t.cursor, t.now, func(next *state) error {
		if s := t.states[string(next.id())]; s != nil && s.fold(next) {
			touched[s] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, s := range t.states {
		if t.cursor.applyLaterRecords(s) {
			touched[s] = true
		}
	}
	if t.cursor.distanceTo(horizon) == 0 {
		return touched, nil
	}
	if t.ahead.distanceTo(t.cursor.at) > 0 && len(t.pending) == 0 {
		t.ahead = t.cursor.clone()
	}
	return touched, t.topic.read(ctx, t.ahead, horizon, func(next *state) error {
		if s := t.states[string(next.id())]; s != nil {
			if t.pending[s] == nil {
				t.pending[s] = map[pendingKind]int64{}
			}
			t.pending[s][pendingKind{next.Partition, next.deleted() || next.SoftDelete}] = next.Offset
		}
		return nil
	})
}

// readPositions refreshes t.now and the topic's history, and returns the furthest offsets that the table's rows can reflect.
// Those are the positions, or their values before a rewind. They are the ends of the log if the target stores positions after
// rows, or if compaction may have replaced an applied record with a later one.
func (t *tracker) readPositions(ctx context.Context) (horizon positions, err error) {
	stored, err := t.topic.clients.Target.Positions.Load(ctx)
	if err != nil {
		return nil, err
	}
	now, horizon := t.topic.positionsIn(stored), positions{}
	for number, before := range t.now {
		position, found := now[number]
		if !found || len(now) != len(t.now) || position.NextOffset < before.NextOffset || position.TopicID != before.TopicID {
			return nil, writer.ErrStale
		}
		horizon[number] = offsets.Position{NextOffset: max(position.NextOffset, position.FloorOffset)}
	}
	found, err := t.topic.describeInKafka(ctx)
	if err != nil {
		return nil, err
	}
	// Read the history after the positions, since a command records itself before it moves them.
	t.topic.history, err = t.topic.readHistory(ctx)
	if err != nil {
		return nil, err
	}
	t.now = now
	if !t.topic.clients.Target.Traits.Versioned && len(t.cursor.gaps) == 0 {
		return horizon, nil
	}
	for number := range found.Logs {
		horizon[int32(number)] = offsets.Position{NextOffset: found.StableOffsets[number]}
	}
	return horizon, nil
}

// isPending reports whether a record beyond the positions may have changed a key's row. For a missing row, a pending upsert
// does not count if it will overwrite the repair. That is so in the same partition, unless a rewind is being replayed.
func (t *tracker) isPending(s *state) bool {
	for kind, offset := range t.pending[s] {
		position := t.now[kind.partition]
		outranks := kind.partition == s.Partition && position.NextOffset >= position.FloorOffset
		if offset >= position.NextOffset && (s.found.Rows > 0 || kind.deletes || !outranks) {
			return true
		}
	}
	return t.ahead.hasTruncateBeyond(t.cursor)
}

// A worker gets these rounds to store the positions of the rows that it has written.
const (
	confirmRounds = 8
	confirmPause  = 400 * time.Millisecond
)

var errStillChanging = change.Blocking("the key keeps changing, or has records beyond the stored position",
	"try again when a worker has caught up")

// confirm takes states that have just been compared, and rules out the differences that running workers explain. The states
// that still differ afterwards are certainly wrong, and only they stay tracked.
func (t *tracker) confirm(ctx context.Context, states []*state) error {
	for round := 1; ; round++ {
		states = filter(states, (*state).differs)
		t.track(states)
		if len(states) == 0 {
			return nil
		}
		touched, err := t.catchUp(ctx)
		if err != nil {
			return err
		}
		changing := filter(states, func(s *state) bool { return s.skipReason == nil && (touched[s] || t.isPending(s)) })
		if len(changing) == 0 || round == confirmRounds {
			for _, s := range changing {
				s.skipReason = errStillChanging
			}
			err := t.skipUnproven(ctx, states)
			t.track(filter(states, (*state).differs))
			return err
		}
		if len(touched) == 0 {
			if err := retry.Sleep(ctx, confirmPause); err != nil {
				return err
			}
		}
		if err := t.topic.compare(ctx, changing); err != nil {
			return err
		}
	}
}
