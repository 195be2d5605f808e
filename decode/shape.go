package decode

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/internal/logical"
)

// shape is how a value's plan and a key's plan, either of which may be nil, together make changes to one table.
type shape struct {
	value, key *plan
	table      *change.Shape
	// rowFields has the value's field for each of the table's first columns.
	rowFields []int
	// keyFields are the columns that the record's key gives. If there are none, the table's key is read from the rows.
	keyFields []keyField
	// keyDropped marks an append table that leaves out some of the record's key.
	keyDropped bool
	keyFormat  uint64

	// The table starts with sourceColumns of the source's. origins says where each of the rest comes from.
	sourceColumns int
	origins       []string
	hashers       []*hasher
	row           *rowWriter // nil unless a column is added from $row

	guesses guesses
	losses  losses
	// suspicion, if not nil, is one that every change of the shape raises.
	suspicion *change.Suspicion
	// absences is nil unless rows choose their fields. filled marks a shape that has NULLs for fields which its rows lack.
	absences *absences
	filled   bool
}

type keyField struct {
	field, column int
	rowType       change.Type
	// toColumn converts the key's value to the type of the row's, where the two were written differently.
	toColumn fit.Func
}

const keyRemedy = "name the columns that identify a row with `key: [...]`, or keep every event as a row with `mode: append`, in the topic's entry under tables"

// newShape gives the shape a NULL column for each of the lacked fields.
func (d *Decoder) newShape(value, key *plan, lacked []string) (*shape, error) {
	t := &change.Shape{KeyOnly: value == nil && d.options.Mode != change.AppendMode, Mode: d.options.Mode}
	s := &shape{value: value, key: key, table: t, keyFormat: keyFormat(key), guesses: guesses{era: -1}, filled: lacked != nil}
	t.FieldsVary = d.hasOwnFields(value) && (d.options.Mode == change.AppendMode || d.options.Absent != AskAboutAbsent)
	for _, p := range []*plan{value, key} {
		for index := 0; p != nil && index < len(p.fields); index++ {
			f := &p.fields[index]
			if index != p.deleted && (p == value || !slices.Contains(t.SourceNames, f.name)) {
				t.SourceNames = append(t.SourceNames, f.name)
			}
			if p == value && !f.unused {
				s.rowFields, t.Columns = append(s.rowFields, index), append(t.Columns, d.columnOf(f))
			}
		}
	}
	if err := d.findKey(s); err != nil {
		return nil, err
	}
	if err := d.addNulls(s, lacked); err != nil {
		return nil, err
	}
	if err := d.mapColumns(s); err != nil || value == nil {
		return s, err
	}
	if err := d.watch(s); err != nil {
		return nil, err
	}
	return s, d.refuseExposure(t.SourceNames)
}

// watch prepares for what a shape's records may fail to say.
func (d *Decoder) watch(s *shape) error {
	names := s.table.SourceNames
	missing := d.missingKept(names)
	s.losses, s.table.Risks = d.findLosses(s), warnOfMissing(missing)
	switch {
	case d.options.Mode == change.AppendMode:
	case d.hasOwnFields(s.value):
		s.absences = &absences{sightedFrom: map[int32]int64{}, era: -1}
	case !s.value.schema.Inferred || s.value.before < 0: // a delete's before may have just the key
		s.suspicion = d.suspectRename(missing, names)
	}
	return d.refuseMisspelt(missing, names)
}

func (d *Decoder) columnOf(f *field) change.Column {
	column := change.Column{Name: f.name, Type: f.Type, Inferred: f.schema.Inferred && d.declared(f.name) == nil, HasDefault: f.hasDefault}
	if !d.column(f.name).hides() {
		column.Default = f.defaultCell
	}
	return column
}

func (s *shape) columnIndex(name string) int {
	return slices.IndexFunc(s.table.Columns, func(c change.Column) bool { return c.Name == name })
}

func (d *Decoder) findKey(s *shape) error {
	names := d.options.Key
	if len(names) == 0 && s.key != nil {
		for _, f := range s.key.fields {
			names = append(names, f.name)
		}
	}
	if at := slices.IndexFunc(names, d.drops); at >= 0 && d.options.Mode != change.AppendMode {
		return blocked(names[at], "it is part of the key, and `drop` or `include` leaves it out, so rows could not be told apart",
			"keep the column, with a `hash` if its values must stay hidden; or "+keyRemedy)
	} else if at >= 0 {
		names, s.keyDropped = slices.DeleteFunc(slices.Clone(names), d.drops), true
	}
	switch outsideKey := slices.IndexFunc(names, func(name string) bool { return s.key.fieldIndex(name) < 0 }); {
	case d.options.Mode == change.AppendMode && (len(names) == 0 || s.value == nil && outsideKey >= 0):
		return nil // a truncate without a schema has no columns at all
	case len(names) == 0 && s.key != nil:
		return blocked("", "the records' keys are single values, which do not name their column", keyRemedy)
	case len(names) == 0:
		return blocked("", "the records have no key, so there is no telling which row they change", keyRemedy)
	case outsideKey < 0:
		return d.takeKeyFromRecord(s, names)
	case len(d.options.Key) == 0:
		return badRecord(names[outsideKey], "the key has no value")
	case s.key != nil && s.value != nil && (s.value.source == logical.PostgreSQL || s.value.deleted >= 0):
		// Only the replica identity's columns are real in a PostgreSQL delete, and nothing says which those are. A
		// flattened row does not even say which source it is from.
		return blocked(names[outsideKey], "`key` names a column that is not in the records' key, and a delete may hold an invented value for it",
			"have Debezium key the records by these columns (message.key.columns, with REPLICA IDENTITY FULL), or remove `key`")
	}
	for _, name := range names {
		column := s.columnIndex(name)
		if column < 0 {
			return blocked(name, "`key` names this column, and the record has it neither in its key nor in its row", "correct `key`, or have the producer put the column in the records' key")
		}
		s.table.Key = append(s.table.Key, column)
	}
	s.table.KeyedByRow = true
	return nil
}

