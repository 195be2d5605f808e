package debezium

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

// Setup is a source and its connector, as far as they are known. A rule that needs an unknown part does not fire.
type Setup struct {
	Server source.Server
	// Catalog is zero, and Settings is nil, if not known.
	Catalog  source.Replication
	Settings connect.Settings
	Slots    []source.Slot
	// Tables are those that are meant to be replicated.
	Tables []Table
	// NeedsTransactions says that whole transactions are applied, and HasTransactionTopic that the connector's topic for them exists.
	NeedsTransactions, HasTransactionTopic bool
	// isPlanned marks a connector that does not exist yet.
	isPlanned bool
}

// Table is a source table, and what Tailrace does with it. Its Columns are only those that are replicated.
type Table struct {
	source.LoggedTable
	// Topic is the table's, or the one that it would get. It is empty if that is not known.
	Topic    string
	HasTopic bool
	// Shape is that of its newest record, or nil.
	Shape *change.Shape
	// Declared has the columns for which the config declares a type.
	Declared         []string
	IgnoresTruncates bool
	// Placeholder is what Tailrace takes for an unchanged value, or "" for Debezium's default.
	Placeholder string
}

// Problems applies every rule.
func (s *Setup) Problems() []Problem {
	problems := slices.Concat(s.connectorProblems(), s.transactionProblems(), s.typeProblems())
	switch {
	case s.Catalog.Variables == nil:
		return problems
	case s.isPostgreSQL():
		return slices.Concat(s.logProblems(), s.publicationProblems(), s.identityProblems(), s.snapshotProblems(), problems)
	}
	return append(s.binlogProblems(), problems...)
}

func (s *Setup) isPostgreSQL() bool { return s.Server.Kind == source.PostgreSQL }

// canPublishStoredColumns is true from PostgreSQL 18 on.
func (s *Setup) canPublishStoredColumns() bool {
	version, _ := strconv.Atoi(s.Catalog.Variables["server_version_num"])
	return version >= 180000
}

// table returns a replicated table, or nil.
func (s *Setup) table(name source.Name) *Table {
	if name == (source.Name{}) {
		return nil
	}
	if at := slices.IndexFunc(s.Tables, func(t Table) bool { return t.Name == name }); at >= 0 {
		return &s.Tables[at]
	}
	return nil
}

// family returns a table and its partitions, with all their columns.
func (s *Setup) family(name source.Name) (tables []source.LoggedTable) {
	for _, table := range s.Catalog.Tables {
		if table.Name == name || table.Root == name {
			tables = append(tables, table)
		}
	}
	return tables
}

// columnsWhere names the replicated columns that a function chooses.
func (s *Setup) columnsWhere(chooses func(*Table, source.LoggedColumn) bool) (names []string) {
	for i := range s.Tables {
		for _, column := range s.Tables[i].Columns {
			if chooses(&s.Tables[i], column) {
				names = append(names, s.Tables[i].Name.String()+"."+column.Name)
			}
		}
	}
	return names
}

// quote writes a name for the source's SQL.
func (s *Setup) quote(parts ...string) string {
	mark := "`"
	if s.isPostgreSQL() {
		mark = `"`
	}
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = mark + strings.ReplaceAll(part, mark, mark+mark) + mark
	}
	return strings.Join(quoted, ".")
}

func (s *Setup) quoteTable(name source.Name) string { return s.quote(name.Schema, name.Table) }

// withItem returns a list setting's value with one more entry.
func (s *Setup) withItem(setting, item string) string {
	return strings.TrimPrefix(strings.TrimSpace(s.Settings[setting])+","+item, ",")
}
