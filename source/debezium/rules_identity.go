package debezium

import (
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/source"
)

func (s *Setup) identityProblems() (problems []Problem) {
	for _, t := range s.Tables {
		if t.IsUnlogged || s.table(t.Root) != nil {
			continue
		}
		if problem := s.identityFix(t); problem.Cause != "" {
			problems = append(problems, problem)
		}
		if t.KeyIsDeferrable {
			problems = append(problems, Problem{
				Table: t.Name, Advice: "at the source, create the key again without DEFERRABLE",
				Cause: fmt.Sprintf("the primary key of %q is deferrable, so a statement that gives a row another's key loses that row", t.Name),
			})
		}
	}
	return problems
}

// identityFix returns the problem with a table's replica identity, which is zero if there is none. Each partition logs by its own.
func (s *Setup) identityFix(t Table) Problem {
	problem, large := Problem{Table: t.Name}, s.withoutPlaceholder(t)
	family := []source.LoggedTable{t.LoggedTable}
	if t.IsPartitioned {
		family = s.family(t.Name)
	}
	identity := "FULL"
	// A row filter or a column list must go with the identity, so the key may not do.
	if t.HasPrimaryKey && !t.KeyIsDeferrable && large == nil && !s.isFiltered(family) {
		identity = "DEFAULT"
	}
	for _, part := range family {
		switch {
		case part.Identity == source.NoIdentity:
			problem.Cause = fmt.Sprintf("%q has no replica identity, so once it is published its updates and deletes are refused or lost", t.Name)
		case part.Identity == source.OtherIdentity:
			problem.Cause = fmt.Sprintf("the replica identity of %q is not its primary key, so a delete or a key change leaves the old row", t.Name)
		case part.Identity == source.KeyIdentity && large != nil:
			problem.Cause = "a large value that an update does not change arrives as NULL, in " + Some(large)
		default:
			continue
		}
		problem.SQL = append(problem.SQL, "ALTER TABLE "+s.quoteTable(part.Name)+" REPLICA IDENTITY "+identity)
	}
	if problem.SQL != nil && identity == "FULL" {
		if obstacle := s.fullIdentityObstacle(t.Name); obstacle != "" {
			problem.SQL, problem.Advice = nil, obstacle
		}
	}
	return problem
}

func (s *Setup) isFiltered(family []source.LoggedTable) bool {
	return slices.ContainsFunc(s.Catalog.Publications, func(p source.Publication) bool {
		return slices.ContainsFunc(family, func(t source.LoggedTable) bool {
			return p.Tables[t.Name].HasRowFilter || p.Tables[t.Name].Columns != nil
		})
	})
}

// fullIdentityObstacle returns what must be done before a table may have REPLICA IDENTITY FULL, or "". PostgreSQL accepts the
// identity regardless, and then refuses every update and delete, because a publication lacks one of its columns.
func (s *Setup) fullIdentityObstacle(name source.Name) string {
	const why = "REPLICA IDENTITY FULL would make the source refuse the table's updates, so first "
	for _, t := range s.family(name) {
		if slices.ContainsFunc(t.Columns, func(c source.LoggedColumn) bool { return c.IsVirtual }) {
			return why + "replace its virtual generated columns by stored ones"
		}
		hasStored := s.canPublishStoredColumns() && slices.ContainsFunc(t.Columns, func(c source.LoggedColumn) bool { return c.IsStored })
		for _, p := range s.Catalog.Publications {
			switch {
			case p.Tables[t.Name].Columns != nil:
				return why + fmt.Sprintf("remove its column list from the publication %q", p.Name)
			case hasStored && !p.HasStoredColumns && (publishes(p, t) || p.Name == s.Settings.Publication()):
				return why + "at the source, run: ALTER PUBLICATION " + s.quote(p.Name) + " SET (publish_generated_columns = stored);"
			}
		}
	}
	return ""
}

// publishingObstacle returns what must be done before a table is published, or its updates would be refused.
func (s *Setup) publishingObstacle(t Table) string {
	switch t.Identity {
	case source.NoIdentity:
		return s.identityFix(t).Advice
	case source.FullIdentity:
		return s.fullIdentityObstacle(t.Name)
	default:
		return ""
	}
}

var (
	isLargeWithoutPlaceholder = ofType("vector halfvec sparsevec geometry geography varbit path polygon")
	hasPlaceholderInArray     = ofType("text varchar bpchar bytea json jsonb uuid int4 int8 date")
)

// withoutPlaceholder names the columns for whose unchanged TOAST values Debezium sends NULL.
func (s *Setup) withoutPlaceholder(t Table) (names []string) {
	binary := s.Settings.Mode("binary.handling.mode", "bytes")
	for _, c := range t.Columns {
		var isLost bool
		switch {
		case c.IsVirtual, isNeverSent(&t, c):
		case c.Type == "bytea":
			isLost = binary != "bytes" && (c.IsArray || binary != "hex")
		case c.IsArray:
			isLost = !hasPlaceholderInArray(&t, c) || c.Type == "date" && s.Settings.Mode(timeMode, "") == "isostring"
		default:
			isLost = isLargeWithoutPlaceholder(&t, c)
		}
		if isLost {
			names = append(names, t.Name.String()+"."+c.Name)
		}
	}
	return names
}