func (d *Decoder) takeKeyFromRecord(s *shape, names []string) error {
	for _, name := range names {
		k := keyField{field: s.key.fieldIndex(name), column: s.columnIndex(name)}
		keyType := s.key.fields[k.field].Type
		if k.column < 0 {
			k.column = len(s.table.Columns)
			s.table.KeyOutsideRow = append(s.table.KeyOutsideRow, k.column)
			s.table.Columns = append(s.table.Columns, d.columnOf(&s.key.fields[k.field]))
		}
		k.rowType = s.table.Columns[k.column].Type
		if rowType := k.rowType; !sameKinds(&rowType, &keyType) {
			var possible bool
			if k.toColumn, possible = fit.Converter(keyType, rowType); !possible || rowType.Elem != nil || rowType.Kind == change.Struct {
				return blocked(name, fmt.Sprintf("the key's %s differs from the row's %s", keyType, rowType), "write keys and values with the same schema and converter settings")
			}
		}
		s.keyFields, s.table.Key = append(s.keyFields, k), append(s.table.Key, k.column)
	}
	return nil
}

// sameKinds reports whether cells of one type are cells of the other, at every depth.
func sameKinds(a, b *change.Type) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Kind == b.Kind && sameKinds(a.Elem, b.Elem) &&
		slices.EqualFunc(a.Fields, b.Fields, func(x, y change.Column) bool { return x.Name == y.Name && sameKinds(&x.Type, &y.Type) })
}

// cells returns the table's cells for a row as the wire has it, or all NULL if there is none.
func (s *shape) cells(row []change.Cell, arena *change.Arena) []change.Cell {
	if row != nil && len(row) == len(s.rowFields) && len(row) == len(s.table.Columns) {
		for i := range row { // as usual, the row has just the table's columns, and need not be copied
			s.value.fields[i].convert(&row[i], arena)
		}
		return row
	}
	cells, filled := arena.Cells(len(s.table.Columns)), 0
	if row != nil {
		for column, index := range s.rowFields {
			cells[column] = row[index]
			s.value.fields[index].convert(&cells[column], arena)
		}
		filled = len(s.rowFields)
	}
	for i := range cells[filled:] {
		cells[filled+i].State = change.Null
	}
	return cells
}

// setKey puts the record's key into cells, which must not hold another.
func (s *shape) setKey(cells, key []change.Cell, arena *change.Arena) error {
	for i := range s.keyFields {
		k := &s.keyFields[i]
		fromKey, cell, column := &key[k.field], &cells[k.column], &s.table.Columns[k.column]
		s.key.fields[k.field].convert(fromKey, arena)
		if fromKey.State == change.Malformed || (k.toColumn != nil && fromKey.State != change.Null && k.toColumn(fromKey, arena) != nil) {
			return badRecord(column.Name, "the record's key is no valid "+k.rowType.String())
		}
		if cell.Unpack(); cell.State == change.Null || cell.State == change.Unchanged {
			*cell = *fromKey
		} else if cell.State != change.Malformed && !sameValue(&k.rowType, cell, fromKey) {
			return badRecord(column.Name, "the record's key and its row disagree")
		}
	}
	return nil
}

// toSoftDelete turns a delete into the upsert that marks its row.
func (s *shape) toSoftDelete(c *change.Change) {
	c.Op, c.SoftDelete = change.Upsert, true
	for i := range s.sourceColumns {
		if !slices.Contains(s.table.Key, i) {
			c.Cells[i] = change.Cell{State: change.Unchanged}
		}
	}
}

// movesKey reports whether an upsert, whose cells are not yet hashed, changes its row's key.
func (s *shape) movesKey(c *change.Change) bool {
	return len(s.keyFields) == 0 && slices.ContainsFunc(s.table.Key, func(i int) bool {
		return i < s.sourceColumns && !sameValue(&s.value.fields[s.rowFields[i]].Type, &c.Before[i], &c.Cells[i])
	})
}

func sameValue(t *change.Type, a, b *change.Cell) bool {
	if a.State != change.Value || b.State != change.Value {
		return a.State == b.State
	}
	switch t.Kind {
	case change.Integer, change.Date, change.Timestamp, change.TimestampTZ:
		return a.Int == b.Int && a.Nanos == b.Nanos
	case change.Text, change.Bytes, change.UUID:
		return bytes.Equal(a.Bytes, b.Bytes)
	}
	return bytes.Equal(canonical(nil, t, a), canonical(nil, t, b))
}
