package decode

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
)

// Unless it is told otherwise, Kafka Connect's converter writes a field's default in place of NULL. So a nullable column
// that equals its default makes the table suspect, unless the connector is shown to keep NULLs: by a null in any field
// that has a default. Streamed events have such a field, source.snapshot, whose default is "false".
//
// A snapshot's rows come before that proof, and their suspicion is withdrawn when it comes. But a proof holds only for
// the run of the connector that gave it, because mending the setting does not mend earlier rows.

// setDefault reads a schema's default as it would a record's value.
func (f *field) setDefault(text string) {
	f.hasDefault = text != ""
	if !f.hasDefault || f.unused {
		return
	}
	var (
		reader jsonwire.Reader
		cell   change.Cell
		arena  change.Arena
	)
	if _, err := reader.Read([]byte(text), f.schema, &cell, &arena); err != nil {
		return
	}
	f.Convert(&cell, &arena)
	if cell.State != change.Malformed {
		f.defaultCell = &cell
	}
	if cell.State == change.Value {
		f.defaultText = canonical(nil, &f.Type, &cell)
	}
}

// mayReplaceNulls is false of a row in Avro that may be from any producer, where a default is only for readers.
func (p *plan) mayReplaceNulls() bool {
	return p.role == envelopeRole || p.avro == nil || p.isTableRow()
}

// markerHasDefault reports whether a null in source.snapshot is one that the converter could have replaced.
func (p *plan) markerHasDefault() bool {
	if p.sourceAt < 0 {
		return false
	}
	source := p.schema.Fields[p.sourceAt].Schema
	at := source.FieldIndex("snapshot")
	return at >= 0 && source.Fields[at].Default != ""
}

// witness is what the proof from a record would be about, and what the stream knows of that.
type witness struct {
	run string
	// saysFalse is for events whose source.snapshot is "false". Only a NULL in one of those shows that the connector
	// has written that itself.
	saysFalse bool
	name      string
	proved    bool
}

// witnessOf is cheap while the connector's run stays the same.
func (s *Stream) witnessOf(record *kgo.Record, c *change.Change) *witness {
	run, saysFalse := header(record, runHeader), string(c.Origin.Snapshot) == "false"
	w := &s.witness
	if w.name != "" && w.run == string(run) && w.saysFalse == saysFalse {
		return w
	}
	*w = witness{run: string(run), saysFalse: saysFalse, name: "keeps NULL in run " + string(run)}
	// A run's converter serves all of its topics. A transform that flattens can replace NULLs too, and need not.
	if len(run) == 0 || s.decoder.options.Rows {
		w.name += " of " + record.Topic
	}
	if saysFalse {
		w.name += " with snapshot false"
	}
	w.proved = s.decoder.proofs[w.name]
	return w
}

// watchDefaults looks at a change whose cells are not yet hashed, for evidence either way.
func (s *Stream) watchDefaults(record *kgo.Record, c *change.Change, hasRow bool) error {
	watch := &s.shape.losses
	proves := watch.markerHasDefault && c.Origin.SnapshotIsNull
	if !proves && (!hasRow || len(watch.defaulted) == 0) {
		return nil
	}
	w := s.witnessOf(record, c)
	if w.proved || (w.run == "" && len(watch.defaulted) == 0) {
		return nil
	}
	var suspect *watchedColumn
	for i := 0; i < len(watch.defaulted) && hasRow; i++ {
		column := &watch.defaulted[i]
		switch cell := &c.Cells[column.index]; {
		case cell.State == change.Null:
			proves = true
		case column.precedes(suspect) && column.field.isDefault(cell, &c.Arena):
			suspect = column
		}
	}
	if proves {
		return s.noteProof(w)
	}
	if suspect != nil {
		if suspect.suspicion == nil || suspect.suspicion.Unless != w.name {
			suspect.suspicion = s.replacedNull(record.Topic, suspect.field.name, w)
		}
		watch.raise(suspect, c)
	}
	return nil
}

func (f *field) isDefault(cell *change.Cell, arena *change.Arena) bool {
	switch {
	case f.defaultCell == nil || cell.State != f.defaultCell.State || cell.Packing != change.Plain:
		return false
	case cell.State != change.Value:
		return true
	}
	return bytes.Equal(canonical(arena.Spare(), &f.Type, cell), f.defaultText)
}

func (s *Stream) noteProof(w *witness) error {
	d, name := s.decoder, w.name
	if d.proofs[name] {
		w.proved = true
		return nil
	}
	return s.await("a note that the connector keeps NULLs", func(ctx context.Context) error {
		return d.options.Memory.NoteProof(ctx, name)
	}, func() { d.proofs.put(name, true, maxCached) })
}

// replacedNull returns one and the same suspicion to all streams, by which the worker knows that it has stored it.
func (s *Stream) replacedNull(topic, column string, w *witness) *change.Suspicion {
	d, p, id := s.decoder, s.shape.value, [2]string{column, w.name}
	if known := d.suspicions[id]; known != nil {
		return known
	}
	setting := "value.converter.replace.null.with.default=false"
	if p.avro != nil {
		setting = "value.converter.ignore.default.for.nullables=true (Apicurio's converter 2.6 ignores it: use JSON)"
	}
	proof := "its next change to any table clears this mark"
	if p.role == rowRole {
		setting += ", and replace.null.with.default=false on the transform that flattens"
		proof = "a NULL in this column clears this mark"
	}
	remedy := "give the connector " + setting + "; " + change.SnapshotRemedy(topic)
	if !w.saysFalse {
		remedy += "  or, if it has had that setting all along and has not restarted since, wait: " + proof
	}
	suspicion := &change.Suspicion{
		Kind: change.ReplacedNull, Column: column, Unless: w.name, Lasting: w.saysFalse, Remedy: remedy,
		Cause: "it is nullable, and has arrived equal to its default, which the connector's converter may have sent in place of NULL",
	}
	d.suspicions.put(id, suspicion, connect.MaxFields)
	return suspicion
}
