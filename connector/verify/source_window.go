package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// window reads the records that workers had not applied when it was opened, and finds those of some rows.
type window struct {
	check  *sourceCheck
	reader *reader
	// read has each partition's next offset.
	read map[int32]int64
	rows map[string]*sourceRow
	// byStoredKey says that the rows' keys are spelt as the table stores them, and not as events do.
	byStoredKey bool
	// holdsPositions says that workers cannot write now, so it is no use waiting for them.
	holdsPositions bool
}

// keyRecords is what a window has found for one key.
type keyRecords struct {
	last recordID
	// unexplained are the columns in which the table's row differs, and for which no record has the source's value.
	unexplained []int
}

// openWindow returns a window at the stored positions, once the source shows every change before them.
func (c *sourceCheck) openWindow(ctx context.Context) (*window, error) {
	t := c.topic
	w := &window{check: c, reader: t.newReader(t.newCursor()), read: map[int32]int64{}}
	return w, retryOutage(ctx, func(ctx context.Context) error {
		all, err := t.clients.Target.Positions.Load(ctx)
		if err != nil {
			return err
		}
		if _, err := t.ends(ctx); err != nil {
			return err
		}
		t.stored = t.positionsIn(all)
		if len(t.stored) == 0 {
			return writer.ErrStale
		}
		reflected := map[int32]int64{}
		for index, log := range t.logs {
			number, position := int32(index), t.stored[int32(index)]
			w.read[number] = log.StartOffset
			if position.InTopic(log.TopicID) {
				w.read[number] = min(max(position.NextOffset, log.StartOffset), log.EndOffset)
			}
			reflected[number] = min(max(w.read[number], position.FloorOffset), log.EndOffset)
		}
		return c.progress.AwaitVisible(ctx, c.origin, t.logs, reflected)
	})
}

// watch chooses the rows whose records advance looks for.
func (w *window) watch(rows []*sourceRow) {
	w.rows = make(map[string]*sourceRow, len(rows))
	for _, row := range rows {
		w.rows[string(w.check.rows.binding.idOf(row.Key))] = row
	}
}

// advance reads to the end of the log, and sets the records of the rows that it watches.
func (w *window) advance(ctx context.Context) error {
	return w.readKeys(ctx, func(record recordID, step chunk.Step, b *binding) error {
		if row := w.rows[string(step.Key)]; row != nil {
			w.check.rows.binding.explain(row, record, step, b)
		}
		return nil
	})
}

// holdTimeout bounds how long workers wait for a repair's look at the log.
const holdTimeout = 5 * time.Second

// advanceHolding is advance for a write that holds the topic's positions.
func (w *window) advanceHolding(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, holdTimeout)
	defer cancel()
	w.holdsPositions = true
	defer func() { w.holdsPositions = false }()
	return w.advance(ctx)
}

// explain notes a record of a row's key. The record's binding is nil if only its key can be read.
func (b *binding) explain(row *sourceRow, record recordID, step chunk.Step, of *binding) {
	if row.records == nil {
		row.records = &keyRecords{unexplained: slices.Clone(row.found.Differing)}
		for i := range b.shape.Columns {
			if len(row.found.Differing) == 0 && !slices.Contains(b.uncompared, i) { // the row is missing, or cannot be held
				row.records.unexplained = append(row.records.unexplained, i)
			}
		}
	}
	if of == nil || len(row.Row) == 0 || len(step.Row) == 0 || len(row.records.unexplained) == 0 {
		return
	}
	wanted, sent := fieldsOf(row.Row), fieldsOf(step.Row)
	row.records.last = record
	row.records.unexplained = slices.DeleteFunc(row.records.unexplained, func(i int) bool {
		at := indexOf(of.shape.Columns, b.shape.Columns[i].Name)
		return at >= 0 && (bytes.Equal(wanted[i], sent[at]) || row.hasSpelling(i, sent[at]))
	})
}

