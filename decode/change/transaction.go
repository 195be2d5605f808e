package change

// LogPosition is a place in the source's log, as transactions see it.
type LogPosition struct {
	// Domain is empty for PostgreSQL and for a binlog without GTIDs, and otherwise a GTID's server or domain. Positions of
	// different domains have no order.
	Domain string `json:"domain,omitempty"`
	// Commit grows from one transaction to the next. In a PostgreSQL event it is the commit before the event's own, or that of a
	// logical message since, or 0 if the connector has seen none. Change grows within a transaction. Several events can share it.
	Commit uint64 `json:"commit"`
	Change uint64 `json:"change,omitempty"`
}

// EventPlace is what an envelope says of its transaction. Its bytes point into the record.
type EventPlace struct {
	// Prefix is the connector's topic.prefix.
	Prefix []byte
	// ID is the part of the transaction's id that its BEGIN, its events and its END share. It is empty if the event has none.
	ID []byte
	// TotalOrder counts the transaction's events from 1, and TableOrder those of the event's table.
	TotalOrder, TableOrder int64
	// Position is also set without an ID, as far as the source block gives it. That of a snapshot's rows tells snapshots apart.
	Position LogPosition
	// Millis is the time of the change at the source.
	Millis int64
	// IsBinlog says that the source is MySQL or MariaDB.
	IsBinlog bool
}

// Boundary is a transaction's BEGIN or END.
type Boundary struct {
	IsEnd bool
	// ID is as in [EventPlace].
	ID string
	// Position has the transaction's own commit, if it is an END.
	Position LogPosition
	// Millis is by the source's clock. A binlog's times are those of statements, so they can fall from one END to the next.
	Millis int64
	// Counts has the number of events by table, named as schema.table, or as database.table where there are no schemas. If
	// PostgreSQL's connector has restarted inside the transaction and sent a second BEGIN, they may be only the events since.
	Counts []TableCount
}

// TableCount is how many events a transaction has for one table.
type TableCount struct {
	Table  string
	Events int64
}

// Applied is how far the transactions of one domain have been applied.
type Applied struct {
	// ID and Commit are those of the last END, and Millis is the highest time that any END or event so far had.
	ID     string `json:"id,omitempty"`
	Commit uint64 `json:"commit"`
	Millis int64  `json:"millis"`
}

// HasEnd reports whether an END is one that Debezium has sent again. A later time shows a log that has begun anew, as after
// a failover or a restore. After a restart, a logical message outside any transaction brings the last END again, with its own LSN.
func (a Applied) HasEnd(end *Boundary) bool {
	return (end.Position.Commit <= a.Commit || end.ID == a.ID) && end.Millis <= a.Millis
}

// HasEvent reports whether an event belongs to one of the applied transactions.
func (a Applied) HasEvent(e *EventPlace) bool {
	if e.IsBinlog {
		return e.Position.Commit <= a.Commit && e.Millis <= a.Millis
	}
	return e.Position.Commit < a.Commit && e.Position.Change <= a.Commit && e.Millis <= a.Millis
}
