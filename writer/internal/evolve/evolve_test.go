package evolve

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

type plainDDL struct{}

func (plainDDL) Add(columns []change.Column) string { return "ADD " + columns[0].Name }
func (plainDDL) Rename(column, to string) string    { return "RENAME " + column + " " + to }
func (plainDDL) Retype(string, change.Type) string  { return "RETYPE" }
func (plainDDL) AllowNull(column string) string     { return "RELAX " + column }

func TestEveryColumnIsMatchedAloneOrAddedOrBlocks(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.StringMatching("[aA][bB]?"), 1, 5, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		table, shape, stored := Table{DDL: plainDDL{}}, &change.Shape{}, names.Draw(t, "table")
		for _, name := range stored {
			table.Columns = append(table.Columns, Column{Name: name})
		}
		for _, name := range names.Draw(t, "events") {
			shape.Columns = append(shape.Columns, change.Column{Name: name})
		}
		plan := Decide(table, writer.Route{Former: []string{}}, shape)
		for index, at := range plan.Matches {
			name := shape.Columns[index].Name
			added := slices.ContainsFunc(plan.Steps, func(s Step) bool { return s.Statement == "ADD "+name })
			blocks := slices.ContainsFunc(plan.Findings.Of(change.Block), func(f change.Finding) bool { return f.Column == name })
			exact := slices.Index(stored, name)
			switch {
			case exact >= 0 && at != exact:
				t.Fatalf("%q misses its exact match", name)
			case at < 0 && added == blocks:
				t.Fatalf("%q has no column; added: %t, blocks: %t", name, added, blocks)
			case at >= 0 && (!strings.EqualFold(stored[at], name) || slices.Index(plan.Matches, at) != index):
				t.Fatalf("%q lands on %q, which is another's", name, stored[at])
			}
		}
	})
}

func TestWider(t *testing.T) {
	decimal := func(precision, scale int) change.Type {
		return change.Type{Kind: change.Decimal, Precision: precision, Scale: scale}
	}
	text := func(length int, native string) change.Type {
		return change.Type{Kind: change.Text, Length: length, Native: native}
	}
	timestamp := func(digits int) change.Type { return change.Type{Kind: change.Timestamp, Scale: digits} }
	integer := change.SignedInteger
	for name, c := range map[string]struct{ from, to, want change.Type }{
		"array":                 {change.ArrayOf(decimal(9, 0)), change.ArrayOf(decimal(4, 1)), change.ArrayOf(decimal(10, 1))},
		"integer gains a scale": {decimal(5, 2), integer(32), decimal(12, 2)},
		"longer varchar":        {text(9, ""), text(5, ""), text(9, "")},
		"known text":            {text(0, "text"), text(5, ""), text(0, "")},
		"any string":            {from: text(0, ""), to: text(5, "")},
		"shorter varchar":       {from: text(3, "varchar"), to: text(5, "")},
		"unsigned":              {from: integer(64), to: change.Type{Kind: change.Integer, Max: math.MaxUint32}},
		"tinyint":               {from: integer(16), to: integer(8)},
		"unbounded decimal":     {from: decimal(9, 2), to: decimal(0, 16383)},
		"four digits":           {from: timestamp(6), to: timestamp(4)},
		"nanoseconds":           {from: timestamp(9), to: timestamp(6)},
	} {
		got, widens := Wider(c.from, c.to)
		if widens != (c.want.Kind != change.Unknown) || (widens && (got.String() != c.want.String() || got.Length != c.want.Length)) {
			t.Errorf("%s: got %+v (%t), want %+v", name, got, widens, c.want)
		}
	}
}
