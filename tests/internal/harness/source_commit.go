package harness

import (
	"context"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var (
	madeUpDatabase    = regexp.MustCompile(`"db":"\w+"`)
	madeUpPosition    = regexp.MustCompile(`"txId":\d+,"lsn":\d+`)
	madeUpTransaction = regexp.MustCompile(`"id":"\d+:\d+"`)
)

// Commit runs statements at a source, and gives their made-up events that database's name and position.
func Commit(ctx context.Context, source *pgtest.Database, statements string, records []*kgo.Record) error {
	var database string
	var xid, lsn int64
	err := pgx.BeginFunc(ctx, source.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, statements); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT current_database(), pg_current_xact_id()::text::bigint, (pg_current_wal_insert_lsn() - '0/1')::bigint`).
			Scan(&database, &xid, &lsn)
	})
	for _, record := range records {
		if record.Value != nil {
			record.Value = madeUpDatabase.ReplaceAllLiteral(record.Value, fmt.Appendf(nil, `"db":"%s"`, database))
			record.Value = madeUpPosition.ReplaceAllLiteral(record.Value, fmt.Appendf(nil, `"txId":%d,"lsn":%d`, xid, lsn))
			record.Value = madeUpTransaction.ReplaceAllLiteral(record.Value, fmt.Appendf(nil, `"id":"%d:%d"`, xid, lsn))
		}
	}
	return err
}
