package preflight

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// previewShapes reviews a sample's shapes in order, as a worker would when it binds them. For `check`, it also searches the
// table for clear values in hidden columns.
func (s *Inspection) previewShapes(ctx context.Context, t *Topic, w tableWriters, shapes []seenShape) error {
	p, route := s.checker, t.Route
	h, err := p.readHistory(ctx, route, w.own)
	if err != nil && !reportedElsewhere(err) {
		return err
	}
	for i, seen := range shapes {
		route.Former = w.own.Columns
		r, err := p.preview(ctx, t, route, seen, w, h, i > 0)
		if err != nil {
			return err
		}
		if s.searchesTables && i == len(shapes)-1 {
			if err := r.findClearValues(ctx); err != nil {
				return err
			}
		}
		if err := s.checkShape(ctx, t, r.route, seen.shape); err != nil {
			return err
		}
		unmatched, err := p.checkHidingRules(ctx, t.Name, seen.shape)
		if err != nil {
			return err
		}
		t.Findings = t.Findings.With(slices.Concat(unmatched, seen.shape.Risks, r.ownFindings(t.Findings))...)
		for _, mark := range r.marks {
			t.Findings = t.Findings.With(change.Finding{
				Severity: change.Warning, Column: mark.Column, Cause: "the table will be marked suspect: " + mark.Cause,
				Remedy: upstream.RemedyOf(r.clients.Config, t.Name, mark),
			})
		}
		w.update(r)
		h = history{r.next(), h.stored}
	}
	return nil
}

// preview reviews one sampled shape, as far as the user's privileges allow. checkShape reports those that are missing.
func (p *Checker) preview(
	ctx context.Context, t *Topic, route writer.Route, seen seenShape, w tableWriters, h history, olderPending bool,
) (*review, error) {
	r := p.newReview(route, seen.shape, SeenAt{Partition: anyPartition, Millis: offsets.MillisOf(seen.version), Event: change.NoEvent}, h)
	r.table, r.otherWriters, r.isPreview, r.olderPending = tableColumnsOf(t.Columns), w.others, true, olderPending
	_, err := r.checkHidden(ctx)
	if err == nil {
		err = r.run(ctx)
	}
	if reportedElsewhere(err) {
		return r, nil
	}
	return r, err
}
