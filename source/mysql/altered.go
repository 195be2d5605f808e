package mysql

import (
	"context"
	"database/sql"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// isOlderSQL relies on a change of type making the table anew. The catalog has that time for the whole table only, in seconds.
const isOlderSQL = "SELECT coalesce(unix_timestamp(create_time) < ?, false) FROM information_schema.tables" + ofTable

func (d *database) AlteredSince(ctx context.Context, table *source.Table, event change.SourceEvent) ([]string, error) {
	var isOlder bool
	err := d.transact(ctx, func(tx *sql.Tx) error {
		parameters := []any{event.Time.Unix(), table.Name.Schema, table.Name.Table}
		return forEachRow(ctx, tx, isOlderSQL, parameters, []any{&isOlder}, func() error { return nil })
	})
	if isOlder {
		return nil, err
	}
	return table.ColumnsExcept(nil), err
}
