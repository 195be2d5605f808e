package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// position is how far a server's log has come.
type position struct {
	isStandby bool
	lsn       uint64
}

// positionSQL takes a primary's insert position, because an asynchronous commit is visible before it is written. At the start of a
// page that is past the page's header, where no slot or standby gets until more is written, so the header is taken off.
const positionSQL = `pg_is_in_recovery(), CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() - '0/0' ELSE (
		SELECT lsn - CASE WHEN lsn % pg_size_bytes(current_setting('wal_segment_size')) = 40 THEN 40
			WHEN lsn % current_setting('wal_block_size')::integer = 24 THEN 24 ELSE 0 END
		FROM (SELECT pg_current_wal_insert_lsn() - '0/0' AS lsn) inserted) END::bigint`

// position asks for the server's position, and remembers the furthest. A primary has the last word.
func (d *database) position(ctx context.Context, tx pgx.Tx) (at position, err error) {
	before := d.furthest()
	if err := tx.QueryRow(ctx, "SELECT "+positionSQL).Scan(&at.isStandby, &at.lsn); err != nil {
		return at, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	wasRestored := !at.isStandby && at.lsn < before
	if wasRestored || at.lsn > d.furthestLSN {
		d.furthestLSN = at.lsn
	}
	return at, nil
}

func (d *database) furthest() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.furthestLSN
}

func formatLSN(lsn uint64) string { return fmt.Sprintf("%X/%X", lsn>>32, uint32(lsn)) }

// nowSQL counts what a standby has received, because a commit is visible there just before it counts as replayed.
const nowSQL = `SELECT clock_timestamp(), coalesce(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() - '0/0' END, 0)::bigint`

func (d *database) Now(ctx context.Context) (now source.Moment, err error) {
	err = d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		if _, err := d.position(ctx, tx); err != nil {
			return err
		}
		return tx.QueryRow(ctx, nowSQL).Scan(&now.Time, &now.LSN)
	})
	now.LSN = max(now.LSN, d.furthest())
	now.Position = formatLSN(now.LSN)
	return now, err
}

// Contains cannot go by the event's LSN alone, which is where the change was written and not where it was committed. Even a
// primary sends a commit to Debezium before it shows it, for as long as it waits for a synchronous standby.
func (d *database) Contains(ctx context.Context, event change.SourceEvent) (contains bool, err error) {
	err = d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		at, err := d.position(ctx, tx)
		switch {
		case err != nil:
			return err
		case at.isStandby && (event.LSN == 0 || (event.TransactionID == 0 && !event.IsSnapshot)):
			return change.Blocking("source.url is a standby, and an event does not say where in the log it is, "+
				"as in an incremental snapshot", "point source.url at the primary, or wait for the table's next change")
		case at.isStandby && (event.LSN > at.lsn || (event.LSN == at.lsn && !event.IsSnapshot)):
			return nil
		case event.LSN > at.lsn:
			return change.Blocking(fmt.Sprintf("an event comes from position %s, and the source's log ends at %s, so it is another server "+
				"or has lost commits", formatLSN(event.LSN), formatLSN(at.lsn)), source.CorrectURL)
		case event.IsSnapshot || event.TransactionID == 0: // a snapshot's transaction is its reader's, and has changed nothing
			contains = true
			return nil
		}
		contains, err = isVisible(ctx, tx, uint32(event.TransactionID), at.isStandby)
		if err == nil && contains {
			_, err = d.position(ctx, tx) // it may have committed since, and a later read must be past that
		}
		return err
	})
	return contains && err == nil, err
}

// nextTransactionSQL finds the next transaction id without taking one.
const nextTransactionSQL = `SELECT recent::text::bigint + age(xid(recent)) FROM pg_snapshot_xmax(pg_current_snapshot()) recent`

// statusSQL needs both functions: a standby's snapshot lists no running transactions, and before PostgreSQL 14.5 the status could
// be "committed" too early. A transaction that is too old to have a status has ended.
const statusSQL = `SELECT coalesce(pg_xact_status($1::text::xid8), 'committed'),
	pg_visible_in_snapshot($1::text::xid8, pg_current_snapshot())`

// isVisible reports whether new snapshots see a transaction. Events have only the low 32 bits of its id.
func isVisible(ctx context.Context, tx pgx.Tx, lowBits uint32, isStandby bool) (bool, error) {
	const wrap = 1 << 32
	var next int64
	if err := tx.QueryRow(ctx, nextTransactionSQL).Scan(&next); err != nil {
		return false, err
	}
	// A standby may not know the id yet, so it is taken for the nearest with these bits, earlier or later.
	id := next + int64(int32(lowBits-uint32(next)))
	status, isInSnapshot := "unknown", false
	if id >= 0 && id < next {
		if err := tx.QueryRow(ctx, statusSQL, fmt.Sprint(id)).Scan(&status, &isInSnapshot); err != nil {
			return false, err
		}
	}
	switch {
	case status == "committed" || status == "in progress":
		return status == "committed" && isInSnapshot, nil
	case id >= wrap: // the event is from before the ids wrapped around
		return true, nil
	case isStandby:
		return false, nil
	}
	return false, change.Blocking(fmt.Sprintf("an event comes from transaction %d, which the source has never committed, "+
		"so it is another server or has lost commits", lowBits), source.CorrectURL)
}
