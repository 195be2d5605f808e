package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// The source and the table are read at different moments, so a row that is being changed looks different. To tell, a candidate
// is looked at again, in this order:
//
//  1. Read the stored positions. The table reflects every record before them, and so must the source.
//  2. Read the row from the source, and compare it with the table's.
//  3. Wait until the connector has sent all that the source had committed by then.
//  4. Read the topic from those positions to its end.
//
// If the key has no record there, both reads saw the effect of the same records, and the difference is real. If its records
// bring the source's values, it is explained. Otherwise it is looked at once more.

const (
	maxLooks   = 8
	workerPoll = 200 * time.Millisecond
)

// attempt says whether a row that cannot be settled now gets another try at the end.
type attempt bool

const firstTry, lastTry attempt = false, true

var (
	errNotApplied = change.Blocking("rows have records that no worker has applied, so they could not be compared",
		"see `tailrace status`, and try again when a worker has caught up")
	errKeepsChanging = change.Blocking("rows kept changing, and their records never had the source's values",
		"try again, and see `tailrace check`")
)

// confirm settles candidates: each is counted, and repaired if that was asked for, unless replication explains it.
func (c *sourceCheck) confirm(ctx context.Context, rows []*sourceRow, try attempt) error {
	for look := 1; len(rows) > 0; look++ {
		w, differing, err := c.look(ctx, rows)
		if err != nil || len(differing) == 0 {
			return err
		}
		var wrong []*sourceRow
		rows = nil
		for _, row := range differing {
			switch {
			case row.records == nil && (!row.hasChanged || row.misfit != nil):
				wrong = append(wrong, row)
			case row.records != nil && len(row.records.unexplained) == 0:
				c.await(row.records.last)
			default:
				rows = append(rows, row)
			}
		}
		overtaken, err := c.settle(ctx, w, wrong, try)
		if err != nil {
			return err
		}
		rows = append(rows, overtaken...)
		if len(rows) == 0 || look == maxLooks {
			c.report.addUnconfirmed(int64(len(rows)), errKeepsChanging)
			return nil
		}
		arrived, err := c.awaitWorkers(ctx, w.read)
		if err != nil {
			return err
		}
		if !arrived {
			c.report.addUnconfirmed(int64(len(c.postpone(rows, try))), errNotApplied)
			return nil
		}
	}
	return nil
}

// postpone keeps rows for the end of a repair, as far as memory allows, and returns the rest.
func (c *sourceCheck) postpone(rows []*sourceRow, try attempt) []*sourceRow {
	for len(rows) > 0 && c.repairs && try == firstTry && c.deferred.bytes < c.topic.budget/2 {
		c.deferred.add(rows[0])
		rows = rows[1:]
	}
	return rows
}

// look takes the four steps, and returns the rows that still differ, with the window that has found their records.
func (c *sourceCheck) look(ctx context.Context, rows []*sourceRow) (*window, []*sourceRow, error) {
	c.showProgress("confirming differences", c.report.SourceRows, c.rows.table.EstimatedRows)
	w, err := c.openWindow(ctx)
	if err != nil {
		return nil, nil, err
	}
	rows, err = c.rows.reread(ctx, rows)
	if err != nil {
		return nil, nil, err
	}
	if err := c.compareInParts(ctx, rows); err != nil {
		return nil, nil, err
	}
	rows = slices.DeleteFunc(rows, (*sourceRow).isEqual)
	if len(rows) == 0 {
		return w, nil, nil
	}
	if err := c.readVersions(ctx, rows); err != nil {
		return nil, nil, err
	}
	if proved, err := c.awaitConnector(ctx, int64(len(rows))); !proved {
		return nil, nil, err
	}
	w.watch(rows)
	return w, rows, w.advance(ctx)
}

