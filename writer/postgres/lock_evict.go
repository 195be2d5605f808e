package postgres

import (
	"context"
	"fmt"

	"github.com/tailrace-cdc/tailrace/writer"
)

// evictIfLocked ends the session of a silent worker that holds the lock on one of these positions or, without moves, on any
// of the topic's. One that froze, or was cut off, in the middle of a message keeps its locks past every timeout of the
// server's.
func (t *target) evictIfLocked(ctx context.Context, failure error, topic string, moves []writer.Move) {
	if codeOf(failure) != lockNotAvailable {
		return
	}
	numbers := make([]int32, len(moves))
	for i, move := range moves {
		numbers[i] = move.Partition.Number
	}
	var ended int
	// If this fails, the write is retried all the same, and so is this.
	_ = t.pool.QueryRow(ctx, fmt.Sprintf(`SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE application_name = current_setting('application_name') AND usename = session_user AND datname = current_database()
			AND wait_event = 'ClientRead' AND xact_start < now() - interval '%s'
			AND backend_xid::text IN (SELECT xmax::text FROM %s WHERE consumer_group = $1
				AND topic = $2 AND (partition = ANY ($3::integer[]) OR $3 = '{}'))`,
		lockTimeout, t.state.positions), t.state.group, topic, numbers).Scan(&ended)
	if ended > 0 {
		t.options.Log.Warn("ended the session of a former owner, which held a position's lock", "topic", topic)
	}
}
