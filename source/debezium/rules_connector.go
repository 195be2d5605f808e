package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

var skipsErrors = []string{"warn", "skip", "ignore"}

// lossyModes lose changes whatever the tables are. None is a default.
var lossyModes = []struct {
	setting    string
	lossy      []string
	safe, loss string
}{
	{"errors.tolerance", []string{"all"}, "none", "a change that cannot be converted or sent is dropped"},
	{"event.processing.failure.handling.mode", skipsErrors, "fail", "a change that cannot be processed is dropped"},
	{"event.deserialization.failure.handling.mode", skipsErrors, "fail", "a change that cannot be read is dropped"},
	{"inconsistent.schema.handling.mode", skipsErrors, "fail", "the changes to a table that the connector does not know are dropped"},
	{"schema.history.internal.skip.unparseable.ddl", []string{"true"}, "false", "changes can be read with outdated columns"},
	{"slot.drop.on.stop", []string{"true"}, "false", "the changes made while the connector is stopped are lost"},
	{"snapshot.mode", []string{"initial_only"}, "initial", "no change is sent after the snapshot"},
	{"snapshot.mode", []string{"no_data", "never", "schema_only"}, "initial", "the rows from before the connector's first start are not sent"},
}

func (s *Setup) connectorProblems() (problems []Problem) {
	if s.Settings == nil {
		return nil
	}
	for _, rule := range lossyModes {
		if mode := s.Settings.Mode(rule.setting, ""); slices.Contains(rule.lossy, mode) {
			problems = append(problems, Problem{
				Cause:    fmt.Sprintf("under the connector's %s=%s, %s", rule.setting, mode, rule.loss),
				Settings: connect.Settings{rule.setting: rule.safe},
			})
		}
	}
	return slices.Concat(problems, s.skippedOperations(), s.flattening(), s.otherPlaceholder(), s.missingHeartbeats())
}

// wantsTruncates is false for an unknown make of database, since most of Debezium's other connectors have none.
func (s *Setup) wantsTruncates() bool {
	return s.Server.Kind != "" && (len(s.Tables) == 0 || slices.ContainsFunc(s.Tables, func(t Table) bool { return !t.IgnoresTruncates }))
}

func (s *Setup) skippedOperations() []Problem {
	skipped := strings.Split(strings.ReplaceAll(s.Settings.Mode("skipped.operations", "t"), " ", ""), ",")
	var lost []string
	for _, operation := range [][2]string{{"c", "inserts"}, {"u", "updates"}, {"d", "deletes"}, {"t", "truncates"}} {
		if slices.Contains(skipped, operation[0]) && (operation[0] != "t" || s.wantsTruncates()) {
			lost = append(lost, operation[1])
		}
	}
	if lost == nil {
		return nil
	}
	return []Problem{{
		Cause: "the connector does not send " + strings.Join(lost, " or "), Settings: connect.Settings{"skipped.operations": "none"},
	}}
}

func (s *Setup) flattening() (problems []Problem) {
	for _, name := range s.Settings.Items("transforms") {
		key := "transforms." + name + "."
		if s.Settings[key+"type"] != connect.Flattener {
			continue
		}
		if s.wantsTruncates() && len(s.Tables) > 0 {
			problems = append(problems, Problem{
				Cause:  fmt.Sprintf("the connector's transform %q drops truncates", name),
				Advice: "remove it, and set `events: debezium`  or, if no table is ever truncated, set `truncate: ignore` under tables",
			})
		}
		if s.Settings.DropsDeletes(name) {
			problems = append(problems, Problem{
				Cause:    fmt.Sprintf("the connector's transform %q drops deletes", name),
				Settings: connect.Settings{key + "delete.tombstone.handling.mode": "tombstone"},
			})
		}
		if columns := s.columnsWhere(hasReplaceableNull); columns != nil && s.Settings.Mode(key+replacesNull, "true") == "true" {
			problems = append(problems, Problem{
				Cause:    fmt.Sprintf("the connector's transform %q can send the default in place of NULL, in %s", name, Some(columns)),
				Settings: connect.Settings{key + replacesNull: "false"},
			})
		}
	}
	return problems
}

func (s *Setup) otherPlaceholder() []Problem {
	const setting, standard = "unavailable.value.placeholder", "__debezium_unavailable_value"
	sent := s.Settings.Name(setting, standard)
	at := slices.IndexFunc(s.Tables, func(t Table) bool {
		return cmp.Or(t.Placeholder, standard) != sent && t.Identity != source.FullIdentity
	})
	if !s.isPostgreSQL() || sent == "" || at < 0 {
		return nil
	}
	return []Problem{{
		Cause: "the connector's " + setting + " is not the config's unavailable_value_placeholder, " +
			"so it is stored in place of an unchanged value",
		Settings: connect.Settings{setting: cmp.Or(s.Tables[at].Placeholder, standard)},
	}}
}

// missingHeartbeats asks for a query too, since a heartbeat alone says nothing of the connector's place in the source's log.
func (s *Setup) missingHeartbeats() []Problem {
	const interval, query = "heartbeat.interval.ms", "heartbeat.action.query"
	problem := Problem{
		Cause:      "the connector's heartbeats do not write to the source's log, so nothing shows that it keeps up with an idle source",
		IsHarmless: true, Settings: connect.Settings{},
	}
	if milliseconds, err := strconv.Atoi(s.Settings.Mode(interval, "0")); err == nil && milliseconds <= 0 {
		problem.Settings[interval] = "5000"
	}
	switch {
	case s.Settings.Mode(query, "") != "":
	case s.isPostgreSQL():
		problem.Settings[query] = "SELECT pg_logical_emit_message(true, 'heartbeat', '')"
	default:
		s.addHeartbeatTable(&problem, query)
	}
	if s.Server.Kind == "" || len(problem.Settings) == 0 {
		return nil
	}
	return []Problem{problem}
}
