package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

func (t *target) Write(ctx context.Context, batch writer.Batch) error {
	if len(batch.Steps) == 0 {
		return classify(t.transact(ctx, func(p *pipeline) error {
			t.movePositions(p, batch.Moves, nil)
			return nil
		}))
	}
	if len(batch.Steps) > 1 {
		return errors.New("a batch has several steps")
	}
	switch step := batch.Steps[0].(type) {
	case writer.Truncate:
		return t.Truncate(ctx, step.Route, step.Only, batch.Moves[0])
	case writer.AddDeadLetter:
		return t.Bury(ctx, step.DeadLetter, step.Record, batch.Moves[0], step.HourlyLimit)
	}
	rows := batch.Steps[0].(writer.Rows)
	if own, ok := rows.Table.(*ownSQL); ok {
		return own.Write(ctx, rows.Chunks, batch.Moves)
	}
	return rows.Table.(*table).Write(ctx, rows.Chunks, batch.Moves)
}

func (t *target) Checkpoint(context.Context, []writer.Move) ([]offsets.Partition, error) {
	return nil, nil
}

// movePositions compares and sets. That fences a stale owner, and settles a COMMIT whose reply was lost: the repeated
// write finds that the position has moved. The order is fixed, so that two owners cannot deadlock.
func (t *target) movePositions(p *pipeline, moves []writer.Move, table []byte) {
	byPartition := func(a, b writer.Move) int { return a.Partition.Compare(b.Partition) }
	for _, m := range slices.SortedFunc(slices.Values(moves), byPartition) {
		p.queue(t.state.moveSQL(), t.state.moveArguments(m.Partition, m.From, m.To, table), func(result *pgconn.Result) error {
			if result.CommandTag.RowsAffected() != 1 {
				return writer.ErrStale
			}
			return nil
		})
	}
}
