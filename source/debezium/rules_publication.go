package debezium

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
)

// publications returns the connector's publication. If that is not known, it returns those that have a replicated table.
func (s *Setup) publications() []source.Publication {
	name := s.Settings.Publication()
	return slices.DeleteFunc(slices.Clone(s.Catalog.Publications), func(p source.Publication) bool {
		if s.Settings != nil {
			return p.Name != name
		}
		return len(s.Catalog.Publications) > 1 && !slices.ContainsFunc(s.Tables, func(t Table) bool { return publishes(p, t.LoggedTable) })
	})
}

func publishes(p source.Publication, table source.LoggedTable) bool {
	_, hasTable := p.Tables[table.Name]
	_, hasRoot := p.Tables[table.Root]
	return hasTable || hasRoot
}

func (s *Setup) publicationProblems() []Problem {
	publications := s.publications()
	switch {
	case len(publications) > 1:
		return []Problem{{
			Cause:      "several publications have the tables, so it is not known which one to check",
			IsHarmless: true, Advice: "set source.connector",
		}}
	case len(publications) == 0 && s.Settings.Publication() != "":
		return append(s.generatedColumns(nil), s.missingPublication())
	case len(publications) == 0:
		return nil
	}
	p := publications[0]
	alter := "ALTER PUBLICATION " + s.quote(p.Name)
	problems := slices.Concat(s.partitions(p), s.generatedColumns(&p))
	omitted := slices.DeleteFunc(slices.Clone(p.Omits), func(operation string) bool { return operation == "truncate" && !s.wantsTruncates() })
	if len(omitted) > 0 {
		problems = append(problems, Problem{
			Cause: fmt.Sprintf("the publication %q leaves out %ss", p.Name, strings.Join(omitted, "s and ")),
			SQL:   []string{alter + " SET (publish = 'insert, update, delete, truncate')"},
		})
	}
	for _, t := range s.Tables {
		published, table := p.Tables[t.Name], "TABLE ONLY "+s.quoteTable(t.Name)
		hasPart := func(part source.LoggedTable) bool { return publishes(p, part) }
		switch {
		case t.IsUnlogged:
		case !publishes(p, t.LoggedTable) && !slices.ContainsFunc(s.family(t.Name), hasPart):
			problems = append(problems, s.unpublished(p, t))
		case published.HasRowFilter || slices.ContainsFunc(t.Columns, func(c source.LoggedColumn) bool { return published.Omits(c.Name) }):
			// The filter may be meant to hide something, so this is no fix to apply unread.
			problems = append(problems, Problem{
				Table: t.Name, Cause: fmt.Sprintf("the publication %q has only some rows or columns of %q, "+
					"and those of a snapshot that it leaves out never change", p.Name, t.Name),
				Advice: fmt.Sprintf("unless that is meant, at the source, run: BEGIN; %s DROP %s; %[1]s ADD %s; COMMIT;", alter, table),
			})
		}
	}
	return problems
}

func (s *Setup) unpublished(p source.Publication, t Table) Problem {
	problem := Problem{Table: t.Name, Cause: fmt.Sprintf("the publication %q lacks %q, so its changes are not sent", p.Name, t.Name)}
	if obstacle := s.publishingObstacle(t); obstacle != "" {
		problem.Advice = obstacle + t.orLeaveOut()
		return problem
	}
	// Without an identity, a published table refuses updates.
	problem.SQL = append(s.identityFix(t).SQL, "ALTER PUBLICATION "+s.quote(p.Name)+" ADD TABLE ONLY "+s.quoteTable(t.Name))
	return problem
}

func (s *Setup) missingPublication() Problem {
	var statements, tables []string
	for _, t := range s.Tables {
		if !t.IsUnlogged && s.table(t.Root) == nil && s.publishingObstacle(t) == "" {
			statements, tables = append(statements, s.identityFix(t).SQL...), append(tables, "ONLY "+s.quoteTable(t.Name))
		}
	}
	isPublishable := func(t source.LoggedTable) bool { return !t.IsUnlogged && t.Root == source.Name{} }
	name, scope, options := s.Settings.Publication(), " FOR ALL TABLES", "publish_via_partition_root = true"
	switch count := len(slices.DeleteFunc(slices.Clone(s.Catalog.Tables), func(t source.LoggedTable) bool { return !isPublishable(t) })); {
	case len(tables) == count:
	case tables == nil:
		scope = ""
	default:
		scope = " FOR TABLE " + strings.Join(tables, ", ")
	}
	if s.canPublishStoredColumns() {
		options += ", publish_generated_columns = stored"
	}
	return Problem{
		Cause: fmt.Sprintf("the source lacks the connector's publication %q", name),
		SQL:   append(statements, "CREATE PUBLICATION "+s.quote(name)+scope+" WITH ("+options+")"),
	}
}

// partitions finds the topics that get a snapshot of a partitioned table and none of its changes.
func (s *Setup) partitions(p source.Publication) (problems []Problem) {
	for _, t := range s.Tables {
		if !t.IsPartitioned || s.table(t.Root) != nil {
			continue
		}
		var topics []string
		for _, part := range s.Tables {
			if part.Root == t.Name && part.HasTopic {
				topics = append(topics, part.Topic)
			}
		}
		switch {
		case !p.ViaRoot:
			problems = append(problems, Problem{
				Table: t.Name, Cause: fmt.Sprintf("the publication %q sends the changes of %q to its partitions' topics, "+
					"so its own has only the snapshot", p.Name, t.Name),
				SQL: []string{"ALTER PUBLICATION " + s.quote(p.Name) + " SET (publish_via_partition_root = true)"},
			})
		case topics != nil:
			problems = append(problems, Problem{
				Table: t.Name, Cause: fmt.Sprintf("the changes of %q go to its own topic, so those of its partitions get none", t.Name),
				Advice: LeaveOut(topics...), IsHarmless: true,
			})
		}
	}
	return problems
}

// generatedColumns takes nil for a publication that has yet to be created.
func (s *Setup) generatedColumns(p *source.Publication) (problems []Problem) {
	const cause = "a generated column is in a snapshot and in no change, so it is outdated or NULL, in "
	canPublish := s.canPublishStoredColumns()
	unsendable := s.columnsWhere(func(_ *Table, c source.LoggedColumn) bool { return c.IsVirtual || c.IsStored && !canPublish })
	if unsendable != nil {
		problems = append(problems, Problem{
			Cause: cause + Some(unsendable), Advice: "set `drop: true` for the column, and compute it in the target if it is needed",
		})
	}
	unsent := s.columnsWhere(func(t *Table, c source.LoggedColumn) bool {
		return c.IsStored && canPublish && p != nil && !p.HasStoredColumns && p.Tables[t.Name].Columns == nil
	})
	if unsent != nil {
		problems = append(problems, Problem{
			Cause: cause + Some(unsent), SQL: []string{"ALTER PUBLICATION " + s.quote(p.Name) + " SET (publish_generated_columns = stored)"},
		})
	}
	return problems
}
