package intake

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// A type held when an event was written if
//
//   - the event is newer than a time at which the catalog had the type,
//   - the catalog says that the column has not been altered since the event, or
//   - the event's value, read as that type, is the one in the source's row.
//
// The second goes by when a statement began and not by when it took effect, so it cannot place a change between two events.

// evidence is what the source has said about the event of a question.
type evidence struct {
	// row has the spelling of each value in the source's row, and altered the columns that are not as old as the event.
	row                  map[string]string
	altered              []string
	hasRow, knowsAltered bool
	// err is why some of that could not be read.
	err error
}

// prove is for a value whose span may be newer than its event. former is the span that it would then have, or nil.
func (r *resolution) prove(ctx context.Context, f *decode.Field, span notes.TypeSpan, former *notes.TypeSpan) (decode.Reading, error) {
	if err := r.lookAtSource(ctx); err != nil {
		return decode.Reading{}, err
	}
	event := r.question.Event
	if former != nil && r.equalsRow(ctx, f, former) && !r.equalsRow(ctx, f, &span) {
		r.postpone(f.Name, span)
		return r.once(former), nil
	}
	if _, err := f.Read(span.Column()); err != nil {
		return decode.Reading{}, err
	}
	shown, err := r.shownEncoding(ctx, f, span)
	switch {
	case err != nil:
		return decode.Reading{}, err
	case shown != "" && shown != span.Encoding:
		span.Encoding = shown
		return decode.Reading{}, r.doubt(f.Name, &span, "this one is not encoded as the source's type and the connector's settings have it now")
	case span.Unproven && (event.Time.After(span.SeenAt) || (former == nil && r.isUnaltered(ctx, f.Name, &span))):
	case former != nil && readSame(f, former, &span):
		return r.once(former), nil
	case !r.equalsRow(ctx, f, &span):
		doubt := r.doubt(f.Name, &span, "the source's column may have been altered since this one")
		return decode.Reading{}, cmp.Or(r.whyNoEvidence(f.Name), doubt)
	case !span.Unproven || !showsType(f, span):
		return r.once(&span), nil
	}
	span.Offset, span.Unproven = r.question.Offset, false
	if former != nil {
		span.Since = event.Time
	}
	r.note.put(f.Name, span)
	return r.use(&span), nil
}

// postpone has an unproven span begin after the record, which has the type before it.
func (r *resolution) postpone(name string, span notes.TypeSpan) {
	if span.Unproven {
		r.note.Columns[name][r.note.spanAt(name, r.question.Offset)].Offset, r.note.isDirty = r.question.Offset+1, true
	}
}

func (r *resolution) doubt(name string, span *notes.TypeSpan, why string) error {
	remedy := fmt.Sprintf("if all of the topic's remaining events have it as %s, set %s", describeSpan(span),
		change.ColumnSetting(name, fmt.Sprintf("type: %q", decode.Declaration(span.Column()))))
	if route := r.clients.Config.Route(r.topic, writer.Name{}, 0); route.Mode != change.AppendMode && route.UpsertSQL == "" {
		remedy = fmt.Sprintf("to go on from the source's rows, run `tailrace offsets reset %[1]s --to latest && "+
			"tailrace verify --source --repair %[1]s`  or, %s", r.topic, remedy)
	}
	return &change.Fault{Class: change.Blocked, Column: name, Cause: "the events have no schema, and " + why, Remedy: remedy}
}

// whyNoEvidence returns the failure that may have kept a proof from being found, or nil.
func (r *resolution) whyNoEvidence(name string) error {
	if r.look == nil {
		return nil
	}
	if err := cmp.Or(r.look.err, r.evidence.err, r.look.settingsErr); err != nil {
		return r.unreachable(name, err)
	}
	return nil
}

func spell(f *decode.Field, span *notes.TypeSpan) (string, bool) {
	column := span.Column()
	cell, _ := f.Read(column) // it is malformed after an error
	return decode.Spelling(column.Type, cell)
}

func readSame(f *decode.Field, a, b *notes.TypeSpan) bool {
	first, isFirst := spell(f, a)
	second, isSecond := spell(f, b)
	return isFirst && isSecond && first == second
}

// showsType is false for a value that other scales and units have too, such as zero or an empty array.
func showsType(f *decode.Field, span notes.TypeSpan) bool {
	column := span.Column()
	cell, _ := f.Read(column)
	cells := []change.Cell{cell}
	if column.Type.Kind == change.Array {
		cells = cell.Elems
	}
	return slices.ContainsFunc(cells, func(c change.Cell) bool {
		isZero := c.Int == 0 && c.Nanos == 0 && len(bytes.TrimLeft(c.Bytes, "0")) == 0
		return c.State == change.Value && (!isZero || f.Encodings(column.Type) == nil)
	})
}

func (r *resolution) equalsRow(ctx context.Context, f *decode.Field, span *notes.TypeSpan) bool {
	r.readRow(ctx)
	stored, isStored := r.evidence.row[f.Name]
	value, isValue := spell(f, span)
	return isStored && isValue && value == stored
}

func (r *resolution) isUnaltered(ctx context.Context, name string, span *notes.TypeSpan) bool {
	current, found := r.currentSpan(name)
	if !found || !readAlike(&current, span) {
		return false
	}
	e := &r.evidence
	if !e.knowsAltered {
		err := r.source.try(ctx, func(ctx context.Context) (err error) {
			e.altered, err = r.clients.Source.AlteredSince(ctx, r.look.table, r.question.Event)
			return err
		})
		e.knowsAltered, e.err = err == nil, cmp.Or(e.err, err)
	}
	return e.knowsAltered && !slices.Contains(e.altered, name)
}

// readRow reads the source's row that has the event's key, if there is one. Its values are only compared.
func (r *resolution) readRow(ctx context.Context) {
	e, table := &r.evidence, r.look.table
	if e.hasRow || table == nil {
		return
	}
	e.hasRow, e.row = true, map[string]string{}
	key, hasKey := r.keyOf(table)
	if !hasKey {
		return
	}
	query := source.Query{Table: table, Keys: []source.Key{key}}
	for i := range r.question.Fields {
		f := &r.question.Fields[i]
		if at := table.ColumnIndex(f.Name); at >= 0 && !f.IsNull() && r.usesCatalog(f) && !table.Columns[at].IsForbidden {
			query.Columns = append(query.Columns, at)
		}
	}
	e.err = cmp.Or(e.err, r.source.try(ctx, func(ctx context.Context) error {
		return r.clients.Source.Read(ctx, query, func(row source.Row) error {
			for i, at := range query.Columns {
				if value, isValue := decode.Spelling(table.Columns[at].Type, row.Cells[i]); isValue {
					e.row[table.Columns[at].Name] = value
				}
			}
			return nil
		})
	}))
}

// keyOf reads the event's key by the catalog's types. If those are not the event's, it finds no row, or one with other values.
func (r *resolution) keyOf(table *source.Table) (source.Key, bool) {
	var (
		cells []change.Cell
		types []change.Type
	)
	for _, index := range table.Key {
		name := table.Columns[index].Name
		at := slices.IndexFunc(r.question.Fields, func(f decode.Field) bool { return f.Name == name })
		if at < 0 || table.Columns[index].IsForbidden {
			return nil, false
		}
		f := &r.question.Fields[at]
		span, _ := r.currentSpan(name)
		span.Encoding = cmp.Or(span.Encoding, encodingInValue(f, span))
		cell, _ := f.Read(span.Column()) // it is malformed after an error
		cells, types = append(cells, cell), append(types, span.Column().Type)
	}
	return r.clients.Source.KeyOf(table, cells, types)
}
