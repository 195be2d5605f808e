// Package offsets says how far a partition has been applied. It does no I/O.
//
// A [Position] is what the target stores for each [Partition]. [Position.After] advances it past a record, and gives that
// record a version, which orders the changes to one row (version.go). [Log.Check] says whether Kafka's log still continues
// from a position.
//
// It is not a promised API; only package connector is.
package offsets

import (
	"cmp"
	"fmt"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return fmt.Sprintf("%s[%d]", p.Topic, p.Number) }

// Compare orders partitions by topic, and then by number.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Number, other.Number))
}

// NoEpoch is the leader epoch of a position that was set without reading a record.
const NoEpoch = -1

// Position says how far one partition has been applied. The target stores it, and Kafka's committed offset is only a copy.
type Position struct {
	// Generation is raised by operators only, so that a worker notices a position that was set by hand.
	Generation int64
	// NextOffset is the first offset that has not been applied.
	NextOffset int64
	// LeaderEpoch is that of the last record applied, or NoEpoch.
	LeaderEpoch int32
	// LastVersion is the version of the last record applied.
	LastVersion uint64
	// FloorOffset is where the partition stood before it was rewound, and FloorVersion its LastVersion then. Records from
	// there on get higher versions. Both are 0 if it never was.
	FloorOffset  int64
	FloorVersion uint64
	// TopicID and PartitionCount describe the topic that the offset belongs to. The id is zero only where an earlier release
	// has stored the position under Kafka 2.7 or older.
	TopicID        [16]byte
	PartitionCount int32
}

// After returns the position that follows a record, whose version is the result's LastVersion.
func (p Position) After(offset int64, leaderEpoch int32, timestampMillis int64) Position {
	if offset >= p.FloorOffset {
		p.LastVersion = max(p.LastVersion, p.FloorVersion)
	}
	p.NextOffset = offset + 1
	p.LeaderEpoch = leaderEpoch
	p.LastVersion = nextVersion(p.LastVersion, offset, timestampMillis)
	return p
}

// Millis is the timestamp that the last version stands for: about that of the last record applied, or 0.
func (p Position) Millis() int64 { return MillisOf(p.LastVersion) }

// MovedTo returns the position at another offset of the same log. A record that is read again gets no higher a version
// than it had, so that it cannot overwrite a newer one.
func (p Position) MovedTo(nextOffset int64) Position {
	if nextOffset < p.NextOffset {
		p.FloorOffset, p.FloorVersion, p.LastVersion = max(p.FloorOffset, p.NextOffset), max(p.FloorVersion, p.LastVersion), 0
	}
	p.NextOffset, p.LeaderEpoch = nextOffset, NoEpoch
	return p
}
