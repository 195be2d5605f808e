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
	// planned is what the statement adds to the plan's, once it is finished.
	planned map[topicKey]*foldedRow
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
		count, err := s.plan.fillMoved(ctx, f.topic, rows)
		if err != nil {
			return err
		}
		for _, row := range rows[:count] {
			if err := errors.Join(s.keepForKeyChange(f.topic, *row), s.takeRow(f.topic, row)); err != nil {
				return err
			}
			row.row = nil // a large row that has been filled in need not stay in memory
		}
		rows = rows[count:]
	}
	return nil
}

// keepForKeyChange keeps a row whose values a change of key in a later statement may need.
func (s *statement) keepForKeyChange(t *topic, row foldedRow) (err error) {
	p := s.plan
	if p.isLast || !p.oldKeys[row.key] || row.onlyMarked {
		return nil
	}
	if row.storedUnder == nil {
		err = p.fillFromPlanned(t, &row, row.key)
	}
	if p.plannedBytes += int64(len(row.row)) + foldedRowBytes; p.plannedBytes > 2*p.foldBudget()+int64(len(row.row)) {
		return errTooLittleMemory
	}
	if s.planned == nil {
		s.planned = map[topicKey]*foldedRow{}
	}
	s.planned[topicKey{t, row.key}] = &row
	return err
}

// fillFromPlanned takes a row's unchanged cells from the row that earlier statements leave under a key.
func (p *plan) fillFromPlanned(t *topic, row *foldedRow, key string) (err error) {
	earlier := p.planned[topicKey{t, key}]
	switch {
	case earlier == nil || !row.isPartial():
	case earlier.row == nil || earlier.isMarked:
		row.isOrphan = true
	default:
		row.row, err = overlay(row.row, row.binding, earlier.row, earlier.binding, false)
	}
	return err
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

// fillMoved takes the unchanged cells of rows that have changed their keys from the rows under the old keys: those of earlier
// statements, and then the stored ones. It returns how many of the first rows are ready.
func (p *plan) fillMoved(ctx context.Context, t *topic, rows []*foldedRow) (count int, err error) {
	var moved []*foldedRow
	var keys [][]byte
	for ; count < len(rows) && len(moved) < movedAtOnce; count++ {
		row := rows[count]
		if row.storedUnder == nil || row.isOrphan {
			continue
		}
		if err := p.fillFromPlanned(t, row, string(row.storedUnder)); err != nil {
			return 0, err
		}
		if row.isOrphan || !row.isPartial() {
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

// originsOf returns the records that have left out the values of the rows which a fault names.
func (p *plan) originsOf(fault *writer.TableFault) (origins []change.RecordID, err error) {
	for _, index := range slices.Sorted(slices.Values(fault.Missing)) {
		origin, err := p.origins[fault.Partial].Fields(index)
		if err != nil {
			return nil, err
		}
		origins = append(origins, change.RecordID{
			Partition: int32(binary.BigEndian.Uint32(origin)), Offset: int64(binary.BigEndian.Uint64(origin[4:])),
		})
	}
	return origins, nil
}
