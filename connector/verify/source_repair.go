package verify

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// A repair never overwrites a newer change. On a versioned target each row gets the version just above the stored one, which was
// read before the window showed that the key has no record, so every later record outranks it. On any other target the write
// holds the topic's positions while it reads the window to its end, and leaves out the rows that have a record by then.

// settle counts rows whose differences are confirmed, and repairs them if it may. It returns those that a record has overtaken.
// The window must be watching them.
func (c *sourceCheck) settle(ctx context.Context, w *window, rows []*sourceRow, try attempt) (overtaken []*sourceRow, err error) {
	if !c.repairs || len(rows) == 0 {
		return nil, c.count(ctx, rows)
	}
	c.showProgress("repairing", c.report.SourceRows, c.rows.table.EstimatedRows)
	written, err := c.write(ctx, w, rows)
	if err != nil {
		return nil, err
	}
	if err := c.checkWritten(ctx, w, written); err != nil {
		return nil, err
	}
	var refused, settled []*sourceRow
	for _, row := range rows {
		switch {
		case errors.Is(row.writeError, errOvertaken):
			overtaken = append(overtaken, row)
		case row.writeError == nil || errors.Is(row.writeError, errNoEffect) || row.misfit != nil:
			settled = append(settled, row)
		default:
			refused = append(refused, row)
		}
	}
	return overtaken, c.count(ctx, append(settled, c.postpone(refused, try)...))
}

func keepRows(rows []*sourceRow, test func(*sourceRow) bool) []*sourceRow {
	return slices.DeleteFunc(slices.Clone(rows), func(row *sourceRow) bool { return !test(row) })
}

var errOvertaken = errors.New("the key has a newer record")

// write returns the rows that it has written. Each of the others gets a writeError.
func (c *sourceCheck) write(ctx context.Context, w *window, rows []*sourceRow) (written []*sourceRow, err error) {
	entry := notes.HistoryEntry{Action: notes.SourceRepair, At: time.Now(), TopicID: c.topic.logs[0].TopicID, Offsets: maps.Clone(w.read)}
	err = retryOutage(ctx, func(ctx context.Context) error { return c.topic.clients.Notes.Record(ctx, c.topic.name, entry) })
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.misfit != nil {
			row.writeError = row.misfit
		}
	}
	for part := range slices.Chunk(keepRows(rows, func(row *sourceRow) bool { return row.misfit == nil }), rowsPerWrite) {
		err := retry.Bisect(part, func(part []*sourceRow) (bool, error) { return c.tryWrite(ctx, w, part) })
		if err != nil {
			return nil, err
		}
	}
	return keepRows(rows, func(row *sourceRow) bool { return row.writeError == nil }), nil
}

// tryWrite is one step of a bisection, which finds the rows that the target refuses. It also halves a write that a record has
// overtaken, since a smaller one is less likely to be overtaken again.
func (c *sourceCheck) tryWrite(ctx context.Context, w *window, rows []*sourceRow) (split bool, err error) {
	hasRecords := func(row *sourceRow) bool { return row.records != nil }
	for _, row := range keepRows(rows, hasRecords) {
		row.writeError = errOvertaken
	}
	rows = slices.DeleteFunc(slices.Clone(rows), hasRecords)
	if len(rows) == 0 {
		return false, nil
	}
	entries := make([]versionedEntry, len(rows))
	for i, row := range rows {
		entries[i] = versionedEntry{chunk.EntryOf(row.Step), row.version + 1}
		if len(row.Row) == 0 {
			entries[i].Entry = chunk.TombstoneOf(row.Key)
		}
	}
	var isOvertaken bool
	guard := func(ctx context.Context) error {
		err := w.advanceHolding(ctx)
		if isOvertaken = err == nil && slices.ContainsFunc(rows, hasRecords); isOvertaken {
			return writer.ErrStale
		}
		return err
	}
	err = retryOutage(ctx, func(ctx context.Context) error {
		return c.topic.write(ctx, c.rows.binding, c.topic.stored, slices.Min(slices.Collect(maps.Keys(c.topic.stored))), entries, guard)
	})
	fault := change.Lasting(err)
	isAboutRow := fault == nil || fault.Class == change.BadRecord || fault.Reason == change.ConstraintConflict
	switch {
	case isOvertaken:
		err = errOvertaken
	case err == nil || isOutage(err) || isStale(err) || !isAboutRow:
		return false, err
	}
	if len(rows) > 1 {
		return true, err
	}
	rows[0].writeError = err
	return false, nil
}

// checkWritten compares rows again, and gives a writeError to those that still differ although they have no record since.
func (c *sourceCheck) checkWritten(ctx context.Context, w *window, rows []*sourceRow) error {
	again := make([]*sourceRow, len(rows))
	for i, row := range rows {
		again[i] = &sourceRow{Step: row.Step, sourceKey: row.sourceKey}
	}
	if err := c.compareInParts(ctx, again); err != nil {
		return err
	}
	if err := w.advance(ctx); err != nil { // this also notices a truncate that the write has outlived
		return err
	}
	for i, row := range rows {
		switch {
		case again[i].isEqual():
		case row.records != nil: // the record may have copied a stale value from the row as it was before the write
			row.writeError = errOvertaken
		default:
			row.writeError = errNoEffect
		}
	}
	return nil
}

// readVersions does nothing unless the rows may be written to a versioned target.
func (c *sourceCheck) readVersions(ctx context.Context, rows []*sourceRow) error {
	if !c.repairs {
		return nil
	}
	for part := range slices.Chunk(rows, maxPageRows) {
		err := retryOutage(ctx, func(ctx context.Context) error {
			versions, err := c.rows.binding.table.Versions(ctx, c.rows.keysOf(part))
			for i, version := range versions {
				part[i].version = version
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// count adds rows to the report. Under a repair, those without a writeError have been repaired.
func (c *sourceCheck) count(ctx context.Context, rows []*sourceRow) error {
	b := c.rows.binding
	var keys [][]string
	if room := maxDifferences - len(c.report.Keys); c.options.ListsKeys && room > 0 && len(rows) > 0 {
		err := retryOutage(ctx, func(ctx context.Context) (err error) {
			keys, err = b.table.KeyTexts(ctx, c.rows.keysOf(rows[:min(room, len(rows))]))
			return err
		})
		if change.Lasting(err) != nil { // the target rejects one of the keys
			keys = nil
		} else if err != nil {
			return err
		}
	}
	for i, row := range rows {
		d := SourceDifference{Kind: row.kind(), Repaired: c.repairs && row.writeError == nil}
		if d.Kind == Different {
			for _, column := range row.found.Differing {
				d.Columns = append(d.Columns, b.shape.Columns[column].Name)
			}
			if row.misfit != nil && row.misfit.Column != "" {
				d.Columns = append(d.Columns, row.misfit.Column)
			}
		}
		if i < len(keys) {
			d.Key = map[string]string{}
			for at, column := range b.shape.Key {
				d.Key[b.shape.Columns[column].Name] = keys[i][at]
			}
		}
		c.report.add(d)
		if row.misfit != nil {
			c.report.addProblem(row.misfit)
		}
		c.report.addProblem(row.writeError)
		c.report.hasConflict = c.report.hasConflict || change.ReasonOf(row.writeError) == change.ConstraintConflict
	}
	return nil
}
