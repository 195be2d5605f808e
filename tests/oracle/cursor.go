package oracle

import (
	"context"
	"fmt"
	"slices"
)

// A side is one of the two tables.
type side interface {
	// layout puts the primary key first.
	layout() layout
	// scan reads the columns of the source's layout. PostgreSQL gives the rows in the order of their keys' text.
	scan(context.Context, layout) *cursor
	// neutral returns what turns this server's text for a column into a form that both servers can be brought to.
	neutral(column string) spelling
	isMap(column string) bool
	close(context.Context)
}

func open(ctx context.Context, table Table) (side, error) {
	if table.inClickHouse() {
		return openClickHouse(ctx, table)
	}
	return openPostgres(ctx, table)
}

// A cursor stands on a row, which is valid until it moves.
type cursor struct {
	row   row // nil after the last, and after an error
	err   error
	fetch func() (row, error)
}

func newCursor(fetch func() (row, error)) *cursor {
	c := &cursor{fetch: fetch}
	c.next()
	return c
}

func (c *cursor) next() { c.row, c.err = c.fetch() }

// scanRespelled reads a whole side, respells its values, and sorts it by the new text of its keys.
func scanRespelled(ctx context.Context, s side, l layout, targetIsMap func(column string) bool) *cursor {
	spellings := make([]spelling, len(l.columns))
	for i, column := range l.columns {
		spellings[i] = s.neutral(column).then(l.types[i].canonical())
		if targetIsMap(column) {
			spellings[i] = spellings[i].then(nullAsEmptyMap)
		}
	}
	var rows []row
	c := s.scan(ctx, l)
	for ; c.row != nil; c.next() {
		respelled := make(row, len(c.row))
		for i, value := range c.row {
			var err error
			respelled[i], err = spellings[i](slices.Clone(value))
			if err != nil {
				return &cursor{err: fmt.Errorf("column %q holds %s: %w", l.columns[i], describe(value), err)}
			}
		}
		rows = append(rows, respelled)
	}
	if c.err != nil {
		return c
	}
	slices.SortFunc(rows, l.compareKeys)
	return newCursor(func() (first row, _ error) {
		if len(rows) > 0 {
			first, rows = rows[0], rows[1:]
		}
		return first, nil
	})
}
