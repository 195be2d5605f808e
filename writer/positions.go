package writer

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/offsets"
)

// Positions keeps how far each of the group's partitions has been written.
type Positions interface {
	// Load returns all that is stored for the group, which is nothing while the state tables are missing.
	Load(ctx context.Context) (map[offsets.Partition]Stored, error)
	// Start stores first positions, all or none, and leaves alone any partition that has one. It creates the state
	// tables if they are missing.
	Start(ctx context.Context, positions map[offsets.Partition]offsets.Position) error
	// Update is how an operator changes a topic's state. It passes update what is stored, by partition, and stores the
	// result without its Problem and under the next generation, so workers drop what they have not yet written. Unless
	// the target is versioned, no position moves meanwhile, so update must be quick.
	Update(ctx context.Context, topic string, update func(map[int32]Stored) (map[int32]Stored, error)) error
	// SetProblems stores why partitions do not move, for other workers and for people. Their next write clears it.
	SetProblems(ctx context.Context, problems map[offsets.Partition]string) error
}

// Stored is a partition's state in the target.
type Stored struct {
	Position offsets.Position
	// Table is where the partition's rows have been written, or empty.
	Table string
	// Paused says who has paused the topic, or is empty.
	Paused string
	// Problem is what was last reported, and ReportedAt when, by the target's clock.
	Problem    string
	ReportedAt time.Time
	// Gone, in what an update returns, removes the state of a partition that the topic no longer has.
	Gone bool
}

// OfTopic returns the states of one topic's partitions, by number.
func OfTopic(all map[offsets.Partition]Stored, topic string) map[int32]Stored {
	some := map[int32]Stored{}
	for id, stored := range all {
		if id.Topic == topic {
			some[id.Number] = stored
		}
	}
	return some
}
