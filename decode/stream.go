package decode

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

// Stream reads one partition, in order.
type Stream struct {
	decoder *Decoder
	last    [2]*plan // by side
	// rowPlan is the last plan that had columns. A delete without one joins its chunk under it.
	rowPlan *plan
	shape   *shape
	topic   []byte
	source  sourceBlock // the last record's
	// originHints are where the last source in JSON had the originFields.
	originHints [len(originFields)]int
	// keepsBefore is the decoder's, as it was when the plans above were compiled.
	keepsBefore bool
	// afterDelete is the offset that follows the last delete, where its tombstone is.
	afterDelete int64

	pending *Pending
	// recalled says that the fields of earlier rows have been read. lacks has those that the last row lacked, each ended by NUL.
	recalled bool
	lacks    []byte
	// describedFor is the offset after the record for which the table was last looked at again.
	describedFor int64
	witness      witness
}

// NewStream returns a stream that shares the decoder's plans.
func (d *Decoder) NewStream() *Stream { return &Stream{decoder: d} }

// event is what a record's value says.
type event struct {
	op          []byte // Debezium's letter, or nil if the record is to be skipped
	row, before []change.Cell
	tombstone   bool
	// hasOldRow says that the envelope's before is not null, where that is of use.
	hasOldRow bool
	source    sourceBlock
}

var opUpdate, opDelete = []byte("u"), []byte("d")

func (e *event) deletes() bool { return e.op[0] == 'd' }

func (e *event) truncates() bool { return e.op[0] == 't' }

func (e *event) kind() change.Event {
	switch {
	case e.tombstone:
		return change.Tombstoned
	case e.op[0] == 'c':
		return change.Inserted
	case e.op[0] == 'r':
		return change.Snapshotted
	case e.deletes():
		return change.Deleted
	case e.truncates():
		return change.Truncated
	}
	return change.Updated
}

// Decode reads a record into c, whose cells then point into the record. Its error is a fault, an [UnknownSchema] or a
// [Pending].
func (s *Stream) Decode(record *kgo.Record, c *change.Change) error {
	return s.DecodeVersioned(record, 0, c)
}

// DecodeVersioned is like [Stream.Decode], and has the record's version for the columns that are added from it.
func (s *Stream) DecodeVersioned(record *kgo.Record, version uint64, c *change.Change) error {
	c.Arena.Reset()
	err := s.decode(record, version, c)
	if err != nil && isSignal(record) {
		c.Op, c.Event, err = change.Skip, change.NoEvent, nil
	}
	if !c.Arena.Pad(0) {
		return badRecord("", fmt.Sprintf("the record needs more than %d MiB of zeros, long field names and long enum symbols to be written out, which is the limit", change.MaxPadding>>20))
	}
	return err
}

func (s *Stream) decode(record *kgo.Record, version uint64, c *change.Change) error {
	c.Op, c.Shape, c.Cells, c.Before, c.SoftDelete, c.Blank = change.Skip, nil, nil, nil, false, false
	c.Event, c.Origin, c.Suspicion, s.source = change.NoEvent, change.Origin{}, nil, sourceBlock{}
	if s.pending != nil {
		if err := s.settle(); err != nil {
			return err
		}
	}
	if s.keepsBefore != s.decoder.keepsBefore {
		*s = Stream{decoder: s.decoder, keepsBefore: true}
	}
	e, err := s.readEvent(record, &c.Arena)
	if err != nil || e.op == nil {
		return err
	}
	c.Event, s.source = e.kind(), e.source
	s.readOrigin(&c.Origin, &e, record)
	d := s.decoder
	switch {
	case e.truncates() && d.options.IgnoreTruncates, e.deletes() && d.options.IgnoreDeletes && c.Origin.KeyChange == change.NoKeyChange:
		return nil
	case e.truncates() && d.options.Mode != change.AppendMode:
		c.Op = change.Truncate
		return nil
	}
	keyPlan, key, err := s.readKey(record, &c.Arena)
	if err != nil {
		return err
	}
	followsDelete := record.Offset > 0 && record.Offset == s.afterDelete // else compaction may have taken the delete
	if e.deletes() && !e.tombstone {
		s.afterDelete = record.Offset + 1
	}
	if e.tombstone && !d.options.Rows && (d.options.Mode == change.AppendMode || (s.keepsBefore && followsDelete) || !d.keyIdentifies(keyPlan)) {
		return nil // the delete just before it has said all there is to say
	}
	if e.tombstone && !d.keyIdentifies(keyPlan) && d.options.Mode != change.AppendMode {
		return badRecord("", "the record is a delete without a value, and its key does not say of which row")
	}
	if err := s.findShape(keyPlan); err != nil {
		return err
	}
	if err := s.admit(record, &e); err != nil {
		return err
	}
	c.Shape, c.Origin.KeyFormat = s.shape.table, s.shape.keyFormat
	if err := s.fill(c, &e, key); err != nil {
		return err
	}
	if d.findsSuspicions() {
		c.Suspicion = s.shape.suspicion
		if err := s.watchLosses(record, &e, c); err != nil {
			return err
		}
	}
	if e.deletes() && d.options.IgnoreDeletes {
		c.Op = change.Skip // its cells name the row from which the key change's other half may need values
	}
	if c.Op == change.Delete && c.Shape.Mode == change.SoftDeleteMode {
		s.shape.toSoftDelete(c)
	}
	if c.Before != nil && d.options.IgnoreDeletes && s.shape.movesKey(c) {
		c.Before = nil // the old key stays, as it does when the source sends a delete and an insert
	}
	return s.finish(c, &e, record, version)
}

