package decode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
	"github.com/tailrace-cdc/tailrace/decode/internal/logical"
)

// Field is a member of a row that has no schema. It holds the row's value, so it must never be logged.
type Field struct {
	Name string
	// IsDeclared says that the config gives its type, and IsNeeded that it would block its topic without the catalog.
	IsDeclared, IsNeeded bool

	token       []byte
	source      logical.Source
	placeholder *logical.Placeholder
}

// IsNull reports whether the value is NULL.
func (f *Field) IsNull() bool { return isNull(f.token) }

func isNull(token []byte) bool { return token[0] == 'n' }

// IsUnchanged reports whether the value is Debezium's placeholder, if it is one of a column.
func (f *Field) IsUnchanged(column change.SourceColumn) bool {
	schema := schemaFor(f.token, &column)
	cell, isPlaceholder := f.physical(schema, new(change.Arena)), f.placeholder.Recognizer(schema, f.source)
	return isPlaceholder != nil && isPlaceholder(&cell)
}

// Read returns the value as one of a column, which may be malformed. The error blocks the topic.
func (f *Field) Read(column change.SourceColumn) (change.Cell, error) {
	schema, arena := schemaFor(f.token, &column), new(change.Arena)
	meaning, err := interpret(f.Name, schema, f.source)
	if err != nil {
		return change.Cell{State: change.Malformed}, err
	}
	cell := f.physical(schema, arena)
	meaning.Convert(&cell, arena)
	return cell, nil
}

func (f *Field) physical(schema *connect.Schema, arena *change.Arena) (cell change.Cell) {
	if _, err := new(jsonwire.Reader).Read(f.token, schema, &cell, arena); err != nil {
		return change.Cell{State: change.Malformed}
	}
	return cell
}

// Encodings returns those between which the connector's settings choose for a type, with the default one first.
func (f *Field) Encodings(t change.Type) []change.Encoding {
	return logical.Interpreter{Source: f.source}.Encodings(t)
}

// Spelling returns a text that equal values share, or false if the cell has no value.
func Spelling(t change.Type, cell change.Cell) (string, bool) {
	if cell.State == change.Null || cell.State == change.Malformed {
		return "", false
	}
	return string(canonical(nil, &t, &cell)), true
}

// schemaFor returns the schema that reads a token of a column. The column is nil only for a null.
func schemaFor(token []byte, column *change.SourceColumn) *connect.Schema {
	if column == nil {
		return inferred(connect.Void)
	}
	guide := column.Type
	switch {
	case guide.Kind == change.Vector:
		guide.Kind = change.Array
	case structsByColumn[guide.Native] != nil:
		guide.Kind = change.Opaque
	}
	schema := *inferToken(token, guide) // a copy, because the structs are shared
	schema.Column = column
	scalar := &schema
	if schema.Type == connect.Array {
		scalar = schema.Items
	}
	if float, isFloat := floatTypes[guide.Scalar().Kind]; isFloat && scalar.Type == connect.Number {
		scalar.Type = float
	}
	return &schema
}

var floatTypes = map[change.Kind]connect.Type{change.Float32: connect.Float32, change.Float64: connect.Float64}

// interpret returns the meaning of a schema that has a column.
func interpret(name string, schema *connect.Schema, source logical.Source) (logical.Meaning, error) {
	column, in := *schema.Column, logical.Interpreter{Source: source}
	meaning, err := in.FromCatalog(column.Type, column.Encoding, schema)
	switch {
	case errors.Is(err, logical.ErrUnknownEncoding):
		var declarations []string
		for _, column.Encoding = range in.Encodings(column.Type) {
			declarations = append(declarations, fmt.Sprintf("%q", Declaration(column)))
		}
		return meaning, blocked(name,
			fmt.Sprintf("the events have no schema, and it is not known how the connector encodes the source's %s (%s)",
				column.Type, settingOf[column.Type.Scalar().Kind]),
			"set source.connector to the topic's connector  or, if that does not tell, set "+change.ColumnSetting(name, "type: TYPE")+
				", with the one of "+strings.Join(declarations, ", ")+" that goes with the setting")
	case err != nil:
		return meaning, blocked(name,
			fmt.Sprintf("the events have no schema, and hold a value that cannot be read as the source's %s", column.Type),
			"say what the values are with "+change.ColumnSetting(name, "type: TYPE")+
				" (docs/types.md lists the types); time.precision.mode=structured needs value.converter.schemas.enable=true")
	}
	return meaning, nil
}

var settingOf = map[change.Kind]string{
	change.Time: "time.precision.mode", change.Timestamp: "time.precision.mode", change.Interval: "time.precision.mode",
	change.Decimal: "decimal.handling.mode", change.Bytes: "binary.handling.mode", change.Text: "include.unknown.datatypes",
}

// Declaration returns the `type` in a config that reads a column's values, or TYPE if there is none.
func Declaration(column change.SourceColumn) string {
	t, encoding := column.Type.Scalar(), column.Encoding
	text := t.Kind.String()
	switch {
	case t.Native == change.Unsigned64:
		text = "uint64"
	case t.Kind == change.Integer:
		text = "int64"
	case t.Kind == change.Decimal && encoding == change.AsBase64:
		text = t.String()
	case t.Kind == change.Bits && t.Padded:
		text = fmt.Sprintf("bits(%d)", t.Length)
	case t.Kind == change.Decimal, encoding == "", encoding == change.AsText:
	case t.Kind == change.Bytes, t.Kind == change.Text:
		text = string(encoding)
	default:
		text += "_" + string(encoding)
	}
	if column.Type.Kind == change.Array {
		text += "[]"
	}
	if CheckType(text) != nil {
		return "TYPE"
	}
	return text
}