// stepVisitor is shown what a record does to one key, without the cells that only the sort key has. The binding is nil if only
// the record's key can be read. The step is valid only during the call.
type stepVisitor func(recordID, chunk.Step, *binding) error

// readKeys reads to the end of the log.
func (w *window) readKeys(ctx context.Context, visit stepVisitor) error {
	t := w.check.topic
	ends, err := t.ends(ctx)
	if err != nil {
		return err
	}
	ranges := map[offsets.Partition]kafka.Range{}
	for number, end := range ends {
		ranges[offsets.Partition{Topic: t.name, Number: number}] = kafka.Range{From: w.read[number], To: end}
	}
	spelling := w.newSpeller(visit)
	var opaque *recordID
	err = t.clients.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		isAboutKeys, err := w.take(ctx, record, spelling)
		if !isAboutKeys {
			opaque = &recordID{record.Partition, record.Offset}
		}
		return isAboutKeys, err
	})
	if err == nil {
		err = spelling.flush(ctx)
	}
	if err == nil && opaque != nil {
		err = w.startAgainAfter(ctx, *opaque)
	}
	if err == nil {
		w.read = ends
	}
	return err
}

// take reports false for a record that may change any row: a truncate, or one whose key cannot be read.
func (w *window) take(ctx context.Context, record *kgo.Record, spelling *speller) (isAboutKeys bool, err error) {
	if record.Attrs.IsControl() {
		return true, nil
	}
	b, fault, err := w.reader.encode(ctx, record, 0)
	of := b
	if err == nil && fault != nil {
		of = nil
		b, err = w.reader.encodeKey(ctx, record)
	}
	if err != nil || b == nil {
		return fault == nil && w.reader.intake.Change.Op != change.Truncate, err
	}
	for _, step := range w.reader.stepsOf(b) {
		step.Key = b.idOf(step.Key)
		if err := spelling.add(ctx, recordID{record.Partition, record.Offset}, step, of); err != nil {
			return true, err
		}
	}
	return true, nil
}

// startAgainAfter has the comparison start again once workers have passed a record.
func (w *window) startAgainAfter(ctx context.Context, record recordID) error {
	if w.holdsPositions {
		return writer.ErrStale // the next attempt begins by waiting for them
	}
	arrived, err := w.check.awaitWorkers(ctx, map[int32]int64{record.Partition: record.Offset + 1})
	switch {
	case err != nil:
		return err
	case arrived:
		return writer.ErrStale
	}
	at := offsets.Partition{Topic: w.check.topic.name, Number: record.Partition}
	return change.Blocking(
		fmt.Sprintf("%s@%d has not been applied, and is a truncate or cannot be read, so it may change any row", at, record.Offset),
		"see `tailrace status`, and try again once the record has been applied or skipped")
}

// speller passes steps on. For a window by stored keys, it passes each on again under the key that its row stores.
type speller struct {
	window  *window
	visit   stepVisitor
	records []recordID
	keys    [][]byte
}

func (w *window) newSpeller(visit stepVisitor) *speller { return &speller{window: w, visit: visit} }

func (s *speller) add(ctx context.Context, record recordID, step chunk.Step, of *binding) error {
	if err := s.visit(record, step, of); err != nil || !s.window.byStoredKey {
		return err
	}
	s.records, s.keys = append(s.records, record), append(s.keys, bytes.Clone(step.Key))
	if len(s.keys) < rowsPerWrite {
		return nil
	}
	return s.flush(ctx)
}

func (s *speller) flush(ctx context.Context) error {
	c := s.window.check
	stored, err := c.topic.storedSpellings(ctx, c.rows.binding, s.keys)
	for i, key := range stored {
		if err == nil && key != nil && !bytes.Equal(key, s.keys[i]) {
			err = s.visit(s.records[i], chunk.Step{Key: key}, nil)
		}
	}
	s.records, s.keys = nil, nil
	return err
}
