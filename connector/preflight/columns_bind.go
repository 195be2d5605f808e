package preflight

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Bound is a shape that is ready to be written.
type Bound struct {
	writer.Table
	// Findings are the warnings, and the notes of what has been changed.
	Findings change.Findings
	// Outdates says that the topic's other shapes must be bound again if they come back, since that would be evidence.
	Outdates bool

	// newer is the history that the shape is older than, if it is.
	newer        *notes.Columns
	snapshotOnly bool
}

// Covers reports whether the binding holds for a record. It does not if the record shows that an older shape is back, or
// that not only a snapshot has the shape's columns.
func (b *Bound) Covers(seen SeenAt) bool {
	if seen.Event == change.Tombstoned {
		return true
	}
	return (b.newer == nil || seen.mayPrecede(*b.newer)) && (!b.snapshotOnly || seen.Event == change.Snapshotted)
}

// Bind is [Prober.BindAt] for a record that is applied out of its order.
func (p *Checker) Bind(
	ctx context.Context, route writer.Route, shape *change.Shape, version uint64,
) (writer.Table, change.Findings, error) {
	bound, err := p.BindAt(ctx, route, shape, SeenAt{Partition: anyPartition, Millis: offsets.MillisOf(version)})
	if err != nil {
		return nil, nil, err
	}
	return bound.Table, bound.Findings, nil
}

// BindAt prepares for writing a record's shape, unless the probe finds a block.
func (p *Checker) BindAt(ctx context.Context, route writer.Route, shape *change.Shape, seen SeenAt) (*Bound, error) {
	r, w, err := p.openReview(ctx, route, shape, seen)
	if err != nil {
		return nil, err
	}
	unmatched, err := p.checkHidingRules(ctx, route.Topic, shape)
	if err != nil {
		return nil, err
	}
	if err := slices.Concat(p.checkWriters(route, w), unmatched).Err(); err != nil {
		return nil, err
	}
	if err := r.enforceHidden(ctx); err != nil {
		return nil, err
	}
	if err := r.prepareColumns(ctx); err != nil {
		return nil, err
	}
	table, err := p.Clients.Target.Writer.Bind(ctx, r.route, shape)
	if err != nil {
		return nil, err
	}
	if err := p.noteBoundTable(ctx, route); err != nil {
		return nil, err
	}
	if err := r.storeResults(ctx, w); err != nil {
		return nil, err
	}
	// Only now can a worker that has begun to hide a column see that it must fence this one.
	if _, err := r.checkHidden(ctx); err != nil {
		return nil, err
	}
	return r.bound(table), r.findings.Err()
}

// enforceHidden stores what the config hides or shows again, and blocks what it would expose.
func (r *review) enforceHidden(ctx context.Context) error {
	if !r.history.stored && r.history.Newest != nil && r.clients.Config.TableFor(r.route.Topic).Hides() {
		// An earlier release has written the table, and only the log still knows what that one hid.
		if err := r.checker.HideColumns(ctx, []string{r.route.Topic}); err != nil {
			return err
		}
	}
	if err := r.checker.hide(ctx, r.route, r.shape.SourceNames); err != nil {
		return err
	}
	shown, err := r.checkHidden(ctx)
	if err := cmp.Or(err, r.findings.Err()); err != nil {
		return err
	}
	return r.checker.storeHidden(ctx, r.route, shown)
}

// prepareColumns reviews the shape, and gives older rows the values that are known.
func (r *review) prepareColumns(ctx context.Context) error {
	if err := r.run(ctx); err != nil {
		return err
	}
	if len(r.unfilled) > 0 && r.history.Newest == nil {
		// Without an earlier shape, a column that is then added by hand would seem to have been there all along.
		earlier := r.columns
		earlier.Newest = without(earlier.Newest, r.unfilled)
		if err := r.checker.storeHistory(ctx, r.route, earlier); err != nil {
			return err
		}
	}
	if r.route.Withheld == nil {
		return nil
	}
	findings, err := r.checkWithTarget(ctx)
	if err := cmp.Or(err, findings.Err()); err != nil {
		return err
	}
	for _, fill := range r.fills {
		if err := r.checker.Fill(ctx, r.route.Table, fill); err != nil {
			return err
		}
	}
	r.route.Withheld = nil
	return nil
}

// storeResults stores the history last, since the evidence for the rest is in how the shape differs from it.
func (r *review) storeResults(ctx context.Context, w tableWriters) error {
	since := time.Now()
	if r.seen.Millis > 0 {
		since = time.UnixMilli(r.seen.Millis)
	}
	if err := r.noteSwap(ctx, since); err != nil {
		return err
	}
	if err := r.checker.Suspect(ctx, r.route.Topic, since, r.marks...); err != nil {
		return err
	}
	for column, backfill := range r.backfills {
		if err := r.checker.StoreBackfill(ctx, r.route, column, backfill); err != nil {
			return err
		}
	}
	if lost := r.lost(); len(lost) > 0 { // a later column of the name has values of its own
		if err := r.forgetBackfills(ctx, namesOf(lost)); err != nil {
			return err
		}
	}
	w.update(r)
	if !w.stored {
		if err := r.clients.Target.Sources.Record(ctx, r.route.Table, w.own); err != nil {
			return err
		}
	}
	next := r.next()
	if r.older || r.shape.KeyOnly || (r.history.stored && reflect.DeepEqual(next, r.history.Columns)) {
		return nil
	}
	return r.checker.storeHistory(ctx, r.route, next)
}

func (r *review) bound(table writer.Table) *Bound {
	b := &Bound{Table: table, Findings: slices.Concat(table.Warnings(), r.shape.Risks, r.findings)}
	if !r.followsSource() {
		return b
	}
	// A gained column counts too: after a swap, the events can have the very shape that they had before its successor.
	changed := r.lost()
	if !r.older && r.history.Newest != nil {
		changed = append(changed, without(r.columns.Newest, r.history.Newest)...)
	}
	b.Outdates, b.snapshotOnly = len(without(changed, r.history.Gone)) > 0, r.seen.Event == change.Snapshotted && !r.older
	if b.snapshotOnly && slices.ContainsFunc(without(r.columns.Newest, r.history.Newest), r.hasReturned) {
		b.Outdates = true // so that it shows if streamed events go on lacking the column
	}
	if r.older {
		b.newer = &notes.Columns{Partition: r.history.Partition, Offset: r.history.Offset, Millis: r.history.Millis}
	}
	return b
}
