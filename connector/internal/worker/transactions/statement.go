package transactions

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// statement gathers the entries that become one [writer.Together]. Those of a large cut are first partitioned by the hash of
// their keys, on disk, so that each part can be folded in memory.
type statement struct {
	plan      *plan
	truncates []writer.Truncate
	folds     map[*topic]*fold
	parts     map[part]*spill.Log
	// heldBytes is the size of the entries that have been added, and have not been spilled.
	heldBytes int64
	rows      map[*decoding.Binding]*writer.NetRows
	order     []*decoding.Binding
}

type part struct {
	topic  *topic
	number uint64
}

var partSeed = maphash.MakeSeed()

func (p *plan) newStatement() *statement {
	return &statement{plan: p, folds: map[*topic]*fold{}, parts: map[part]*spill.Log{}, rows: map[*decoding.Binding]*writer.NetRows{}}
}

func (s *statement) hasRows() bool { return len(s.folds)+len(s.parts) > 0 }

func (s *statement) add(t *topic, e *entry) error {
	s.heldBytes += e.size()
	if s.plan.parts <= 1 {
		if s.folds[t] == nil {
			s.folds[t] = newFold(t)
		}
		s.heldBytes += foldedRowBytes
		return s.folds[t].add(e)
	}
	at := part{topic: t}
	if !s.plan.movingKeys[string(e.key)] {
		at.number = maphash.Bytes(partSeed, e.key) % s.plan.partsOf(t)
	}
	if s.parts[at] == nil {
		s.parts[at] = s.plan.Services.Spill.NewLog()
	}
	e.appendTo(s.parts[at])
	if s.heldBytes < s.plan.foldBudget() {
		return nil
	}
	return s.spillParts()
}

func (s *statement) spillParts() error {
	s.heldBytes = 0
	for _, log := range s.parts {
		if err := log.Spill(); err != nil {
			return errors.Join(spill.ErrFull, err)
		}
	}
	return nil
}

func (s *statement) close() {
	for _, log := range s.parts {
		log.Close()
	}
}

// finish folds what is left, and returns the step.
func (s *statement) finish(ctx context.Context) (writer.Together, error) {
	defer s.close()
	step := writer.Together{Truncates: s.truncates}
	for _, f := range s.folds {
		if err := s.takeFold(ctx, f); err != nil {
			return step, err
		}
	}
	if len(s.parts) > 0 && s.heldBytes > s.plan.foldBudget()/2 {
		if err := s.spillParts(); err != nil {
			return step, err
		}
	}
	for at, log := range s.parts {
		f, err := foldLog(at.topic, log)
		log.Close()
		if err == nil {
			err = s.takeFold(ctx, f)
		}
		if err != nil {
			return step, err
		}
	}
	for _, binding := range s.order {
		step.Tables = append(step.Tables, *s.rows[binding])
	}
	return step, nil
}

func foldLog(t *topic, log *spill.Log) (*fold, error) {
	f, reader := newFold(t), log.NewReader()
	var e entry
	for at := int64(0); at < log.Size(); at += e.size() {
		keyBytes, rowBytes, err := e.readHead(reader, at)
		if err == nil {
			err = e.readBody(reader, at, keyBytes, rowBytes)
		}
		if err == nil {
			err = f.add(&e)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// takeFold appends a fold's rows to the lists of their tables.
func (s *statement) takeFold(ctx context.Context, f *fold) error {
	rows := f.sorted()
	for len(rows) > 0 {
		count, err := s.plan.fillMoved(ctx, rows)
		if err != nil {
			return err
		}
		for _, row := range rows[:count] {
			if err := s.takeRow(f.topic, row); err != nil {
				return err
			}
			row.row = nil // a large row that has been filled in need not stay in memory
		}
		rows = rows[count:]
	}
	return nil
}

func (s *statement) takeRow(t *topic, row *foldedRow) error {
	lists := s.rows[row.binding]
	if lists == nil {
		lists = &writer.NetRows{Table: row.binding.Table}
		s.rows[row.binding], s.order = lists, append(s.order, row.binding)
	}
	switch {
	case row.row == nil:
		return s.plan.appendTo(&lists.Deleted, []byte(row.key))
	case row.onlyMarked:
		return s.plan.appendTo(&lists.Marked, row.row)
	case !row.isPartial() && row.isRecreated:
		return s.plan.appendTo(&lists.Recreated, row.row)
	case !row.isPartial():
		return s.plan.appendTo(&lists.Whole, row.row)
	case row.isOrphan || row.isRecreated || row.storedUnder != nil:
		s.plan.addMissing(t, row.origin)
		return nil
	}
	if err := s.plan.appendTo(&lists.Partial, row.row); err != nil {
		return err
	}
	origins := s.plan.origins[lists.Partial]
	origin := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, uint32(row.origin.Partition)), uint64(row.origin.Offset))
	err := s.plan.appendTo(&origins, origin)
	s.plan.origins[lists.Partial] = origins
	return err
}

// movedAtOnce is how many stored rows are read in one query. They have large values.
const movedAtOnce = 64

var errMovedTooLate = errors.New("a row that changes its key needs values that an earlier statement may have changed")

// fillMoved takes the unchanged cells of rows that have changed their keys from the rows that are stored under the old keys. It
// returns how many of the first rows are ready.
func (p *plan) fillMoved(ctx context.Context, rows []*foldedRow) (count int, err error) {
	var moved []*foldedRow
	var keys [][]byte
	for ; count < len(rows) && len(moved) < movedAtOnce; count++ {
		row := rows[count]
		if row.storedUnder == nil || row.isOrphan || !row.isPartial() {
			continue
		}
		if len(moved) > 0 && row.binding != moved[0].binding {
			break
		}
		moved, keys = append(moved, row), append(keys, row.storedUnder)
	}
	if len(moved) == 0 {
		return count, nil
	}
	if p.isUnfolded && len(p.steps) > 0 {
		return 0, errMovedTooLate
	}
	binding := moved[0].binding
	table, _ := binding.Table.(writer.Comparer) // only the user's own statements have none
	columns := make([]int, len(binding.Shape.Columns))
	for i := range columns {
		columns[i] = i
	}
	stored, err := table.Read(ctx, keys, columns)
	for i := 0; i < len(moved) && err == nil; i++ {
		if stored[i] != nil {
			moved[i].row, err = overlay(moved[i].row, binding, stored[i], binding, false)
		}
	}
	return count, err
}

// originsOf returns the records that have left out the values of the rows which a fault names. Only a cut's first statement for
// a table can lack rows: after a truncate all its rows are new, and an unfolded cut has been tried folded.
func (p *plan) originsOf(fault *writer.TableFault) (origins []change.RecordID, err error) {
	var partial *chunk.List
	for _, step := range slices.Backward(p.steps) {
		together, _ := step.(writer.Together)
		for _, rows := range together.Tables {
			if rows.Table == fault.Table && rows.Partial.Len() > slices.Max(fault.Missing) {
				partial = rows.Partial
			}
		}
	}
	for _, index := range slices.Sorted(slices.Values(fault.Missing)) {
		origin, err := p.origins[partial].Fields(index)
		if err != nil {
			return nil, err
		}
		origins = append(origins, change.RecordID{
			Partition: int32(binary.BigEndian.Uint32(origin)), Offset: int64(binary.BigEndian.Uint64(origin[4:])),
		})
	}
	return origins, nil
}
