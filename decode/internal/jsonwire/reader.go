// Package jsonwire reads the JSON that Kafka's JsonConverter writes: schemas, and values by their schema.
package jsonwire

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// Invalid UTF-8 is for a column to judge, and duplicates are found by the schema.
var options = []jsontext.Options{json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}

// ErrOtherShape is how a value fails to match an inferred schema, which was only a guess from an earlier record.
var ErrOtherShape = errors.New("a value does not have the shape of those beside it")

var errNoPairs = errors.New("it has a map whose entries are not pairs")

// Reader reads values without allocating. The zero value is ready.
type Reader struct {
	cursor
	arena    *change.Arena
	pending  []change.Cell // the elements of the arrays and maps that are being read
	elements int
	lastRaw  repeatedObject
}

// Read reads one value into a cell, which may point into data and arena, and returns what follows the value. A scalar
// that is not of its declared type becomes a malformed cell, so that its column's policy can deal with it.
func (r *Reader) Read(data []byte, schema *connect.Schema, cell *change.Cell, arena *change.Arena) (rest []byte, err error) {
	r.reset(data)
	r.arena, r.elements = arena, 0
	if err = r.read(schema, cell); err == nil {
		rest = data[r.at:]
	}
	if r.pending = r.pending[:0]; cap(r.pending) > 1<<13 {
		r.pending = nil
	}
	r.reset(nil)
	return rest, err
}

func (r *Reader) read(schema *connect.Schema, cell *change.Cell) error {
	if t := schema.Type; t == connect.Struct || t == connect.Array || t == connect.Map {
		switch kind := r.peek(); {
		case kind == '{' && t == connect.Struct:
			return r.readStruct(schema, cell)
		case (kind == '[' && t != connect.Struct) || (kind == '{' && t == connect.Map):
			return r.readCollection(schema, cell, kind)
		}
	}
	raw, err := r.value()
	if err != nil {
		return err
	}
	return r.fill(raw, schema, cell)
}

// readPacked reads a string or bytes, and leaves a large value as it is spelt.
func (r *Reader) readPacked(schema *connect.Schema, cell *change.Cell) error {
	raw, err := r.value()
	if err != nil || (raw[0] == '"' && pack(raw[1:len(raw)-1], schema, cell)) {
		return err
	}
	return r.fill(raw, schema, cell)
}

// readRaw takes a whole valid object.
func (r *Reader) readRaw() ([]byte, error) {
	rest := r.data[r.at:]
	if size := r.lastRaw.match(rest); size > 0 {
		r.at += size
		return rest[:size:size], nil
	}
	raw, err := r.value()
	if err == nil {
		r.lastRaw.missed(raw)
	}
	return raw, err
}

// fill sets a cell from a value that is read whole.
func (r *Reader) fill(raw []byte, schema *connect.Schema, cell *change.Cell) error {
	if *cell = (change.Cell{}); raw[0] == 'n' {
		cell.State = change.Null
	} else if !readScalar(raw, schema, cell, r.arena) {
		if schema.Inferred {
			return ErrOtherShape
		}
		*cell = change.Cell{State: change.Malformed}
	}
	return nil
}

// absent marks a struct's cell until its member has been read.
const absent = change.State(255)

func (r *Reader) readStruct(schema *connect.Schema, cell *change.Cell) error {
	if r.elements += len(schema.Fields); r.elements > connect.MaxElements {
		return connect.ErrTooManyElements
	}
	cells := r.arena.Cells(len(schema.Fields))
	for i := range cells {
		cells[i].State = absent
	}
	*cell = change.Cell{Elems: cells}
	r.at++
	more, err := r.more('}', true)
	for index := 0; more && err == nil; index++ {
		if index >= len(cells) || !r.takeText(schema.Fields[index].Label) {
			if index, err = r.readName(schema, index); err != nil {
				return err
			}
		}
		field := &schema.Fields[index]
		switch {
		case cells[index].State != absent:
			return fmt.Errorf("it has the field %q twice", field.Name)
		case field.Skip:
			cells[index].State = change.Null
			_, err = r.value()
		case field.Raw && r.peek() == '{':
			cells[index].State = change.Value
			cells[index].Bytes, err = r.readRaw()
		case field.MayPack && len(r.data) > change.LargeBytes:
			err = r.readPacked(field.Schema, &cells[index])
		default:
			err = r.read(field.Schema, &cells[index])
		}
		if err == nil && !r.takeText(",") {
			more, err = r.more('}', false)
		}
	}
	for i := 0; i < len(cells) && err == nil; i++ {
		if cells[i].State == absent {
			cells[i].State, err = change.Null, lacks(schema, i)
		}
	}
	return err
}

func lacks(schema *connect.Schema, index int) error {
	switch field := schema.Fields[index]; {
	case field.Optional:
		return nil
	case schema.Inferred:
		return ErrOtherShape
	default:
		return fmt.Errorf("it lacks the required field %q", field.Name)
	}
}

// readName returns the index of the next member's field, which is nearly always the expected one.
func (r *Reader) readName(schema *connect.Schema, expected int) (int, error) {
	if r.peek() != '"' {
		return 0, syntaxError(r.at)
	}
	raw, err := r.value()
	if err == nil {
		err = r.expect(':')
	}
	if err != nil {
		return 0, err
	}
	name, _ := unquote(raw, r.arena)
	if expected < len(schema.Fields) && schema.Fields[expected].Name == string(name) {
		if field := &schema.Fields[expected]; field.Label == "" {
			field.Label = string(raw) + ":"
		}
		return expected, nil
	}
	switch index := schema.FieldIndex(string(name)); {
	case index >= 0:
		return index, nil
	case schema.Inferred:
		return 0, ErrOtherShape
	}
	return 0, errors.New("it has a field that its schema lacks")
}

// readCollection reads an array, or a map, which is an object if its keys are strings and else an array of pairs.
func (r *Reader) readCollection(schema *connect.Schema, cell *change.Cell, open byte) error {
	start, closing := len(r.pending), open+2 // ] follows [ as } follows {
	r.at++
	more, err := r.more(closing, true)
	for more && err == nil {
		switch {
		case schema.Type == connect.Array:
			err = r.push(schema.Items)
		case open == '{' && r.peek() != '"':
			err = syntaxError(r.at)
		case open == '{':
			err = r.pushEntry(schema, ':')
		case !r.take('['):
			err = errNoPairs
		default:
			if err = r.pushEntry(schema, ','); err == nil && !r.take(']') {
				err = errNoPairs
			}
		}
		if err == nil {
			more, err = r.more(closing, false)
		}
	}
	if err != nil {
		return err
	}
	*cell = change.Cell{Elems: r.arena.Cells(len(r.pending) - start)}
	copy(cell.Elems, r.pending[start:])
	clear(r.pending[start:])
	r.pending = r.pending[:start]
	return nil
}

func (r *Reader) pushEntry(schema *connect.Schema, separator byte) error {
	if err := r.push(schema.Keys); err != nil {
		return err
	}
	if !r.take(separator) {
		return errNoPairs
	}
	return r.push(schema.Items)
}

func (r *Reader) push(schema *connect.Schema) error {
	if r.elements++; r.elements > connect.MaxElements {
		return connect.ErrTooManyElements
	}
	var elem change.Cell
	err := r.read(schema, &elem)
	r.pending = append(r.pending, elem)
	return err
}
