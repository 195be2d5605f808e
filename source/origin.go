package source

import (
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// CorrectURL is the remedy for a source that is not the events' database.
const CorrectURL = "point source.url at the database that Debezium reads, or at a standby of it"

// RefuseOther blocks if an event names another make of database or, on PostgreSQL, another database.
func (s Server) RefuseOther(event change.SourceEvent) error {
	// Debezium's connector for MySQL also reads MariaDB, and one connector reads several databases of a server.
	isPostgreSQL := s.Kind == PostgreSQL
	isMySQL := slices.Contains([]Kind{MySQL, MariaDB}, Kind(event.Connector))
	switch {
	case event.Connector != "" && Kind(event.Connector) != s.Kind && (isPostgreSQL || !isMySQL):
		return change.Blocking(fmt.Sprintf("the events come from a %s connector, and source.url is %s", event.Connector, s.Kind), CorrectURL)
	case isPostgreSQL && event.Database != s.Database:
		return change.Blocking(fmt.Sprintf("the events come from the database %q, and source.url is %q", event.Database, s.Database), CorrectURL)
	}
	return nil
}
