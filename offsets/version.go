package offsets

// MillisOf returns a time that is no earlier than the timestamp of the record with a version, or of any before it.
func MillisOf(version uint64) int64 { return int64(version >> offsetBits) }

// EndOfMillis returns the highest version that a timestamp gives by itself.
func EndOfMillis(millis int64) uint64 { return uint64(max(millis, 0))<<offsetBits | offsetMask }
