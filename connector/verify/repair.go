package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// repair writes states whose differences have just been confirmed, and compares them again.
func (w *watch) repair(ctx context.Context, states []*state) error {
	left, err := w.writeCaughtUp(ctx, states)
	if err == nil && len(left) > 0 {
		err = w.topic.operator.WhilePaused(ctx, w.topic.name, byRepair, func() (err error) {
			left, err = w.writeCaughtUp(ctx, left)
			return err
		})
	}
	if err != nil {
		return err
	}
	for _, s := range left {
		s.failure = errUnsettled
	}
	if err := w.topic.compare(ctx, states); err != nil {
		return err
	}
	return w.confirm(ctx, states)
}

// writeCaughtUp returns the states that have lost every race with a worker.
func (w *watch) writeCaughtUp(ctx context.Context, states []*state) ([]*state, error) {
	for attempt := 0; attempt < 2 && len(states) > 0; attempt++ {
		if _, err := w.catchUp(ctx); err != nil {
			return nil, err
		}
		if err := w.topic.widen(ctx, states); err != nil {
			return nil, err
		}
		if err := w.prove(ctx, states); err != nil {
			return nil, err
		}
		type destination struct {
			binding   *binding
			partition int32
		}
		var writable []*state
		for _, s := range keep(states, func(s *state) bool { return s.doubt == nil }) {
			s.failure = w.obstacle(s)
			if s.failure == nil {
				writable = append(writable, s)
			}
		}
		slices.SortFunc(writable, func(a, b *state) int { return cmp.Compare(a.version, b.version) })
		states = nil
		// Deletes come first, since they free unique values.
		for _, deletes := range []bool{true, false} {
			some := keep(writable, func(s *state) bool { return s.deleted() == deletes })
			for _, group := range groups(some, func(s *state) destination { return destination{s.binding, s.Partition} }) {
				for part := range slices.Chunk(group, rowsPerWrite) {
					if err := w.write(ctx, part); change.ReasonOf(err) == change.Stale {
						states = append(states, part...)
					} else if err != nil {
						return nil, err
					}
				}
			}
		}
	}
	return states, nil
}

// obstacle says why a state must not be written, or returns nil.
func (w *watch) obstacle(s *state) error {
	if w.isPending(s) || (!s.differs() && w.unproven(s) != nil) {
		return errUnsettled
	}
	if s.startsAnew && w.topic.route.IgnoreDeletes && s.found.Rows > 0 && s.IsPartial() {
		return errFormerRow
	}
	if s.kind() == Missing && s.binding.isPartial && !w.hasAllParts(s) {
		return errLostParts
	}
	return nil
}

var errFormerRow = change.Blocking("the record leaves a value out as unchanged, and the stored one may be a deleted row's", snapshotAgain)

// write finds by bisection the states that the target refuses, and leaves the reason with them.
func (w *watch) write(ctx context.Context, states []*state) error {
	err := retry(ctx, func(ctx context.Context) error { return w.writeTogether(ctx, states) })
	fault := change.Lasting(err)
	switch {
	case err == nil || isOutage(err) || change.ReasonOf(err) == change.Stale:
		return err
	case len(states) > 1 && (fault == nil || fault.Class == change.BadRecord || fault.Reason == change.ConstraintConflict):
		if err := w.write(ctx, states[:len(states)/2]); err != nil {
			return err
		}
		return w.write(ctx, states[len(states)/2:])
	case change.ReasonOf(err) == change.MissingRows:
		if err = states[0].nullUnchanged(); err == nil {
			return w.write(ctx, states)
		}
	case fault != nil && fault.Class == change.BadRecord && states[0].nullRefused(fault.Column):
		return w.write(ctx, states)
	}
	for _, s := range states {
		s.failure = err
	}
	return nil
}

// writeTogether writes as if from the last record that was applied.
func (w *watch) writeTogether(ctx context.Context, states []*state) error {
	b, position := states[0].binding, w.now[states[0].Partition]
	version := max(position.LastVersion, position.FloorVersion) // no record of these keys is left for a rewind to replay
	var entries []versioned
	for _, s := range states {
		if s.deleted() || (b.shape.Mode == change.AppendMode && !w.topic.clients.Target.Traits.Versioned && s.found.Rows > 0) { // where an append replaces nothing
			entries = append(entries, versioned{chunk.TombstoneOf(s.Key), version})
		}
		if !s.deleted() {
			entries = append(entries, versioned{chunk.EntryOf(s.Step), version})
		}
	}
	return w.writeFenced(ctx, b, states[0].Partition, entries)
}

func (b *binding) takesNull(column int) bool {
	return b.shape.Columns[column].Invalid == change.SetNull && !b.table.Encoders()[column].NotNull
}

// nullUnchanged applies set_null to the cells that neither the log nor the table has, or says why it cannot.
func (s *state) nullUnchanged() error {
	fields := s.fields()
	if !s.IsPartial() {
		return errUnsettled
	}
	for i, field := range fields {
		if field.IsUnchanged() && !s.binding.takesNull(i) {
			return orphanFault(&s.binding.shape.Columns[i])
		} else if field.IsUnchanged() {
			fields[i] = chunk.NullField
		}
	}
	s.Row = slices.Concat(fields...)
	return nil
}

// nullRefused applies set_null to a value that only the target could judge, and reports whether that has changed the row.
func (s *state) nullRefused(column string) bool {
	at := indexOf(s.binding.shape.Columns, column)
	if at < 0 || s.deleted() || !s.binding.takesNull(at) || s.fields()[at].IsNull() {
		return false
	}
	s.set(at, chunk.NullField)
	return true
}

var errNoEffect = change.Blocking("the row was written and still differs",
	"look for a trigger or a TTL that changes it or, on ClickHouse, for a row of the key with a higher version than any record's")

// unmended says why a key's row is not known to be right after a repair, or returns nil.
func (s *state) unmended() error {
	if s.doubt == nil && !s.differs() {
		return nil
	}
	return cmp.Or(s.failure, s.doubt, error(errNoEffect))
}
