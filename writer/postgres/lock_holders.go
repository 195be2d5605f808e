package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// lockWait says what a statement that gave up was waiting to do, and so which locks can have been in its way.
type lockWait struct {
	table writer.Name
	// alters is set for statements that even a reader holds up.
	alters bool
	// topic is set for those that also move its positions.
	topic string
}

// lockHoldersSQL finds the sessions that can have kept a statement waiting, the likeliest first: those that do not wait
// themselves, then those that lock the whole table, then the oldest. A statement that has given up no longer shows in
// pg_blocking_pids. The server hides the state and age of other roles' sessions, and a prepared transaction has no pid.
const lockHoldersSQL = treeSQL + `SELECT what, coalesce(pid, 0), coalesce(state, '') FROM (
		SELECT pid, 'the table' AS what, mode !~ '^(AccessShare|RowShare|RowExclusive|ShareUpdateExclusive)Lock' AS whole FROM pg_locks
			WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation IN (TABLE tree)
				AND ($2::boolean OR mode NOT IN ('AccessShareLock', 'ShareUpdateExclusiveLock'))
		UNION ALL SELECT pid, 'changes of schema, such as to the table', false FROM pg_locks
			WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND $2::boolean
				AND locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $3::bigint
		UNION ALL SELECT pid, 'a position of the table', true FROM pg_locks WHERE granted AND transactionid::text = ANY ($4::text[])
	) held LEFT JOIN pg_stat_activity USING (pid)
	WHERE coalesce(xact_start < now() - interval '1s', true)
	ORDER BY coalesce(cardinality(pg_blocking_pids(pid)), 0) > 0, whole DESC, xact_start LIMIT 1`

// explainLock classifies an error and, if it is that of a lock that was not granted in time, names who holds one. It
// never reads that session's query, which can hold a row's values.
func (t *target) explainLock(ctx context.Context, err error, waiter lockWait) error {
	if codeOf(err) != lockNotAvailable {
		return t.classify(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	cause := fmt.Sprintf("another session has held a lock that the table %s needs", qualified(waiter.table))
	holder, lookErr := t.findHolder(ctx, waiter)
	if lookErr == nil { // the holder may have finished by now
		cause = holder.describe(qualified(waiter.table))
	}
	return &change.Fault{Reason: change.Locked, Cause: cause + " (SQLSTATE " + lockNotAvailable + ")"}
}

// lockHolder is a session, and what it has locked.
type lockHolder struct {
	What  string
	PID   int
	State string
}

func (t *target) findHolder(ctx context.Context, waiter lockWait) (lockHolder, error) {
	oid, err := t.oidOf(ctx, waiter.table)
	if err != nil {
		return lockHolder{}, err
	}
	var positionLocks []string
	if waiter.topic != "" {
		err = t.pool.QueryRow(ctx, "SELECT array_agg(xmax::text) FROM "+t.state.positions+" WHERE consumer_group = $1 AND topic = $2",
			t.state.group, waiter.topic).Scan(&positionLocks)
		if err != nil {
			return lockHolder{}, err
		}
	}
	rows, _ := t.pool.Query(ctx, lockHoldersSQL, oid, waiter.alters, ddlLock, positionLocks)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[lockHolder])
}

func (h lockHolder) describe(table string) string {
	who := fmt.Sprintf("the session with pid %d", h.PID)
	switch {
	case h.PID == 0:
		who = "a prepared transaction"
	case h.State != "":
		who += " (" + h.State + ")"
	}
	return who + " holds a lock on " + h.What + " " + table
}
