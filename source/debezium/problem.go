package debezium

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

// Problem is a rule that fires. Its texts hold no value of a row, and no secret.
type Problem struct {
	// Stops says that no change arrives at all.
	Stops bool
	// IsHarmless marks one that has not made any row wrong.
	IsHarmless bool
	// IsLimit marks a loss of rare values that nothing avoids.
	IsLimit bool
	// Table is zero unless the problem is about one table.
	Table source.Name
	Cause string

	// SQL and Settings are the fix, and are safe to apply unread. Advice is what takes a person's choice.
	SQL      []string
	Settings connect.Settings
	Advice   string
}

// Finding words the problem for `tailrace check`.
func (p Problem) Finding() change.Finding {
	var steps, lines []string
	if p.SQL != nil {
		steps = append(steps, "at the source, run: "+strings.Join(p.SQL, "; ")+";")
	}
	for _, setting := range slices.Sorted(maps.Keys(p.Settings)) {
		lines = append(lines, "`"+setting+"="+p.Settings[setting]+"`")
	}
	if lines != nil {
		steps = append(steps, "give the connector "+strings.Join(lines, " and "))
	}
	if p.Advice != "" {
		steps = append(steps, p.Advice)
	}
	finding := change.Finding{Severity: change.Warning, Cause: p.Cause, Remedy: strings.Join(steps, "  then ")}
	if p.Stops {
		finding.Severity = change.Block
	}
	return finding
}

// Some lists the first few names in quotes, and counts the rest.
func Some(names []string) string {
	const shown = 5
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
}

// LeaveOut is the advice to stop reading topics.
func LeaveOut(topics ...string) string {
	return `add to kafka.topics: "!` + strings.Join(topics, `", "!`) + `"`
}

func (t *Table) orLeaveOut() string {
	if t.Topic == "" {
		return ""
	}
	return "  or " + LeaveOut(t.Topic)
}
