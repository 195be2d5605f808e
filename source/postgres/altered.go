package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// olderSQL goes by the transaction that last wrote a column's row of the catalog. An id so old that it has wrapped around may
// look recent, which errs on the safe side.
const olderSQL = `SELECT attname::text FROM pg_attribute a
	WHERE attrelid = (SELECT c.oid` + byNameSQL + `) AND attnum > 0 AND NOT attisdropped
		AND age(a.xmin) >= 0 AND age(a.xmin) > age($3::text::xid)`

func (d *database) AlteredSince(ctx context.Context, table *source.Table, event change.SourceEvent) ([]string, error) {
	if event.TransactionID == 0 {
		return table.ColumnsExcept(nil), nil
	}
	var older []string
	err := d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) (err error) {
		id := strconv.FormatUint(uint64(uint32(event.TransactionID)), 10)
		rows, _ := tx.Query(ctx, olderSQL, table.Name.Schema, table.Name.Table, id)
		older, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return table.ColumnsExcept(older), err
}
