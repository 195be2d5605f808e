package harness

import (
	"context"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var madeUpDatabase, madeUpPosition = regexp.MustCompile(`"db":"\w+"`), regexp.MustCompile(`"txId":\d+,"lsn":\d+`)

// Commit runs statements at a source, and gives their made-up events that database's name and position.
func Commit(ctx context.Context, source *pgtest.Database, statements string, records []*kgo.Record) error {
	var database, position []byte
	err := pgx.BeginFunc(ctx, source.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, statements); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT format('"db":"%s"', current_database()),
			format('"txId":%s,"lsn":%s', pg_current_xact_id(), pg_current_wal_insert_lsn() - '0/1')`).Scan(&database, &position)
	})
	for _, record := range records {
		if record.Value != nil {
			record.Value = madeUpPosition.ReplaceAllLiteral(madeUpDatabase.ReplaceAllLiteral(record.Value, database), position)
		}
	}
	return err
}