// admit blocks a record that does not say enough to be written. It may give the stream a shape with more columns.
func (s *Stream) admit(record *kgo.Record, e *event) error {
	if err := s.refuseGuesses(record); err != nil {
		return err
	}
	if s.shape.absences == nil || e.deletes() {
		return nil
	}
	return s.followFields(record)
}

// fill sets a change's operation, and its cells in the source's columns.
func (s *Stream) fill(c *change.Change, e *event, key []change.Cell) error {
	switch d := s.decoder; {
	case d.options.Mode == change.AppendMode:
		return s.fillAppended(c, e, key)
	case s.keepsBefore && (d.options.Rows || (e.before == nil && e.op[0] == 'u')):
		return change.NoBeforeImage("")
	case len(s.shape.keyFields) == 0:
		return s.fillKeyedByRow(c, e)
	case s.keepsBefore:
		return s.fillWithBefore(c, e, key)
	case e.deletes():
		// Of a delete only the key is real.
		c.Op, c.Cells = change.Delete, s.shape.cells(nil, &c.Arena)
	default:
		c.Op, c.Cells = change.Upsert, s.shape.cells(e.row, &c.Arena)
	}
	return s.shape.setKey(c.Cells, key, &c.Arena)
}

// keyIdentifies reports whether a key has the columns that identify a row.
func (d *Decoder) keyIdentifies(key *plan) bool {
	for _, name := range d.options.Key {
		if key.fieldIndex(name) < 0 {
			return false
		}
	}
	return key != nil
}

func (s *Stream) read(side side, record *kgo.Record, data []byte, cell *change.Cell, arena *change.Arena) (*plan, error) {
	if data == nil {
		cell.State = change.Null
		return nil, nil
	}
	var p *plan
	id, datum, err := schemaHeaders[side].Unframe(record.Headers, data)
	if err == nil && id != (registry.ID{}) {
		p, err = s.readDatum(side, record.Topic, id, datum, cell, arena)
	} else if err == nil {
		p, err = s.readJSON(side, data, cell, arena)
	}
	if err == nil && cell.State == change.Malformed {
		err = errors.New("it does not have the type that its schema gives")
	}
	if err != nil {
		return nil, undecodable(side, err)
	}
	if p != nil {
		s.last[side] = p
	}
	return p, nil
}

func undecodable(side side, err error) error {
	if _, canWait := errors.AsType[*UnknownSchema](err); canWait || change.ClassOf(err) != change.Transient {
		return err
	}
	return badRecord("", fmt.Sprintf("the record's %s cannot be decoded: %v", side, err))
}

func (s *Stream) readKey(record *kgo.Record, arena *change.Arena) (*plan, []change.Cell, error) {
	root := arena.Cells(1)
	p, err := s.read(keySide, record, record.Key, &root[0], arena)
	switch {
	case err != nil || root[0].State == change.Null:
		return nil, nil, err
	case p.role == scalarRole:
		return p, root, nil
	}
	return p, root[0].Elems, nil
}

