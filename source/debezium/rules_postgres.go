package debezium

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

// logProblems leaves a standby alone, since its settings and slots are not those of the primary.
func (s *Setup) logProblems() []Problem {
	switch {
	case s.Server.IsStandby:
		return nil
	case s.Catalog.Variables["wal_level"] != "logical":
		return []Problem{{
			Cause: "the source's wal_level is not logical", Stops: true,
			SQL: []string{"ALTER SYSTEM SET wal_level = logical"}, Advice: "restart the server",
		}}
	case s.isPlanned:
		return nil
	}
	return s.slotProblems()
}

// createAgain gets rid of a connector's offsets, which a new slot does not reach back to.
const createAgain = "create the connector again under another name, with the same topic.prefix (docs/source.md#after-a-lost-slot)"

// slotProblems looks at all of the database's slots, unless the connector names its own.
func (s *Setup) slotProblems() (problems []Problem) {
	slots, missing := s.Slots, "the source has no logical replication slot"
	if name := s.Settings.Name("slot.name", "debezium"); s.Settings != nil && name != "" {
		slots = slices.DeleteFunc(slices.Clone(slots), func(slot source.Slot) bool { return slot.Name != name })
		missing = fmt.Sprintf("the source lacks the connector's replication slot %q", name)
	}
	if len(slots) == 0 {
		return []Problem{{
			Cause:  missing + ", so its changes are not kept for a connector",
			Advice: "start the connector; if it has run before, " + createAgain + "; if it runs, point source.url at the server that it reads",
		}}
	}
	for _, slot := range slots {
		switch {
		case slot.IsLost:
			problems = append(problems, Problem{
				Cause:  fmt.Sprintf("the replication slot %q is lost: the source has removed changes that were not read", slot.Name),
				Stops:  !slices.ContainsFunc(slots, func(other source.Slot) bool { return !other.IsLost }),
				SQL:    []string{"SELECT pg_drop_replication_slot('" + slot.Name + "')"}, // such a name has only letters, digits and _
				Advice: createAgain,
			})
		case !slot.IsActive:
			problems = append(problems, Problem{
				Cause: fmt.Sprintf("nothing reads the replication slot %q, so the source keeps its log for it", slot.Name), IsHarmless: true,
				Advice: "start its connector, or wait for that to finish its snapshot; drop the slot if it is no longer needed",
			})
		}
	}
	return problems
}

// snapshotProblems are about the rows that a snapshot has and the stream does not, or the other way round.
func (s *Setup) snapshotProblems() (problems []Problem) {
	var secured []string
	user := s.Settings.Name("database.user", "")
	isExempt := slices.Contains(s.Catalog.Roles, source.Role{Name: user, BypassesRowSecurity: true})
	for _, t := range s.Tables {
		if t.IsUnlogged {
			problems = append(problems, Problem{
				Table: t.Name, Cause: fmt.Sprintf("the table %q is unlogged, so its changes are never sent", t.Name),
				Advice: "at the source, run: ALTER TABLE " + s.quoteTable(t.Name) + " SET LOGGED;" + t.orLeaveOut(),
			})
		}
		if t.IsPartitioned && t.Root == (source.Name{}) {
			problems = append(problems, Problem{
				Cause: fmt.Sprintf("attaching, detaching, dropping or truncating a partition of %q sends no event", t.Name), IsLimit: true,
			})
		}
		if _, isOverridden := s.Settings.SnapshotStatement(t.Name); t.IsInherited && s.Settings != nil && !isOverridden {
			problems = append(problems, s.inheritedRows(t.Name))
		}
		if t.HasRowSecurity && t.ExemptOwner != user {
			secured = append(secured, t.Name.String())
		}
	}
	if secured != nil && user != "" && !isExempt {
		problems = append(problems, Problem{
			Cause: "row security can hide rows from the connector's snapshot, in " + Some(secured),
			SQL:   []string{"ALTER ROLE " + s.quote(user) + " BYPASSRLS"},
		})
	}
	return problems
}

var plainName = regexp.MustCompile(`^\w+\.\w+$`)

func (s *Setup) inheritedRows(table source.Name) Problem {
	item := table.String()
	if !plainName.MatchString(item) {
		item = s.quoteTable(table)
	}
	problem := Problem{
		Table: table, Cause: fmt.Sprintf("the snapshot of %q has the rows of the tables that inherit from it, which then never change", table),
		Settings: connect.Settings{
			connect.SnapshotOverrides:              s.withItem(connect.SnapshotOverrides, item),
			connect.SnapshotOverrides + "." + item: "SELECT * FROM ONLY " + s.quoteTable(table),
		},
	}
	if strings.Contains(item, ",") { // the list cannot hold it
		problem.Settings, problem.Advice = nil, "give the table a name without a comma"
	}
	return problem
}
