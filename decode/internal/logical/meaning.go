// Package logical says what the values of a Connect schema mean: by Debezium's logical names, by the source types that
// events may carry, or by a type that the config declares.
package logical

import (
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// Source is the kind of database that events come from, as Debezium names its connectors. It may be unknown.
type Source string

// PostgreSQL is the source with most peculiarities.
const PostgreSQL Source = "postgresql"

func (s Source) isMySQL() bool { return s == "mysql" || s == "mariadb" }

// convertFunc turns a physical value into a logical one, in place. It leaves the cell malformed if there is none.
type convertFunc func(*change.Cell, *change.Arena)

// Meaning is a logical type, and the way to its values from physical ones.
type Meaning struct {
	Type    change.Type
	convert convertFunc // nil if the two are the same
}

// Convert turns a physical cell into a cell of the meaning's type.
func (m *Meaning) Convert(cell *change.Cell, arena *change.Arena) {
	switch {
	case m.convert == nil:
	case cell.State == change.Malformed:
		cell.Bytes = nil // text that is nearly right is of no use to another type
	case cell.State != change.Null:
		m.convert(cell, arena)
	}
}

// IsPhysical reports whether the values are just as the wire has them.
func (m *Meaning) IsPhysical() bool { return m.convert == nil }

func malform(cell *change.Cell) { *cell = change.Cell{State: change.Malformed} }

func kindOf(kind change.Kind) change.Type { return change.Type{Kind: kind} }

// Interpreter finds meanings.
type Interpreter struct {
	Source Source
	// Unknown is told of each logical name that falls back to its physical type.
	Unknown func(name string)
}

// Meaning returns what a schema's values mean.
func (in Interpreter) Meaning(schema *connect.Schema) (Meaning, error) {
	return in.meaning(schema, propagatedType(schema))
}

func (in Interpreter) meaning(schema *connect.Schema, source sourceType) (Meaning, error) {
	m, known := in.named(schema)
	if !known {
		if isLogicalName(schema) {
			in.Unknown(schema.Name)
		}
		var err error
		if m, err = in.physical(schema, source); err != nil {
			return m, err
		}
	}
	return in.refine(m, schema, source)
}

// isLogicalName tells a type's name from that of a struct which is just what it looks like.
func isLogicalName(schema *connect.Schema) bool {
	return schema.Name != "" && (schema.Type != connect.Struct || strings.HasPrefix(schema.Name, "io.debezium."))
}

var plainKinds = map[connect.Type]change.Type{
	connect.Boolean: kindOf(change.Bool), connect.Float32: kindOf(change.Float32), connect.Float64: kindOf(change.Float64),
	connect.String: kindOf(change.Text), connect.Bytes: kindOf(change.Bytes), connect.Number: kindOf(change.Decimal),
	connect.Void: kindOf(change.Text), connect.RawJSON: {Kind: change.JSON, Native: "jsonb"},
}

func (in Interpreter) physical(schema *connect.Schema, source sourceType) (Meaning, error) {
	switch schema.Type {
	case connect.Int8, connect.Int16, connect.Int32, connect.Int64:
		return Meaning{Type: change.SignedInteger(schema.Type.IntegerBits())}, nil
	case connect.Decimal:
		return decimal(schema), nil
	case connect.Array:
		elem, err := in.meaning(schema.Items, source.element())
		return arrayOf(elem), err
	case connect.Map:
		parts, err := in.meanings(schema.Keys, schema.Items)
		t := change.Type{Kind: change.Map, Elem: &parts[1].Type, Fields: []change.Column{{Type: parts[0].Type}}}
		return Meaning{t, convertEntries(convertParts(parts))}, err
	case connect.Struct:
		schemas, t := make([]*connect.Schema, len(schema.Fields)), kindOf(change.Struct)
		for i, field := range schema.Fields {
			schemas[i] = field.Schema
		}
		parts, err := in.meanings(schemas...)
		for i, field := range schema.Fields {
			t.Fields = append(t.Fields, change.Column{Name: field.Name, Type: parts[i].Type})
		}
		return Meaning{t, padNames(t.Fields, convertParts(parts))}, err
	}
	return Meaning{Type: plainKinds[schema.Type]}, nil
}

func (in Interpreter) meanings(schemas ...*connect.Schema) ([]Meaning, error) {
	meanings := make([]Meaning, len(schemas))
	for i, schema := range schemas {
		var err error
		if meanings[i], err = in.Meaning(schema); err != nil {
			return meanings, err
		}
	}
	return meanings, nil
}

func arrayOf(elem Meaning) Meaning {
	return Meaning{change.ArrayOf(elem.Type), convertParts([]Meaning{elem})}
}

// padNames charges each value of a struct for its long field names, which its JSON repeats and its record need not.
func padNames(fields []change.Column, convert convertFunc) convertFunc {
	excess := 0
	for _, field := range fields {
		quoted := textform.AppendJSON(nil, &change.Type{Kind: change.Text}, &change.Cell{Bytes: []byte(field.Name)})
		excess += max(len(quoted)-len(`""`)-connect.FreeNameBytes, 0)
	}
	return func(cell *change.Cell, arena *change.Arena) {
		if convert(cell, arena); !arena.Pad(excess) {
			malform(cell)
		}
	}
}

// convertEntries refuses a map with a null key, which neither JSON nor any column can hold.
func convertEntries(convert convertFunc) convertFunc {
	return func(cell *change.Cell, arena *change.Arena) {
		convert(cell, arena)
		for i := 0; i < len(cell.Elems); i += 2 {
			if cell.Elems[i].State == change.Null {
				malform(cell)
			}
		}
	}
}

// convertParts converts a nested value's elements, whose meanings repeat in turn. One that is malformed spoils the whole.
func convertParts(meanings []Meaning) convertFunc {
	return func(cell *change.Cell, arena *change.Arena) {
		for i := range cell.Elems {
			elem := &cell.Elems[i]
			if meanings[i%len(meanings)].Convert(elem, arena); elem.State == change.Malformed {
				malform(cell)
				return
			}
		}
	}
}
