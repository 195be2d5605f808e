package probe

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Bind prepares for writing the shape of the record with this version, unless the probe finds a block. It returns the
// warnings, and the notes of what it has changed.
func (p *Prober) Bind(ctx context.Context, route writer.Route, shape *change.Table, version uint64) (writer.Table, change.Findings, error) {
	f, err := p.readFeeders(ctx, route)
	if err != nil {
		return nil, nil, err
	}
	unmatched, err := p.judgeHiding(ctx, route.Topic, shape)
	if err != nil {
		return nil, nil, err
	}
	if err := slices.Concat(p.judgeFeeders(route, f), unmatched).Err(); err != nil {
		return nil, nil, err
	}
	route.Former = f.own.Columns
	table, err := p.Target.Bind(ctx, route, shape)
	if err != nil {
		return nil, nil, err
	}
	told := slices.Concat(table.Warnings(), shape.Risks, f.follow(shape, version, table.Warnings()))
	if !f.stored {
		err = p.Target.NoteFeeder(ctx, route.Table, f.own)
	}
	return table, told, err
}
