package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func (t *table) ListKeys(ctx context.Context, visit func(key []byte, version uint64) error) error {
	sql := "SELECT " + list(t.shape.Key, ", ", t.outgoing) + " FROM " + t.ownRows() + " t"
	if t.shape.Mode == change.SoftDeleteMode {
		sql += " WHERE " + notDeletedSQL("t."+t.columnName(len(t.columns)-1))
	}
	var failure error
	err := t.target.transact(ctx, func(p *pipeline) error {
		p.queue(exactTextSQL, nil, nil)
		p.queue("SET LOCAL enable_seqscan = on", nil, nil)
		if err := p.flush(ctx); err != nil {
			return err
		}
		rows := p.conn.ExecParams(ctx, sql, nil, nil, nil, []int16{pgtype.BinaryFormatCode})
		for failure == nil && rows.NextRow() {
			failure = visit(encodeRow(rows.Values()), 0)
		}
		if _, err := rows.Close(); err != nil {
			return err
		}
		t.requireUnaltered(p)
		return nil
	})
	if failure != nil {
		return failure
	}
	return t.target.classify(err)
}
