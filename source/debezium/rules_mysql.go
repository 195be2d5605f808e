package debezium

import (
	"fmt"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

// binlogVariables must have these values, where the server knows them.
var binlogVariables = []struct{ name, value, loss string }{
	{"binlog_format", "ROW", "changes are logged as statements, which Debezium cannot apply"},
	{"binlog_row_image", "FULL", "an update lacks columns"},
	{"binlog_row_value_options", "", "an update of a JSON value is logged in part, which Debezium skips"},
	{"log_bin_compress", "OFF", "Debezium cannot read compressed changes"},
}

func (s *Setup) binlogProblems() (problems []Problem) {
	variables := s.Catalog.Variables
	// MySQL 9.6 has this variable, and logs what foreign keys do unless it is on.
	if variables["innodb_native_foreign_keys"] != "OFF" {
		problems = s.cascades()
	}
	if s.Server.IsStandby { // its settings may not be those of the primary
		return problems
	}
	if variables["log_bin"] != "ON" {
		problems = append(problems, Problem{
			Cause: "the source has no binlog", Stops: true, Advice: "add log_bin to the server's option file, and restart it",
		})
	}
	for _, wanted := range binlogVariables {
		value, exists := variables[wanted.name]
		if !exists || strings.EqualFold(value, wanted.value) {
			continue
		}
		set, advice := "SET PERSIST", "restart the clients that write, whose sessions keep the old value"
		if s.Server.Kind == source.MariaDB {
			set, advice = "SET GLOBAL", "put the same into the server's option file, and "+advice
		}
		problems = append(problems, Problem{
			Cause: fmt.Sprintf("under the source's %s=%s, %s", wanted.name, value, wanted.loss),
			SQL:   []string{fmt.Sprintf("%s %s = '%s'", set, wanted.name, wanted.value)}, Advice: advice,
		})
	}
	return problems
}

func (s *Setup) cascades() []Problem {
	var tables []string
	for _, t := range s.Tables {
		if t.Cascades {
			tables = append(tables, t.Name.String())
		}
	}
	if tables == nil {
		return nil
	}
	return []Problem{{
		Cause:  "the binlog lacks the changes that a foreign key's CASCADE or SET NULL makes, in " + Some(tables),
		Advice: "have the application or a trigger make those changes, and drop the action from the foreign key",
	}}
}

// heartbeatTable is in a database of its own, so that a glob for the user's database does not match its topic.
var heartbeatTable = source.Name{Schema: "debezium", Table: "heartbeat"}

// addHeartbeatTable adds a table to write to, since a binlog has no messages.
func (s *Setup) addHeartbeatTable(problem *Problem, querySetting string) {
	table := s.quoteTable(heartbeatTable)
	problem.SQL = []string{
		"CREATE DATABASE IF NOT EXISTS " + s.quote(heartbeatTable.Schema),
		"CREATE TABLE IF NOT EXISTS " + table + " (id int PRIMARY KEY, beats bigint NOT NULL)",
	}
	if user := s.Settings.Name("database.user", ""); user != "" {
		problem.SQL = append(problem.SQL, "GRANT SELECT, INSERT, UPDATE ON "+table+" TO "+s.quote(user))
	}
	problem.Settings[querySetting] = "INSERT INTO " + heartbeatTable.String() + " VALUES (1, 1) ON DUPLICATE KEY UPDATE beats = beats + 1"
	lists := map[string]string{"database.include.list": heartbeatTable.Schema, "table.include.list": heartbeatTable.String()}
	for setting, name := range lists {
		if isListed, _ := s.Settings.Lists(setting, name); s.Settings.Mode(setting, "") != "" && !isListed {
			problem.Settings[setting] = s.withItem(setting, connect.Pattern(name))
		}
	}
}
