package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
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

func (t *table) Versions(_ context.Context, keys [][]byte) ([]uint64, error) {
	return make([]uint64, len(keys)), nil
}

func (t *table) KeyTexts(ctx context.Context, keys [][]byte) ([][]string, error) {
	texts, number := make([][]string, len(keys)), len(t.columns)
	sql := fmt.Sprintf("SELECT s.c%d, %s FROM %s", number, list(t.shape.Key, ", ", func(i int) string { return t.incoming(i) + "::text" }),
		unnested(append(slices.Clone(t.shape.Key), number)))
	note := func(result *pgconn.Result) error {
		for _, row := range result.Rows {
			at := binary.BigEndian.Uint32(row[0])
			for _, cell := range row[1:] {
				texts[at] = append(texts[at], string(cell))
			}
		}
		return nil
	}
	return texts, t.target.classify(t.target.transact(ctx, func(p *pipeline) error {
		return p.queueArrays(ctx, sql, append(t.wires(t.shape.Key), int4Wire), numberedKeys(keys), note)
	}))
}
