package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const heartbeatEvery = 5 * time.Second

// startHeartbeat calls alive whenever another connection sees that a transaction's statement is running, until stop is
// called. That distinguishes an ALTER which rewrites a large table from a connection that has stalled.
func (t *target) startHeartbeat(ctx context.Context, tx pgx.Tx, alive func()) (stop func(), err error) {
	if alive == nil {
		return func() {}, nil
	}
	var pid int32
	if err := tx.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid); err != nil {
		return nil, err
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for beats := time.Tick(heartbeatEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-beats:
			}
			var active bool
			err := t.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND state = 'active')", pid).Scan(&active)
			if err == nil && active {
				alive()
			}
		}
	}()
	return stop, nil
}
