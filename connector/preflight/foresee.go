package preflight

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// foresee finds what binding each of a sample's shapes would, and what the table holds although it is hidden.
func (s *Inspection) foresee(ctx context.Context, t *Topic, f feeders, shapes []seenShape) error {
	p, route := s.checker, t.Route
	h, err := p.readHistory(ctx, route, f.own)
	if _, toldElsewhere := faultIn(err); err != nil && !toldElsewhere {
		return err
	}
	for i, seen := range shapes {
		route.Former = f.own.Columns
		r, err := p.preview(ctx, t, route, seen, f, h, i > 0)
		if err != nil {
			return err
		}
		if s.searchesTables && i == len(shapes)-1 {
			if err := r.findLeftovers(ctx); err != nil {
				return err
			}
		}
		if err := s.probeShape(ctx, t, r.route, seen.shape); err != nil {
			return err
		}
		unmatched, err := p.judgeHiding(ctx, t.Name, seen.shape)
		if err != nil {
			return err
		}
		t.Findings = t.Findings.With(slices.Concat(unmatched, seen.shape.Risks, r.beside(t.Findings))...)
		for _, mark := range r.marks {
			t.Findings = t.Findings.With(change.Finding{
				Severity: change.Warning, Column: mark.Column, Cause: "the table will be marked suspect: " + mark.Cause, Remedy: mark.Remedy,
			})
		}
		f.follow(r)
		h = history{r.next(), h.stored}
	}
	return nil
}

// preview reviews a sampled shape, as far as the user's rights allow. The table's probe tells of those that are missing.
func (p *Checker) preview(
	ctx context.Context, t *Topic, route writer.Route, seen seenShape, f feeders, h history, olderPending bool,
) (*review, error) {
	r := p.newReview(route, seen.shape, SeenAt{Partition: anyPartition, Millis: offsets.MillisOf(seen.version), Event: change.NoEvent}, h)
	r.table, r.otherFeeders, r.foreseeing, r.olderPending = tableColumnsOf(t.Columns), f.others, true, olderPending
	_, err := r.judgeHidden(ctx)
	if err == nil {
		err = r.run(ctx)
	}
	if _, toldElsewhere := faultIn(err); toldElsewhere {
		return r, nil
	}
	return r, err
}
