package change

// Event is what a record says has happened at the source. Unlike an [Op], it does not depend on the table's mode.
type Event uint8

// The events.
const (
	Snapshotted Event = iota
	Inserted
	Updated
	Deleted
	Tombstoned
	Truncated
	// NoEvent marks a change that is derived from another, such as the delete of a row's old key.
	NoEvent
)

func (e Event) String() string {
	return [...]string{"snapshot", "insert", "update", "delete", "tombstone", "truncate", "none"}[e]
}

// EventCounts has a count for each event.
type EventCounts [NoEvent]int