func (s *Stream) readEvent(record *kgo.Record, arena *change.Arena) (event, error) {
	root := &arena.Cells(1)[0]
	p, err := s.read(valueSide, record, record.Value, root, arena)
	if err != nil || (p != nil && p.isNotice(record)) {
		return event{}, err
	}
	if p != nil && (len(p.fields) > 0 || p.role == rowRole) {
		s.rowPlan = p
	}
	switch {
	case root.State == change.Null:
		return event{op: opDelete, tombstone: true}, nil
	case p.role == envelopeRole:
		return s.openEnvelope(p, root.Elems)
	case p.deleted >= 0 && (root.Elems[p.deleted].Int == 1 || string(root.Elems[p.deleted].Bytes) == "true"):
		return event{op: opDelete, before: root.Elems}, nil
	}
	return event{op: opUpdate, row: root.Elems}, nil
}

func (s *Stream) openEnvelope(p *plan, envelope []change.Cell) (event, error) {
	row := func(index int) []change.Cell {
		if index < 0 || len(p.fields) == 0 {
			return nil
		}
		return envelope[index].Elems
	}
	e := event{op: envelope[p.op].Bytes, row: row(p.after), before: row(p.before)}
	e.hasOldRow = p.oldRow >= 0 && envelope[p.oldRow].State != change.Null
	if p.sourceAt >= 0 {
		e.source = sourceBlock{&envelope[p.sourceAt], p}
	}
	switch string(e.op) {
	case "c", "r", "u":
		if e.row == nil {
			return e, badRecord("", "the event has no row in `after`")
		}
	case "d", "t":
	case "m":
		e.op = nil
	default:
		return e, badRecord("", "the event's op is none of c, r, u, d, t and m")
	}
	return e, nil
}

func (s *Stream) findShape(key *plan) (err error) {
	if s.shape != nil && s.shape.value == s.rowPlan && s.shape.key == key && !s.shape.filled {
		return nil
	}
	d, id := s.decoder, [2]*plan{s.rowPlan, key}
	if s.shape = d.shapes[id]; s.shape == nil {
		if s.shape, err = d.newShape(s.rowPlan, key, nil); err == nil {
			d.shapes.put(id, s.shape, maxCached)
		} else {
			s.shape = nil
		}
	}
	return err
}

// fillWithBefore is for a target that needs a row's old values to find it.
func (s *Stream) fillWithBefore(c *change.Change, e *event, key []change.Cell) error {
	if e.deletes() {
		c.Op, c.Cells = change.Delete, s.shape.cells(e.before, &c.Arena)
		return s.shape.setKey(c.Cells, key, &c.Arena)
	}
	c.Op, c.Cells = change.Upsert, s.shape.cells(e.row, &c.Arena)
	err := s.shape.setKey(c.Cells, key, &c.Arena)
	if e.op[0] == 'u' {
		c.Before = s.shape.cells(e.before, &c.Arena)
		for _, column := range c.Shape.Key {
			c.Before[column] = c.Cells[column]
		}
	}
	return err
}

// fillKeyedByRow is for a table whose key the config names, and the record's key does not hold.
func (s *Stream) fillKeyedByRow(c *change.Change, e *event) error {
	d := s.decoder
	changesRow := e.deletes() || (!d.options.Rows && e.op[0] == 'u')
	switch {
	case (changesRow || d.options.Rows) && s.shape.key == nil && !d.ordered: // a flat row does not say whether it is an update
		return blocked("", "the records have no key and the topic has several partitions, so a row's changes are in no order",
			"use `mode: append`, give the topic one partition, or have the producer key the records (Debezium's message.key.columns)")
	case changesRow && e.before == nil:
		return badRecord("", "the event does not say which key the row had before it")
	case e.deletes():
		c.Op, c.Cells = change.Delete, s.shape.cells(e.before, &c.Arena)
		return nil
	case changesRow:
		c.Before = s.shape.cells(e.before, &c.Arena)
	}
	c.Op, c.Cells = change.Upsert, s.shape.cells(e.row, &c.Arena)
	return nil
}

func (s *Stream) fillAppended(c *change.Change, e *event, key []change.Cell) error {
	row := e.row
	if e.deletes() && len(s.shape.keyFields) == 0 && !s.shape.keyDropped {
		row = e.before // without a key the source must send the whole old row; with one, the rest may be invented
	}
	c.Op, c.Cells, c.Blank = change.Upsert, s.shape.cells(row, &c.Arena), row == nil
	return s.shape.setKey(c.Cells, key, &c.Arena)
}
