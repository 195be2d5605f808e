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
	rows, _ := t.pool.Query(ctx, `SELECT consumer_group, topic, named, columns, version FROM `+t.state.feeders+`
		WHERE target_table = $1 ORDER BY 1, 2`, qualified(name))
	feeders, err := pgx.CollectRows(rows, pgx.RowToStructByPos[writer.TableSource])
	return feeders, t.explainState(ctx, err)
}

func (s sourceStore) Record(ctx context.Context, name writer.Name, feeder writer.TableSource) error {
	t := s.target
	if err := t.createState(ctx); err != nil {
		return classify(err)
	}
	return classify(t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO `+t.state.feeders+` AS f (target_table, consumer_group, topic, named, columns, version)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (target_table, consumer_group, topic)
			DO UPDATE SET named = excluded.named, columns = excluded.columns, version = excluded.version WHERE f.version <= excluded.version`,
			qualified(name), t.state.group, feeder.Topic, feeder.Named, feeder.Columns, strconv.FormatUint(feeder.Version, 10))
		return err
	}))
}

func (s state) forgetFeederStatement(name writer.Name, feeder writer.TableSource) string {
	return fmt.Sprintf("DELETE FROM %s WHERE target_table = %s AND consumer_group = %s AND topic = %s;",
		s.feeders, stringLiteral(qualified(name)), stringLiteral(feeder.Group), stringLiteral(feeder.Topic))
}
