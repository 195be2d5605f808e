package postgres

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// apply deletes first, which frees unique values. But in a table that refers to itself the rows are written first, so that
// they no longer refer to a row when it is deleted: the delete would fail, or cascade to them.
func (t *table) apply(ctx context.Context, p *pipeline, net *chunk.Net, writeRows rowsFunc) (err error) {
	var gone rowSource = &net.Deleted
	if gone.Len() > 0 && t.layout.hasFiring(func(g trigger) bool { return g.Referred || g.SelfReferring }) {
		gone, err = t.resetRecreated(ctx, p, net)
		if err != nil {
			return err
		}
	}
	deleteGone := func() error { return p.queueArrays(ctx, t.deleteSQL(), t.wires(t.shape.Key), gone, nil) }
	if !t.layout.hasFiring(func(g trigger) bool { return g.SelfReferring }) {
		if err := deleteGone(); err != nil {
			return err
		}
		return writeRows(ctx, p, net)
	}
	if err := writeRows(ctx, p, net); err != nil || gone.Len() == 0 {
		return err
	}
	if err := deleteGone(); err != nil {
		return err
	}
	return t.checkRowsNotDeleted(ctx, p, net)
}

// checkRowsNotDeleted asks for smaller writes if the deletes have removed a row that was just written. That happens where
// the server takes two different keys for equal, as under citext.
func (t *table) checkRowsNotDeleted(ctx context.Context, p *pipeline, net *chunk.Net) error {
	rows := &partialRows{partial: &net.Partial, whole: &net.Whole}
	found := make(foundRows, rows.Len())
	if err := p.queueArrays(ctx, t.findSQL(), t.partialWires(), rows, found.record); err != nil {
		return err
	}
	if err := p.flush(ctx); err != nil || !slices.Contains(found, false) {
		return err
	}
	return faults.TooLarge("")
}

// resetRecreated resets the rows of deleted keys that have come back, in place of deleting them: other rows may refer to
// the new ones already. It returns the keys that stay deleted.
func (t *table) resetRecreated(ctx context.Context, p *pipeline, net *chunk.Net) (gone rowSource, err error) {
	if orphans := pick(&net.Partial, func(i int) bool { return net.Partial.Record(i).FollowsDelete }); orphans.Len() > 0 {
		return nil, faults.MissingRows(net.Partial.Origins(orphans.indexes))
	}
	whole := make(map[string]bool, net.Whole.Len())
	for i := range net.Whole.Len() {
		whole[string(net.Whole.Record(i).Key)] = true
	}
	recreated := func(i int) bool { return whole[string(net.Deleted.Record(i).Key)] }
	if lacked := t.lackedColumns(); len(lacked) > 0 {
		err = p.queueArrays(ctx, t.resetSQL(lacked), t.wires(t.shape.Key), pick(&net.Deleted, recreated), nil)
	}
	return pick(&net.Deleted, func(i int) bool { return !recreated(i) }), err
}
