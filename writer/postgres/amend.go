package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/stateformat"
)

func (s positionStore) Update(ctx context.Context, topic string, update func(map[int32]writer.Stored) (map[int32]writer.Stored, error)) error {
	t := s.target
	if err := t.createState(ctx); err != nil {
		return classify(err)
	}
	var refusal error
	err := t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		// In the order in which writes take these locks.
		rows, _ := tx.Query(ctx, t.state.positionsSQL()+" AND topic = $2 ORDER BY partition FOR UPDATE", t.state.group, topic)
		all, err := scanPositions(rows)
		if err != nil {
			return err
		}
		var updated map[int32]writer.Stored
		if updated, refusal = update(writer.OfTopic(all, topic)); refusal != nil {
			return nil
		}
		for _, number := range slices.Sorted(maps.Keys(updated)) {
			if err := t.state.store(ctx, tx, offsets.Partition{Topic: topic, Number: number}, updated[number]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.evictIfLocked(ctx, err, topic, nil)
		return classify(err)
	}
	return refusal
}

func (s state) store(ctx context.Context, tx pgx.Tx, id offsets.Partition, stored writer.Stored) error {
	if stored.Gone {
		_, err := tx.Exec(ctx, `DELETE FROM `+s.positions+` WHERE (consumer_group, topic, partition) = ($1, $2, $3)`, s.group, id.Topic, id.Number)
		return err
	}
	const columns = "next_offset, leader_epoch, last_version, floor_offset, floor_version, topic_id, partition_count, target_table, paused"
	const values = "$5, $6, $7, $8, $9, $10, $11, nullif($12, ''), nullif($13, '')"
	p := stored.Position
	_, err := tx.Exec(ctx, `INSERT INTO `+s.positions+` AS p (consumer_group, topic, partition, format, generation, `+columns+`)
		VALUES ($1, $2, $3, $4, 1, `+values+`) ON CONFLICT (consumer_group, topic, partition)
		DO UPDATE SET generation = p.generation + 1, problem = NULL, updated_at = now(), (`+columns+`) = (`+values+`)`,
		s.group, id.Topic, id.Number, stateformat.Current, p.NextOffset, p.LeaderEpoch, strconv.FormatUint(p.LastVersion, 10),
		p.FloorOffset, strconv.FormatUint(p.FloorVersion, 10), fmt.Sprintf("%x", p.TopicID), p.PartitionCount, stored.Table, stored.Paused)
	return err
}
