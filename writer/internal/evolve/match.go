package evolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// match fills Matches, and returns the indexes of the shape's columns that the table lacks. Exact names come first, so
// that a match by letter case never takes another's column.
func (p *planner) match() (missing []int) {
	for _, from := range p.shape.Columns {
		p.plan.Matches = append(p.plan.Matches, slices.IndexFunc(p.table.Columns, func(c Column) bool { return c.Name == from.Name }))
	}
	exact := slices.Clone(p.plan.Matches)
	for index, from := range p.shape.Columns {
		if exact[index] >= 0 {
			continue
		}
		var alike []int
		for at, to := range p.table.Columns {
			if strings.EqualFold(to.Name, from.Name) && !slices.Contains(exact, at) {
				alike = append(alike, at)
			}
		}
		switch {
		case len(alike) == 0 && p.blockTakenOver(from):
		case len(alike) == 0:
			missing = append(missing, index)
		case len(alike) > 1:
			first := p.table.Columns[alike[0]].Name
			p.block(from.Name,
				fmt.Sprintf("the table's columns %q and %q both differ from it only in letter case", first, p.table.Columns[alike[1]].Name),
				"say which is meant, as in "+mapping(from, first))
		case slices.Contains(p.plan.Matches, alike[0]):
			rival, to := p.shape.Columns[slices.Index(p.plan.Matches, alike[0])], p.table.Columns[alike[0]]
			p.block(from.Name, fmt.Sprintf("it and %q both differ from the table's column %q only in letter case", rival.Name, to.Name),
				"give it a column of its own: "+p.table.DDL.Add([]change.Column{from})+";")
		default:
			p.plan.Matches[index] = alike[0]
		}
	}
	return missing
}

// blockTakenOver stops a new column from taking, by its exact name, the table's column that holds another's values
// because it matched that one by letter case.
func (p *planner) blockTakenOver(from change.Column) bool {
	at := slices.IndexFunc(p.table.Columns, func(c Column) bool {
		return strings.EqualFold(c.Name, from.Name) && !slices.Contains(p.route.Former, c.Name)
	})
	if at < 0 || !slices.Contains(p.route.Former, from.Name) {
		return false
	}
	taken := p.table.Columns[at].Name
	p.block(from.Name, fmt.Sprintf("its values are in the table's column %q, and the events have gained a column of just that name", taken),
		p.table.DDL.Rename(taken, from.Name)+";")
	return true
}

func mapping(from change.Column, onto string) string {
	return from.Setting(fmt.Sprintf("name: %q", onto))
}

// unwritten returns the table's columns that the events could fill and do not.
func (p *planner) unwritten() (columns []Column) {
	for at, column := range p.table.Columns {
		if !p.shape.KeyOnly && !column.Generated && !slices.Contains(p.plan.Matches, at) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (p *planner) wasSent(name string) bool {
	return slices.ContainsFunc(p.route.Former, func(former string) bool { return strings.EqualFold(former, name) })
}

// formerNames returns the columns that a missing one may be under another name.
func (p *planner) formerNames(missing []int, unwritten []Column) (candidates []Column) {
	if p.shape.FieldsVary {
		return nil
	}
	var gained, wasWritten bool
	for _, index := range missing {
		if column := p.shape.Columns[index]; !column.Added {
			// If the table has lost it, the table's column may have been renamed while these events were on their way.
			gained, wasWritten = true, wasWritten || p.wasSent(column.Name)
		}
	}
	for _, column := range unwritten {
		if gained && (p.route.Former == nil || wasWritten || p.wasSent(column.Name)) {
			candidates = append(candidates, column)
		}
	}
	return candidates
}

// blockRename leaves the choice to a person, because adding a renamed column would leave its values under the old name.
func (p *planner) blockRename(missing []int, candidates []Column) {
	var names []string
	var relax string
	for _, old := range candidates {
		names = append(names, fmt.Sprintf("%q", old.Name))
		if statement := p.table.DDL.AllowNull(old.Name); old.Required && statement != "" {
			relax += " " + statement + ";"
		}
	}
	gained := 0
	for _, index := range missing {
		column := p.shape.Columns[index]
		if column.Added {
			p.add([]int{index})
			continue
		}
		old := candidates[min(gained, len(candidates)-1)].Name // columns keep their order, so this is the likeliest
		gained++
		p.block(column.Name,
			fmt.Sprintf("the events have this column and the table does not; it may be a new name for %s, which the events lack",
				strings.Join(names, " or ")),
			fmt.Sprintf("if it is, set %s  or rename the table's column: %s;  if it is not: %s;%s",
				mapping(column, old), p.table.DDL.Rename(old, column.Name), p.table.DDL.Add([]change.Column{column}), relax))
	}
}

// blockSwap leaves the choice to a person, because going on would leave the right values in a column that events no longer
// have. Both remedies keep every value, and leave the table without a column of the successor's name.
func (p *planner) blockSwap() bool {
	swap := p.route.Swap
	if swap == nil {
		return false
	}
	column, successor := p.named(swap.Column), p.named(swap.Successor)
	if column == nil || successor == nil {
		return false
	}
	ddl := p.table.DDL
	setAside := func(c *Column, name string) (statements string) {
		if relax := ddl.AllowNull(c.Name); c.NotNull && relax != "" {
			statements = relax + "; "
		}
		for p.named(name) != nil {
			name += "_"
		}
		return statements + ddl.Rename(c.Name, name) + ";"
	}
	p.block(swap.Column,
		fmt.Sprintf("the events have lost %q, which may have taken this column's name, so that older rows have its values there", swap.Successor),
		fmt.Sprintf("if it has: %s %s;  if the source has only dropped it: %s",
			setAside(column, swap.Aside), ddl.Rename(successor.Name, column.Name), setAside(successor, "former_"+successor.Name)))
	return true
}

func (p *planner) named(name string) *Column {
	at := change.IndexByName(p.table.Columns, name, func(c Column) string { return c.Name })
	if at < 0 {
		return nil
	}
	return &p.table.Columns[at]
}
