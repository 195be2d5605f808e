package postgres

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
)

// alterer builds the statements that change one table.
type alterer struct {
	name  string // quoted
	found relation
	types typeChooser
}

func (a alterer) columns() []evolve.Column {
	columns := make([]evolve.Column, len(a.found.columns))
	for i, c := range a.found.columns {
		columns[i] = evolve.Column{
			Name: c.name, TypeName: c.declared, Holds: c.holds, Generated: c.generated, NotNull: c.notNull, Required: c.required,
		}
	}
	return columns
}

func (a alterer) Add(columns []change.Column) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = "ADD COLUMN " + a.types.definition(column)
	}
	return "ALTER TABLE " + a.name + " " + strings.Join(parts, ", ")
}

func (a alterer) Rename(column, to string) string {
	return "ALTER TABLE " + a.name + " RENAME COLUMN " + quote(column) + " TO " + quote(to)
}

func (a alterer) Retype(name string, to change.Type) string {
	c, _ := a.found.column(name)
	if c.dependent != "" || a.types.typeFor(to) == c.declared || (c.identity && to.Kind != change.Integer) {
		return ""
	}
	return a.retypeSQL(c, to)
}

var collatable = regexp.MustCompile(`^(text|character|citext)`)

func (a alterer) retypeSQL(c column, to change.Type) string {
	statement := fmt.Sprintf("ALTER TABLE %s ALTER %s TYPE %s", a.name, quote(c.name), a.types.typeFor(to))
	if c.collation != "" && collatable.MatchString(a.types.typeFor(to)) { // or it would be reset
		statement += " COLLATE " + c.collation
	}
	if c.holds.Kind == change.Bool && to.Kind != change.Text { // the one number that a boolean casts to, and only when asked
		statement += " USING " + quote(c.name) + "::integer"
	}
	if from := innermost(c.holds); (from == change.Float32 || from == change.Float64) && innermost(to) == change.Decimal {
		statement += " USING " + quote(c.name) + "::text::" + a.types.typeFor(to) // The direct cast drops the last digits.
	}
	return statement
}

func innermost(t change.Type) change.Kind {
	if t.Kind == change.Array {
		return innermost(*t.Elem)
	}
	return t.Kind
}

func (a alterer) AllowNull(name string) string {
	c, _ := a.found.column(name)
	if c.identity || slices.ContainsFunc(a.found.keyIndexes, func(i keyIndex) bool { return i.Primary && slices.Contains(i.Columns, name) }) {
		return ""
	}
	return a.allowNullSQL(c)
}

func (a alterer) allowNullSQL(c column) string {
	return "ALTER TABLE " + a.name + " ALTER " + quote(c.name) + " DROP NOT NULL"
}

// widening is the remedy for a value that a column does not hold.
func (a alterer) widening(from change.Type, c column) string {
	if wide, ok := evolve.Wider(from, c.holds); ok {
		from = wide
	}
	switch {
	case c.enum != "":
		return fmt.Sprintf("add the source's new label: ALTER TYPE %s ADD VALUE '...';", c.enum)
	case a.types.typeFor(from) == c.declared:
		return ""
	case c.dependent != "":
		return fmt.Sprintf("the column's type is tied to %s; free it, then: %s;", c.dependent, a.retypeSQL(c, from))
	}
	return a.retypeSQL(c, from) + ";"
}