func (c *sourceCheck) compareInParts(ctx context.Context, rows []*sourceRow) error {
	for part := range slices.Chunk(rows, maxPageRows) {
		if err := c.rows.binding.compareRows(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// awaitConnector reports whether Kafka has all that the source has committed so far. If nothing proves that, it counts some
// rows as unconfirmed. A worker then stops healing, since it would find only more of them.
func (c *sourceCheck) awaitConnector(ctx context.Context, rows int64) (proved bool, err error) {
	err = retryOutage(ctx, func(ctx context.Context) error {
		moment, err := c.topic.clients.Source.Now(ctx)
		if err != nil {
			return err
		}
		return c.progress.Await(ctx, c.origin, moment)
	})
	if change.Lasting(err) == nil {
		return err == nil, err
	}
	c.report.addUnconfirmed(rows, err)
	if c.healing != nil {
		return false, err
	}
	return false, nil
}

// await counts a difference that is gone once a record has been applied.
func (c *sourceCheck) await(record recordID) {
	c.awaited[record.Partition] = max(c.awaited[record.Partition], record.Offset+1)
	c.awaiting++
}

var errDropped = change.Blocking("records were skipped or became dead letters during the comparison, and rows that differed relied on them",
	"compare again")

// awaitExplained waits for the records that explain differences. It counts those as unconfirmed unless the records are written.
func (c *sourceCheck) awaitExplained(ctx context.Context) error {
	arrived, err := c.awaitWorkers(ctx, c.awaited)
	if err != nil || c.awaiting == 0 {
		return err
	}
	if !arrived {
		c.report.addUnconfirmed(c.awaiting, errNotApplied)
		return nil
	}
	before := c.topic.unapplied
	if err := retryOutage(ctx, c.topic.loadHistory); err != nil {
		return err
	}
	for record := range c.topic.unapplied {
		if !before[record] && record.Offset < c.awaited[record.Partition] {
			c.report.addUnconfirmed(c.awaiting, errDropped)
			break
		}
	}
	return nil
}

// catchUp gives workers time to apply the topic's backlog, each of whose keys would look different.
func (c *sourceCheck) catchUp(ctx context.Context) error {
	ends, err := c.topic.ends(ctx)
	if err == nil {
		_, err = c.awaitWorkers(ctx, ends)
	}
	return err
}

// awaitWorkers reports whether the stored positions reach some offsets. It waits for as long as they keep moving.
func (c *sourceCheck) awaitWorkers(ctx context.Context, goals map[int32]int64) (arrived bool, err error) {
	var first, last int64
	for movedAt := time.Now(); ; {
		var left int64
		var mayMove bool
		err := retryOutage(ctx, func(ctx context.Context) (err error) {
			left, mayMove, err = c.distanceTo(ctx, goals)
			return err
		})
		if err != nil || left == 0 {
			return err == nil, err
		}
		if left != last {
			c.stalled = c.stalled && last == 0
			first, last, movedAt = max(first, left), left, time.Now()
		}
		if c.stalled = c.stalled || time.Since(movedAt) > c.options.Wait; c.stalled || !mayMove {
			return false, nil
		}
		c.showProgress("waiting for workers", first-left, first)
		if err := retry.Sleep(ctx, workerPoll); err != nil {
			return false, err
		}
	}
}

// distanceTo returns how many offsets the positions are short of their goals, and whether anything is going to move them.
func (c *sourceCheck) distanceTo(ctx context.Context, goals map[int32]int64) (left int64, mayMove bool, err error) {
	all, err := c.topic.clients.Target.Positions.Load(ctx)
	if err != nil {
		return 0, false, err
	}
	stored := writer.OfTopic(all, c.topic.name)
	for number, goal := range goals {
		left += max(goal-stored[number].Position.NextOffset, 0)
	}
	mayBeLifted := c.report.Repaired > 0 || len(c.report.AddedColumns) > 0
	isStopped := func(s writer.Stored) bool { return s.Paused != "" || (s.Problem != "" && !mayBeLifted) }
	if left == 0 || slices.ContainsFunc(slices.Collect(maps.Values(stored)), isStopped) {
		return left, false, nil
	}
	workers, err := c.topic.clients.Kafka.Members(ctx)
	return left, workers > 0, err
}
