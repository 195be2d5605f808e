package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// isLargeShare reports whether deleting some of a table's rows needs an operator's word.
func isLargeShare(some, all int64) bool { return some > all/2 || (some > all/10 && some > 100) }

// prepareDeletes refuses the repair, or reads the source's keys a second time. A row is deleted only if both reads lack it.
func (e *extraSearch) prepareDeletes(ctx context.Context, extra int64) error {
	var refusal error
	switch {
	case e.whyKept() != nil:
		return nil // they are only counted
	case isLargeShare(extra, e.tableRows) && !e.options.Yes:
		refusal = change.Blocking(fmt.Sprintf("a repair would delete %d of the table's %d rows, so nothing was repaired", extra, e.tableRows),
			"if source.url is the right database and it has lost those rows, run `tailrace verify --source --repair --yes "+e.topic.name+"`")
	default:
		return e.scanKeys(ctx, func(ctx context.Context, keys [][]byte) error {
			return errors.Join(e.addSourceKeys(e.suspects, allKeys)(ctx, keys), e.suspects.err)
		})
	}
	e.refuseRepair(refusal)
	e.report.NeedsYes = true
	if e.healing != nil {
		return refusal
	}
	return nil
}

func (e *extraSearch) settleSuspects(ctx context.Context) error {
	var unrecorded, recorded sizedList[*sourceRow]
	from := maps.Clone(e.window.read)
	flush := func() error {
		e.window.read = maps.Clone(from) // these rows have not been watched since then
		return errors.Join(e.settleExtra(ctx, unrecorded.take()), e.settleRecorded(ctx, recorded.take()))
	}
	err := e.suspects.each(func(key []byte, known keyEntry) error {
		switch {
		case known.facts&(inTable|inSource) != inTable:
		case known.facts == inTable:
			unrecorded.add(e.rows.deleteOf(key, known.version))
		case known.facts&hasDelete != 0:
			e.awaiting++
			for number, offset := range from {
				e.awaited[number] = max(e.awaited[number], offset)
			}
		default:
			recorded.add(e.rows.deleteOf(key, known.version))
		}
		if unrecorded.bytes+recorded.bytes < e.topic.budget {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// whyKept returns why a repair may not delete the table's extra rows, or nil.
func (e *extraSearch) whyKept() error {
	switch {
	case e.topic.hasOtherWriters:
		return change.Blocking("other topics feed the table too, so a repair deletes nothing from it", "delete the extra rows yourself")
	case e.rows.hasMisfitKey: // Debezium sends such a row under another key, as it does with a large BIGINT UNSIGNED
		return change.Blocking("the table cannot hold some of the source's keys, and an extra row may stand for one, so none is deleted",
			"give the key a type that holds them, and repair again")
	}
	return nil
}

func (e *extraSearch) settleExtra(ctx context.Context, rows []*sourceRow) error {
	if err := e.compareInParts(ctx, rows); err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, (*sourceRow).isEqual)
	if kept := e.whyKept(); e.repairs && kept != nil && len(rows) > 0 {
		for _, row := range rows {
			row.writeError = kept
		}
		return e.count(ctx, rows)
	}
	e.window.watch(rows)
	if e.repairs && len(rows) > 0 { // the window can be far behind, and workers must not wait while it is read
		if err := e.window.advance(ctx); err != nil {
			return err
		}
	}
	_, err := e.settle(ctx, e.window, rows, lastTry) // a row that a record has overtaken is in the source again
	return err
}

// settleRecorded takes the rows that have records, none of which is a delete. If they are still there, only another run can tell.
func (e *extraSearch) settleRecorded(ctx context.Context, rows []*sourceRow) error {
	if err := e.compareInParts(ctx, rows); err != nil {
		return err
	}
	e.report.addUnconfirmed(int64(len(slices.DeleteFunc(rows, (*sourceRow).isEqual))), errNotApplied)
	return nil
}

// deleteOf returns the row that deletes a key, wherever the table's sort key has put it.
func (r *sourceReader) deleteOf(key []byte, version uint64) *sourceRow {
	b := r.binding
	row := &sourceRow{Step: chunk.Step{Key: bytes.Clone(key)}, version: version}
	if b.shape.Mode == change.SoftDeleteMode {
		row.Step = chunk.SoftDeleteOf(row.Key, b.shape, b.table.Encoders())
	}
	for _, encoder := range b.table.Encoders() {
		if encoder.InSortKey {
			row.Key = append(row.Key, chunk.NullField...)
		}
	}
	return row
}
