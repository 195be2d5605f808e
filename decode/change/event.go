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
	// NoEvent is that of a change which another has brought along, such as the delete of the key that a row has left.
	NoEvent
)

func (e Event) String() string {
	return [...]string{"snapshot", "insert", "update", "delete", "tombstone", "truncate", "none"}[e]
}

// EventCounts has a count for each event.
type EventCounts [NoEvent]int
