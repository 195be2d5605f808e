package postgres

import (
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
)

func (*database) KeyOf(table *source.Table, cells []change.Cell, types []change.Type) (source.Key, bool) {
	return source.SpellKey(table, cells, types, keyText)
}

// keyText spells an event's value, if possible as the server prints it.
func keyText(described *source.Column, event *change.Type, cell change.Cell) (string, bool) {
	column := &described.Type
	switch {
	case !carriesExactly(event, column):
		return "", false
	case event.Kind == change.Bool && column.Native == "bool":
		return [...]string{"f", "t"}[cell.Int&1], true
	case event.Kind == change.Bool:
		return [...]string{"0", "1"}[cell.Int&1], true
	}
	text := textform.Append(nil, event, &cell)
	if event.Kind != column.Kind && textform.Readable(column.Kind) {
		if !textform.Parse(column.Kind, text, &cell, new(change.Arena)) {
			return "", false
		}
		text = textform.Append(nil, column, &cell)
	}
	return string(text), true
}

// carriesExactly reports whether an event's type says what a column's value is, whatever the connector's settings are.
func carriesExactly(event, column *change.Type) bool {
	const centDigits = 2
	isSame, isText := event.Kind == column.Kind, event.Kind == change.Text
	switch column.Kind {
	case change.Bool, change.Bytes, change.Float32, change.Float64: // bytes as text do not name their encoding
		return isSame
	case change.Integer:
		return isSame || event.Kind == change.Decimal
	case change.Decimal: // as text it may be base64, and as a float rounded
		return (isSame || event.Kind == change.Integer) && (column.Native != "money" || column.Scale == centDigits)
	case change.Text, change.UUID, change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		return isSame || isText
	case change.JSON:
		return (isSame || isText) && column.Native == "jsonb"
	case change.Bits: // a varbit loses its leading zeros
		return isSame && column.Padded
	}
	return false
}
