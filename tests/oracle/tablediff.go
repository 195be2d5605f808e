// Package oracle compares two whole tables, each in PostgreSQL or ClickHouse, value by value.
//
// It is the oracle of the tests, the demo and the benchmark, so it shares no code with what it checks. Columns are
// matched by name, and their types may differ as long as they print alike.
//
// PostgreSQL servers print their values under fixed settings and sort them, and the two streams are merged: memory does
// not grow with the tables. ClickHouse prints values its own way, so where it takes part both tables are respelled (see
// spelling.go) and sorted in memory. It is read under FINAL, without _version and _deleted.
package oracle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

const (
	maxExamples   = 10
	maxValueChars = 120
)

// Table is a table or a view.
type Table struct {
	URL  string // of its database: postgres://..., or clickhouse://... on the HTTP port
	Name string // as SQL spells it: public.orders, "Sales"."Order Lines"
}

func (t Table) inClickHouse() bool { return strings.HasPrefix(t.URL, "clickhouse") }

// ErrEmpty means that neither table has a row, so that their equality proves nothing.
var ErrEmpty = errors.New("both tables are empty")

// Mismatch is the error for tables whose rows differ.
type Mismatch struct {
	Missing, Extra, Changed int64    // rows, as seen from the target
	Examples                []string // the first differences, values included
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("%d rows missing, %d extra, %d changed; the first differences:\n  %s",
		m.Missing, m.Extra, m.Changed, strings.Join(m.Examples, "\n  "))
}

func (m *Mismatch) note(describe func() string) {
	if len(m.Examples) < maxExamples {
		m.Examples = append(m.Examples, describe())
	}
}

// Compare returns the number of rows if the target has exactly the source's columns and rows. Otherwise its error
// wraps a [*Mismatch] or [ErrEmpty], or says why it could not compare. Rows are paired by the source's primary key,
// or by all columns if it has none or is in ClickHouse.
func Compare(ctx context.Context, source, target Table) (rows int64, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("compare %s: %w", target.Name, err)
		}
	}()
	want, err := open(ctx, source)
	if err != nil {
		return 0, fmt.Errorf("source: %w", err)
	}
	defer want.close(ctx)
	got, err := open(ctx, target)
	if err != nil {
		return 0, fmt.Errorf("target: %w", err)
	}
	defer got.close(ctx)

	l, gotColumns := want.layout(), got.layout().columns
	if !slices.Equal(slices.Sorted(slices.Values(l.columns)), slices.Sorted(slices.Values(gotColumns))) {
		return 0, fmt.Errorf("the source has columns %q, the target %q", l.columns, gotColumns)
	}
	l.keyLength = cmp.Or(l.keyLength, len(l.columns))
	read := func(s side) *cursor { return s.scan(ctx, l) }
	if source.inClickHouse() || target.inClickHouse() {
		read = func(s side) *cursor { return scanRespelled(ctx, s, l, got.isMap) }
	}
	// Both sides sort at once.
	var wantRows *cursor
	var sorting sync.WaitGroup
	sorting.Go(func() { wantRows = read(want) })
	gotRows := read(got)
	sorting.Wait()

	rows, mismatch := merge(l, wantRows, gotRows)
	switch {
	case wantRows.err != nil:
		return 0, fmt.Errorf("source: %w", wantRows.err)
	case gotRows.err != nil:
		return 0, fmt.Errorf("target: %w", gotRows.err)
	case len(mismatch.Examples) > 0:
		return 0, mismatch
	case rows == 0:
		return 0, ErrEmpty
	}
	return rows, nil
}

func merge(l layout, want, got *cursor) (paired int64, m *Mismatch) {
	m = &Mismatch{}
	for want.row != nil || got.row != nil {
		order := l.compareKeys(want.row, got.row)
		switch {
		case order < 0:
			m.Missing++
			m.note(func() string { return l.describeKey(want.row) + ": missing from the target" })
			want.next()
		case order > 0:
			m.Extra++
			m.note(func() string { return l.describeKey(got.row) + ": only in the target" })
			got.next()
		default:
			paired++
			m.compareRows(l, want.row, got.row)
			want.next()
			got.next()
		}
	}
	return paired, m
}

func (m *Mismatch) compareRows(l layout, want, got row) {
	changed := false
	for i, column := range l.columns {
		if compareValues(want[i], got[i]) != 0 {
			changed = true
			m.note(func() string {
				return fmt.Sprintf("%s: column %q is %s in the source, %s in the target",
					l.describeKey(want), column, describe(want[i]), describe(got[i]))
			})
		}
	}
	if changed {
		m.Changed++
	}
}

// A row holds each value's text, or nil for NULL.
type row [][]byte

// A layout names a row's columns, of which the first keyLength identify it.
type layout struct {
	columns   []string
	keyLength int
	types     []postgresType // of the columns; zero where the table is in ClickHouse
}

// compareKeys orders rows as the servers do, and puts the end of a table (nil) last.
func (l layout) compareKeys(a, b row) int {
	switch {
	case a == nil:
		return 1
	case b == nil:
		return -1
	}
	return slices.CompareFunc(a[:l.keyLength], b[:l.keyLength], compareValues)
}

func compareValues(a, b []byte) int {
	switch {
	case a == nil && b != nil:
		return -1
	case a != nil && b == nil:
		return 1
	}
	return bytes.Compare(a, b)
}

func (l layout) describeKey(r row) string {
	parts := make([]string, l.keyLength)
	for i := range parts {
		parts[i] = l.columns[i] + "=" + describe(r[i])
	}
	return strings.Join(parts, ", ")
}

func describe(value []byte) string {
	switch {
	case value == nil:
		return "NULL"
	case len(value) > maxValueChars:
		return fmt.Sprintf("%.*q... (%d bytes)", maxValueChars, value, len(value))
	}
	return fmt.Sprintf("%q", value)
}
