// Package logical turns physical values, such as an int64, into logical ones, such as a timestamp.
//
// An [Interpreter] finds a schema's [Meaning]: its type and the conversion to it. That comes from Debezium's or Avro's
// logical name (names.go, structs.go, time.go), from the source column's type if events carry it (propagated.go), from
// the source's catalog (catalog.go), or from a type that the config declares (declared.go). A [Placeholder] recognises
// values that Debezium left out.
package logical

import (
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// Source is the kind of database that events come from, as Debezium names its connectors. It may be unknown.
type Source string

// PostgreSQL is the source with most peculiarities.
const PostgreSQL Source = "postgresql"

// IsMySQL is also true of MariaDB.
func (s Source) IsMySQL() bool { return s == "mysql" || s == "mariadb" }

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
		cell.Bytes = nil // the repaired text cannot be converted to another type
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
	// Unknown is called with each logical name that falls back to its physical type.
	Unknown func(name string)

	// structs is set inside a recursive type. It has the structs met so far by their first field, which copies of a
	// schema share.
	structs map[*connect.Field]*Meaning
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
		m, err = in.physical(schema, source)
		if err != nil {
			return m, err
		}
	}
	return in.refine(m, schema, source)
}

// isLogicalName is false for the name of an ordinary record.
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
		return in.plainStruct(schema)
	case connect.Recursive:
		return in.recursive(schema.Target)
	default:
		return Meaning{Type: plainKinds[schema.Type]}, nil
	}
}

func (in Interpreter) plainStruct(schema *connect.Schema) (Meaning, error) {
	m := &Meaning{Type: kindOf(change.Struct)}
	schemas := make([]*connect.Schema, len(schema.Fields))
	for i, field := range schema.Fields {
		schemas[i] = field.Schema
		m.Type.Fields = append(m.Type.Fields, change.Column{Name: field.Name})
	}
	if in.structs != nil && len(schema.Fields) > 0 {
		if outer := in.structs[&schema.Fields[0]]; outer != nil {
			// outer may be unfinished. The copy of its type shares the fields, and Convert is bound to the pointer.
			return Meaning{outer.Type, outer.Convert}, nil
		}
		in.structs[&schema.Fields[0]] = m
	}
	parts, err := in.meanings(schemas...)
	for i := range parts {
		m.Type.Fields[i].Type = parts[i].Type
	}
	m.convert = padNames(m.Type.Fields, convertParts(parts))
	return *m, err
}

// recursive gives a recursive value the type JSON. Its real type has a cycle, and so must not leave this package.
func (in Interpreter) recursive(target *connect.Schema) (Meaning, error) {
	if in.structs != nil {
		return in.Meaning(target) // an enclosing value writes the JSON
	}
	in.structs = map[*connect.Field]*Meaning{}
	cyclic, err := in.Meaning(target)
	asJSON := plainKinds[connect.RawJSON]
	toJSON, possible := fit.Converter(cyclic.Type, asJSON)
	return Meaning{asJSON, func(cell *change.Cell, arena *change.Arena) {
		cyclic.Convert(cell, arena)
		if cell.State == change.Malformed || !possible || toJSON(cell, arena) != nil {
			malform(cell)
		}
	}}, err
}

func (in Interpreter) meanings(schemas ...*connect.Schema) ([]Meaning, error) {
	meanings := make([]Meaning, len(schemas))
	for i, schema := range schemas {
		var err error
		meanings[i], err = in.Meaning(schema)
		if err != nil {
			return meanings, err
		}
	}
	return meanings, nil
}

func arrayOf(elem Meaning) Meaning {
	return Meaning{change.ArrayOf(elem.Type), convertParts([]Meaning{elem})}
}

// padNames counts a struct's long field names against the padding limit: its JSON repeats them, though Avro does not.
func padNames(fields []change.Column, convert convertFunc) convertFunc {
	excess := 0
	for _, field := range fields {
		quoted := textform.AppendJSON(nil, &change.Type{Kind: change.Text}, &change.Cell{Bytes: []byte(field.Name)})
		excess += max(len(quoted)-len(`""`)-connect.FreeNameBytes, 0)
	}
	return func(cell *change.Cell, arena *change.Arena) {
		convert(cell, arena)
		if !arena.Pad(excess) {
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

// convertParts converts a nested value's elements, cycling through the meanings. One malformed element makes the value malformed.
func convertParts(meanings []Meaning) convertFunc {
	return func(cell *change.Cell, arena *change.Arena) {
		for i := range cell.Elems {
			elem := &cell.Elems[i]
			meanings[i%len(meanings)].Convert(elem, arena)
			if elem.State == change.Malformed {
				malform(cell)
				return
			}
		}
	}
}
