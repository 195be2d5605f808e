package offsets

// Log is what Kafka says about a partition now.
type Log struct {
	TopicID        [16]byte
	PartitionCount int32
	StartOffset    int64
	EndOffset      int64
}

// Break is a reason why a log no longer continues from a stored position.
type Break uint8

// The breaks. Intact means that there is none.
const (
	Intact    Break = iota
	Recreated       // the topic was deleted and made again
	Truncated       // records that were applied are gone, so their offsets will be used again
	Expired         // retention has removed records that were not applied
	Compacted       // compaction has removed records that were not applied and that mattered; only reading the log shows it
)

// PositionAt returns a first position in the log.
func (l Log) PositionAt(nextOffset int64) Position {
	return Position{NextOffset: nextOffset, LeaderEpoch: NoEpoch, TopicID: l.TopicID, PartitionCount: l.PartitionCount}
}

// Succeeding returns a position in this log to replace p, whose log was re-created or truncated. Every record from
// there on gets a higher version than those already applied.
func (l Log) Succeeding(p Position, nextOffset int64) Position {
	next := l.PositionAt(nextOffset)
	next.Generation, next.LastVersion = p.Generation, max(p.LastVersion, p.FloorVersion)
	return next
}

// Check says whether reading the log can go on from p without skipping a record.
func (l Log) Check(p Position) Break {
	switch {
	case !p.InTopic(l.TopicID):
		return Recreated
	case p.NextOffset > l.EndOffset:
		return Truncated
	case p.NextOffset < l.StartOffset:
		return Expired
	}
	return Intact
}

// InTopic reports whether the position can belong to the topic with this id. An id of zero is an unknown one.
func (p Position) InTopic(id [16]byte) bool {
	var unknown [16]byte
	return p.TopicID == id || p.TopicID == unknown || id == unknown
}
