package clickhouse

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
	"github.com/tailrace-cdc/tailrace/writer/internal/stream"
)

// Write runs the steps one after another, and leaves the positions to Checkpoint.
func (t *target) Write(ctx context.Context, batch writer.Batch) error {
	for _, step := range batch.Steps {
		var err error
		switch step := step.(type) {
		case writer.Rows:
			err = step.Table.(*table).write(ctx, step.Chunks)
		case writer.Truncate:
			err = t.truncate(ctx, step)
		case writer.AddDeadLetter:
			err = t.addDeadLetter(ctx, step)
		default:
			err = fmt.Errorf("unknown step %T", step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// write may leave rows behind when it fails, each a true state of its key.
func (t *table) write(ctx context.Context, chunks []*chunk.Chunk) error {
	t, err := t.current(ctx)
	if err != nil || !t.found.exists() {
		return err
	}
	net := chunk.Fold(chunks)
	err = awaitQuorum(ctx, func() error {
		oldRows, err := t.findOldRows(ctx, chunks, net)
		if err == nil {
			err = t.apply(ctx, net, oldRows)
		}
		if err == nil {
			err = t.deleteOldRows(ctx, oldRows)
		}
		return err
	})
	if smallerWriteHelps(err, chunks) {
		return faults.TooLarge(fmt.Sprintf("the server runs out of memory for it (code %d)", memoryLimitExceeded))
	}
	return t.explain(ctx, err)
}

// awaitQuorum repeats a write: a replicated table takes one quorum insert at a time, and another worker's is soon over.
func awaitQuorum(ctx context.Context, write func() error) error {
	for {
		err := write()
		if !hasCode(err, quorumIsBusy) {
			return err
		}
		select {
		case <-time.After(rand.N(100 * time.Millisecond)):
		case <-ctx.Done():
			return err
		}
	}
}

func (t *table) apply(ctx context.Context, net *chunk.Net, oldRows []oldRow) error {
	stored, err := t.readBack(ctx, net, oldRows)
	if err != nil {
		return err
	}
	defer stored.close()
	if t.inherits() {
		return t.applyInheriting(ctx, net, stored)
	}
	return t.insert(ctx, nil, func(out *rowWriter) error {
		out.writeDeletes(&net.Deleted)
		for i := range net.Whole.Len() {
			if err := out.writeWhole(&net.Whole, i); err != nil {
				return err
			}
		}
		return stored.complete(out)
	})
}

// applyInheriting takes two inserts, because only one that leaves the kept columns out gives them their defaults.
// Deletes come last, so that a row which moves is not retired before its kept values are at the new place.
func (t *table) applyInheriting(ctx context.Context, net *chunk.Net, stored *readBack) error {
	if stored.lookup != nil && stored.lookup.hasRow {
		if err := t.insert(ctx, t.kept, stored.complete); err != nil {
			return err
		}
	}
	newRows := stored.newRows()
	if len(newRows) == 0 && net.Deleted.Len() == 0 {
		return nil
	}
	return t.insert(ctx, nil, func(out *rowWriter) error {
		out.writeDeletes(&net.Deleted)
		for _, i := range newRows {
			if err := out.writeWhole(&net.Whole, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *table) settings() driver.Settings {
	if t.found.replicated() {
		return replicated
	}
	return nil
}

func (t *table) insert(ctx context.Context, kept []column, produce func(*rowWriter) error) error {
	ctx, err := t.target.withSettings(ctx, t.settings(), t.fenceSettings(), driver.Settings{"wait_end_of_query": 1})
	if err != nil {
		return err
	}
	written := []column{t.version}
	if t.deleted.Name != "" {
		written = append(written, t.deleted)
	}
	for _, c := range t.columns {
		if !c.computed() {
			written = append(written, c.column)
		}
	}
	written = append(written, kept...)
	header := binary.AppendUvarint(nil, uint64(len(written)))
	for _, c := range written {
		header = appendString(header, []byte(c.Name))
	}
	for _, c := range written {
		header = appendString(header, []byte(c.Type))
	}
	return stream.Pipe(
		func(sink *bufio.Writer) error {
			_, _ = sink.Write(header)
			return produce(&rowWriter{table: t, sink: sink})
		},
		func(body io.Reader) error {
			return t.target.conn.InsertFormat(ctx, "RowBinaryWithNamesAndTypes", "INSERT INTO "+qualified(t.name)+" ("+quoteAll(namesOf(written))+")", body)
		})
}

// rowWriter turns encoded rows into RowBinary. Its sink keeps the first error, for the pipe to report.
type rowWriter struct {
	*table
	sink *bufio.Writer
}

func (w *rowWriter) writeHead(version uint64, deleted byte) {
	head := binary.LittleEndian.AppendUint64(w.sink.AvailableBuffer(), version)
	if w.table.deleted.Name != "" {
		head = append(head, deleted)
	}
	_, _ = w.sink.Write(head)
}

func (w *rowWriter) writeWhole(rows *chunk.Changes, i int) error {
	row, err := rows.Row(i)
	if err != nil {
		return err
	}
	return w.writeRow(row, nil, rows.Record(i).Version)
}

// writeRow takes unchanged and kept cells from stored, which is nil or a lookup's cells.
func (w *rowWriter) writeRow(row chunk.Row, stored []storedCell, version uint64) (err error) {
	w.writeHead(version, 0)
	for i, field := range chunk.Fields(row.Outline) {
		switch c := &w.table.columns[i]; {
		case c.write == nil: // the server computes it
		case field.IsUnchanged():
			err = stored[i].writeTo(w.sink)
		case field.IsNull():
			_ = w.sink.WriteByte(1)
		default:
			if !c.holds.NotNull {
				_ = w.sink.WriteByte(0)
			}
			if field.IsLarge() {
				_, err = row.Large(field).WriteTo(w.sink)
			} else {
				_, _ = w.sink.Write(field.Value())
			}
		}
		if err != nil {
			return err
		}
	}
	if stored != nil {
		return stored[len(w.table.columns)].writeTo(w.sink)
	}
	return nil
}

func (w *rowWriter) writeDeletes(deletes *chunk.Changes) {
	for i := range deletes.Len() {
		record := deletes.Record(i)
		w.writeDelete(record.Key, w.table.deleteVersion(record.Version, record.Key, record.MovedTo))
	}
}

func (w *rowWriter) writeDelete(identity []byte, version uint64) {
	w.writeHead(version, 1)
	for i := range w.table.columns {
		if at := slices.Index(w.table.identity, i); at >= 0 {
			_, _ = w.sink.Write(w.table.appendKeyPart(w.sink.AvailableBuffer(), identity, at, at+1))
		} else {
			_, _ = w.sink.Write(w.table.columns[i].blank)
		}
	}
}

// appendKeyPart writes some of the fields of a chunk's key as RowBinary.
func (t *table) appendKeyPart(dst, key []byte, from, to int) []byte {
	for i, field := range chunk.Fields(key) {
		switch {
		case i < from || i >= to:
		case field.IsNull(): // a delete that does not know its row's place has one even for a column that is not Nullable
			dst = append(dst, t.columns[t.identity[i]].blank...)
		case t.columns[t.identity[i]].holds.NotNull:
			dst = append(dst, field.Value()...)
		default:
			dst = append(append(dst, 0), field.Value()...)
		}
	}
	return dst
}

// explain classifies the error of a write. The server checks names and types, so an altered table is found here.
func (t *table) explain(ctx context.Context, err error) error {
	classified := classify(err, withoutMessage)
	fault := change.Lasting(classified)
	if fault == nil {
		return classified
	}
	if now, err := t.target.readTable(ctx, t.name); err == nil && now.Definition != t.found.Definition {
		return writer.ErrStale
	}
	if exception, ok := errors.AsType[*driver.Exception](err); ok && exception.Code == violatedConstraint {
		fault.Column = t.constrainedColumns(exception.Message)
		fault.Remedy += t.constraintAdvice()
	}
	return classified
}

// constraintAdvice says how a CHECK can let deletes pass.
func (t *table) constraintAdvice() string {
	switch {
	case t.route.Mode == change.AppendMode:
		return ""
	case t.route.Mode == change.SoftDeleteMode:
		return "; if the row is a deleted one, end the constraint in OR " + quote(change.DeletedColumn)
	}
	return ", and so that it ends in OR " + quote(t.deleted.Name) + ", since a delete is a row of blank values"
}
