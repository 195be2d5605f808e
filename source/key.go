package source

import "github.com/tailrace-cdc/tailrace/decode/change"

// SpellKey does the part of [Database.KeyOf] that all databases share. It calls spell for each cell that holds a value.
func SpellKey(
	table *Table, cells []change.Cell, types []change.Type, spell func(*Column, *change.Type, change.Cell) (string, bool),
) (Key, bool) {
	if table.Key == nil || len(cells) != len(table.Key) || len(types) != len(cells) {
		return nil, false
	}
	key := make(Key, len(cells))
	for i, index := range table.Key {
		column, ok := &table.Columns[index], false
		switch cells[i].State {
		case change.Null, change.Unchanged, change.Encoded, change.Malformed:
		default:
			if !cutsMicroseconds(&types[i], &column.Type) {
				key[i], ok = spell(column, &types[i], cells[i])
			}
		}
		if !ok {
			return nil, false
		}
	}
	return key, true
}

// cutsMicroseconds reports whether events count milliseconds, as under time.precision.mode=connect, for a finer column.
func cutsMicroseconds(event, column *change.Type) bool {
	const millisecondDigits = 3
	return (event.Kind == change.Time || event.Kind == change.Timestamp) && event.Scale == millisecondDigits && column.Scale > event.Scale
}
