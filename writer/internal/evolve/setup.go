package evolve

import (
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// SetupTable is what a target has planned for one topic's table, under [ForSetup].
type SetupTable struct {
	// Name is the same for all topics that share the table.
	Name   string
	Exists bool
	Steps  []Step
	DDL    DDL
}

// SetupStatements returns the statements that create and alter the plans' tables. A table that several topics share is
// created for the first, and then gets the columns that only the others have.
func SetupStatements(plans []writer.Plan, inspect func(writer.Plan) (SetupTable, error)) (statements []string, err error) {
	created := map[string][]change.Column{}
	for _, plan := range plans {
		table, err := inspect(plan)
		if change.ReasonOf(err) == change.TableVanished {
			continue // a new table would hide that the earlier rows are gone
		}
		if err != nil {
			return nil, err
		}
		if len(table.Steps) == 0 {
			continue
		}
		if have, shared := created[table.Name]; shared {
			for _, column := range plan.Shape.Columns {
				if !slices.ContainsFunc(have, func(c change.Column) bool { return strings.EqualFold(c.Name, column.Name) }) {
					statements = append(statements, table.DDL.Add([]change.Column{column}))
					have = append(have, column)
				}
			}
			created[table.Name] = have
			continue
		}
		for _, step := range table.Steps {
			statements = append(statements, step.Statement)
		}
		if !table.Exists {
			created[table.Name] = slices.Clone(plan.Shape.Columns)
		}
	}
	return statements, nil
}

// Distinct keeps the first of each statement. Statements repeat because tables share schemas, and topics may share tables.
func Distinct(statements []string) (distinct []string) {
	seen := map[string]bool{}
	for _, statement := range statements {
		if !seen[statement] {
			distinct = append(distinct, statement)
		}
		seen[statement] = true
	}
	return distinct
}

// Script joins statements for a person to paste.
func Script(statements []string) string { return strings.Join(statements, "; ") + ";" }

// OneLine replaces each run of white space with a space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
