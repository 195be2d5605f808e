package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// keyValuesPerStatement keeps a lookup within what the optimizers turn into ranges of the index.
const keyValuesPerStatement = 4000

func (d *database) Read(ctx context.Context, query source.Query, visit func(source.Row) error) error {
	var visitErr error
	err := d.transact(ctx, func(tx *sql.Tx) error {
		t, err := openTable(ctx, tx, query.Table.Name)
		if err != nil {
			return err
		}
		r, err := newReader(t, query)
		if err != nil {
			return err
		}
		return r.read(ctx, tx, query, func(row source.Row) error {
			visitErr = visit(row)
			return visitErr
		})
	})
	if visitErr != nil {
		return visitErr
	}
	return err
}

// reader runs the statements of one query.
type reader struct {
	selectSQL string
	key       []keyColumn
	// scanners fill the cells, and then the key's values.
	scanners  []any
	cells     []change.Cell
	keyValues []keyScanner
	arena     change.Arena
	// jsonCells are the indexes of the cells that hold MySQL's binary JSON.
	jsonCells []int
}

// newReader returns [source.ErrAltered] unless the table still has the query's columns and key.
func newReader(t *table, query source.Query) (*reader, error) {
	if query.Table.Key == nil {
		return nil, errors.New("the source's table has no key")
	}
	if t == nil || !slices.Equal(t.key.columns(), t.find(query.Table, query.Table.Key)) {
		return nil, source.ErrAltered
	}
	r := &reader{cells: make([]change.Cell, len(query.Columns)), keyValues: make([]keyScanner, len(t.key.parts))}
	var selected []string
	for i, at := range t.find(query.Table, query.Columns) {
		if at < 0 {
			return nil, source.ErrAltered
		}
		if t.columns[at].Type.Kind == change.JSON {
			r.jsonCells = append(r.jsonCells, i)
		}
		selected = append(selected, quote(t.columns[at].Name))
		r.scanners = append(r.scanners, &cellScanner{typ: &t.columns[at].Type, cell: &r.cells[i], arena: &r.arena})
	}
	for i, part := range t.key.parts {
		r.key = append(r.key, keyColumn{&t.columns[part.column], part.isDescending})
		r.keyValues[i].column = r.key[i]
		selected = append(selected, r.key[i].selectSQL())
		r.scanners = append(r.scanners, &r.keyValues[i])
	}
	r.selectSQL = fmt.Sprintf("SELECT %s FROM %s AS t FORCE INDEX (%s)", strings.Join(selected, ", "), quoteTable(t.name), quote(t.key.name))
	return r, nil
}

// find returns where some of the described columns are now, and -1 for each that is gone or has another type.
func (t *table) find(described *source.Table, columns []int) []int {
	found := make([]int, len(columns))
	for i, at := range columns {
		was := &described.Columns[at]
		found[i] = slices.IndexFunc(t.columns, func(c column) bool {
			return c.Name == was.Name && c.Declared == was.Declared && c.Collation == was.Collation && c.Type.NotNull == was.Type.NotNull
		})
	}
	return found
}

func (r *reader) read(ctx context.Context, tx *sql.Tx, query source.Query, visit func(source.Row) error) error {
	row := source.Row{Cells: r.cells, Key: r.rowKey}
	// Every statement has parameters, and so is prepared. As text, the server would cut a FLOAT to six digits.
	run := func(s *statement) error {
		if s.err != nil {
			return s.err
		}
		return forEachRow(ctx, tx, r.selectSQL+s.String(), s.parameters, r.scanners, func() error {
			defer r.arena.Reset()
			row.Spellings = r.spellings()
			return visit(row)
		})
	}
	if query.Keys == nil {
		return run(r.page(query.After, query.Limit))
	}
	for keys := range slices.Chunk(query.Keys, keyValuesPerStatement/len(r.key)) {
		if err := run(r.lookup(keys)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) rowKey() source.Key {
	key := make(source.Key, len(r.keyValues))
	for i := range key {
		key[i] = r.keyValues[i].text()
	}
	return key
}

// page spells (a, b) > (1, 2) as a > 1 OR a = 1 AND b > 2, since only that becomes a range of the index.
func (r *reader) page(after source.Key, limit int) *statement {
	s, order := new(statement), r.key
	if after != nil && s.fits(r.key, after) {
		// MySQL would sort all the remaining rows by an ENUM that has only one value left.
		for i := 0; len(order) > 1 && order[0].dataType == "enum" && order[0].ordinalsAfter(after[i]) == nil; i++ {
			order = order[1:]
		}
		s.WriteString(" WHERE ")
		for i, c := range r.key {
			s.separate(i, " OR ")
			s.writeEqual(r.key[:i], after)
			s.separate(i, " AND ")
			s.writeAfter(c, after[i])
		}
	}
	s.WriteString(" ORDER BY ")
	for i, c := range order {
		s.separate(i, ", ")
		s.WriteString(c.name())
		if c.isDescending {
			s.WriteString(" DESC")
		}
	}
	s.WriteString(" LIMIT ?")
	s.parameters = append(s.parameters, limit)
	return s
}

func (r *reader) lookup(keys []source.Key) *statement {
	s := new(statement)
	if slices.ContainsFunc(keys, func(key source.Key) bool { return !s.fits(r.key, key) }) {
		return s
	}
	if len(r.key) > 1 {
		s.WriteString(" WHERE ")
		for i, key := range keys {
			s.separate(i, " OR ")
			s.writeEqual(r.key, key)
		}
		return s
	}
	s.WriteString(" WHERE " + r.key[0].name() + " IN (")
	for i, key := range keys {
		s.separate(i, ", ")
		s.writeValue(r.key[0], key[0])
	}
	s.WriteString(")")
	return s
}

// statement is the end of a SELECT.
type statement struct {
	strings.Builder
	parameters []any
	// err is set by a key that is none of the table's, as one from before an ALTER TABLE may be.
	err error
}

func (s *statement) fits(columns []keyColumn, key source.Key) bool {
	if len(key) != len(columns) {
		s.err = source.ErrAltered
	}
	return s.err == nil
}

func (s *statement) separate(position int, separator string) {
	if position > 0 {
		s.WriteString(separator)
	}
}

func (s *statement) writeValue(c keyColumn, text string) {
	placeholder, value, err := c.parameter(text)
	if err != nil { // it quotes the text
		s.err = source.ErrAltered
	}
	s.WriteString(placeholder)
	s.parameters = append(s.parameters, value)
}

func (s *statement) writeEqual(columns []keyColumn, key source.Key) {
	for i, c := range columns {
		s.separate(i, " AND ")
		s.WriteString(c.name() + " = ")
		s.writeValue(c, key[i])
	}
}

func (s *statement) writeAfter(c keyColumn, text string) {
	operator := " > "
	if c.isDescending {
		operator = " < "
	}
	switch c.dataType {
	case "enum": // the index serves only equality
		if ordinals := c.ordinalsAfter(text); ordinals != nil {
			s.WriteString(c.name() + " IN (" + strings.Join(ordinals, ", ") + ")")
		} else {
			s.WriteString("FALSE")
		}
		return
	case "set":
		s.WriteString(c.selectSQL() + operator)
	default:
		s.WriteString(c.name() + operator)
	}
	s.writeValue(c, text)
}
