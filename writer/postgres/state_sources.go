package postgres

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/writer"
)

func (s sourceStore) List(ctx context.Context, name writer.Name) ([]writer.TableSource, error) {
	t := s.target
	rows, _ := t.pool.Query(ctx, `SELECT consumer_group, topic, named, columns, version FROM `+t.state.sources+`
		WHERE target_table = $1 ORDER BY 1, 2`, qualified(name))
	sources, err := pgx.CollectRows(rows, pgx.RowToStructByPos[writer.TableSource])
	return sources, t.explainState(ctx, err)
}

func (s sourceStore) Record(ctx context.Context, name writer.Name, source writer.TableSource) error {
	t := s.target
	if err := t.createState(ctx); err != nil {
		return t.classify(err)
	}
	return t.classify(t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO `+t.state.sources+` AS f (target_table, consumer_group, topic, named, columns, version)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (target_table, consumer_group, topic)
			DO UPDATE SET named = excluded.named, columns = excluded.columns, version = excluded.version WHERE f.version <= excluded.version`,
			qualified(name), t.state.group, source.Topic, source.Named, source.Columns, strconv.FormatUint(source.Version, 10))
		return err
	}))
}

func (s state) forgetSourceStatement(name writer.Name, source writer.TableSource) string {
	return fmt.Sprintf("DELETE FROM %s WHERE target_table = %s AND consumer_group = %s AND topic = %s;",
		s.sources, stringLiteral(qualified(name)), stringLiteral(source.Group), stringLiteral(source.Topic))
}
