package notes

import (
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// AppliedTransactions is how far a connector's transactions have been applied. It is stored with every write under
// `consistency: transaction`, for the connector's transaction topic.
type AppliedTransactions struct {
	// Writes counts the writes, so that each stores another text, and a worker that has missed one is refused.
	Writes int64 `json:"writes"`
	// TopicID and NextOffset say where the transaction topic is read from. The id is zero while there is no such topic.
	TopicID    uuid.UUID `json:"topic_id"`
	NextOffset int64     `json:"next_offset"`
	// Domains has the last commit, by [change.LogPosition.Domain]. EndMillis is the timestamp of the last END.
	Domains   map[string]change.Applied `json:"domains,omitempty"`
	EndMillis int64                     `json:"end_millis,omitempty"`
	// UncountedBefore is an offset of the transaction topic. Table mode may have applied a part of each transaction that began
	// before it.
	UncountedBefore int64 `json:"uncounted_before,omitempty"`
	// LostBefore is a timestamp. The ENDs of older events had expired when this mode began.
	LostBefore int64 `json:"lost_before,omitempty"`
}

// AppliedEvents is stored with the positions of a topic. If they no longer agree, something else has moved those.
type AppliedEvents struct {
	Partitions map[int32]AppliedPartition `json:"partitions"`
	// TruncatedAt is the place of the last truncate in the source's log.
	TruncatedAt change.LogPosition `json:"truncated_at,omitzero"`
}

// AppliedPartition has a partition's position, and the furthest place in the source's log that an event before it has had.
type AppliedPartition struct {
	NextOffset int64              `json:"next_offset"`
	High       change.LogPosition `json:"high,omitzero"`
}

// Release is an operator's word that a transaction may be applied although it is not whole. The note's name is its id.
type Release struct{}

// The kinds. A note of the first two has the name [Applied].
const (
	Transactions      Kind[AppliedTransactions] = "transactions"
	TransactionEvents Kind[AppliedEvents]       = "transaction_events"
	Releases          Kind[Release]             = "release"
)

// Applied is the name of a topic's note about its transactions.
const Applied = "applied"

// ReleaseLife is how long a release counts. PostgreSQL uses its transaction ids again, but much later.
const ReleaseLife = 7 * 24 * time.Hour
