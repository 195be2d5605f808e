package writer

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-cdc/tailrace/offsets"
)

// DeadLetters keeps the group's bad records, beside its positions.
type DeadLetters interface {
	// Bury stores a letter, in place of any earlier one for its record, which is the one that the move passes. Of the
	// position, of errors and of stale workers, all holds that does for [Table.Write]. It returns [ErrFlood] if the
	// topic has hourlyLimit other letters from the last hour, by the target's clock.
	Bury(ctx context.Context, letter DeadLetter, contents RawRecord, move Move, hourlyLimit int) error
	// Letters returns a topic's letters, or all if it is empty, in the order of topic, partition and offset.
	Letters(ctx context.Context, topic string) ([]DeadLetter, error)
	// CountLetters returns how many letters there are, by topic.
	CountLetters(ctx context.Context) (map[string]int64, error)
	// OpenLetter returns what a letter has kept of its record, or [ErrStale] if the letter is gone.
	OpenLetter(ctx context.Context, id DeadLetterID) (RawRecord, error)
	// RemoveLetters removes those of the letters that are there.
	RemoveLetters(ctx context.Context, ids []DeadLetterID) error
}

// DeadLetterID is the coordinates of a record.
type DeadLetterID struct {
	Partition offsets.Partition
	TopicID   [16]byte
	Offset    int64
}

// DeadLetter says why a record was set aside. It holds no row's value.
type DeadLetter struct {
	DeadLetterID
	// Version and TimestampMillis are the record's.
	Version         uint64
	TimestampMillis int64
	Table           string
	// Column, Cause and Remedy are the fault's.
	Column, Cause, Remedy string
	// Withheld says why the letter has no contents, or is empty.
	Withheld string
	// StoredAt is set by the target.
	StoredAt time.Time
}

// RawRecord are a record's original bytes. Nil is Kafka's null, which differs from empty.
type RawRecord struct {
	Key, Value               []byte
	HeaderKeys, HeaderValues [][]byte
}

// Bytes is the size of the contents.
func (c RawRecord) Bytes() int64 {
	size := len(c.Key) + len(c.Value)
	for i, key := range c.HeaderKeys {
		size += len(key) + len(c.HeaderValues[i])
	}
	return int64(size)
}

// ErrFlood means that a topic has had as many dead letters as it may for now. Nothing was written.
var ErrFlood = errors.New("too many dead letters")
