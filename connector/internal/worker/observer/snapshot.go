package observer

import (
	"iter"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Snapshot is a copy of the coordinator's state at one moment. (It has nothing to do with a snapshot of the source.)
type Snapshot struct {
	// PolledAt is when the coordinator last asked Kafka for records.
	At, PolledAt time.Time
	// Joined says that the worker has been a member of its group.
	Joined, Stopping bool
	// ChecksGroup says that the worker has yet to find out whether it may join.
	ChecksGroup bool
	// Written counts the changes that the target has acknowledged.
	Written, MemoryBytes, SpillBytes int64

	// Topics are those of which the worker has a partition, in the order of their names.
	Topics []Topic
	Group  Group

	// Waits are the failures that the status line shows, the most basic first. Outages are those that end a drain if they last.
	Waits, Outages []jobs.Retry
	// These say that the last attempt to use the server has failed.
	WaitsForKafka, WaitsForTarget, WaitsForRegistry bool
}

// Group is what was last read about all the group's topics. Its maps never change, and are nil until they have been read.
type Group struct {
	Topics map[string]*kafka.Topic
	// TopicsAtStart are those that existed when Kafka first answered.
	TopicsAtStart map[string]bool
	Positions     map[offsets.Partition]writer.Stored
	// Marks are the suspect marks, by topic. Deleted has the topics that were deleted with records unapplied.
	Marks   map[string][]notes.Mark
	Deleted map[string]notes.Mark
	// Subscribed counts the topics that the worker has asked the group for.
	Subscribed int
}

// Log returns a partition's log as Kafka last described it.
func (g *Group) Log(id offsets.Partition) (log offsets.Log, known bool) {
	return LogOf(g.Topics[id.Topic], id)
}

// LogOf returns the log of a topic's partition. The topic may be nil.
func LogOf(topic *kafka.Topic, id offsets.Partition) (log offsets.Log, known bool) {
	if topic == nil || topic.Err != nil || int(id.Number) >= len(topic.Logs) {
		return log, false
	}
	return topic.Logs[id.Number], true
}

// Topic is one of which the worker has a partition.
type Topic struct {
	Name, Table string
	// Partitions are the worker's, in the order of their numbers.
	Partitions []Partition
}

// Partition is one that is assigned to the worker.
type Partition struct {
	ID offsets.Partition
	// HasPosition says that the stored position is known, and NextOffset is its offset. StoredAt is when this worker last moved it.
	HasPosition bool
	NextOffset  int64
	StoredAt    time.Time
	// NearestOffset is nil unless the log no longer has the stored position.
	NearestOffset                           *int64
	StartOffset, EndOffset, CommittedOffset int64
	// OldestTimestamp is that of the first record which has been fetched and not written, or zero if that is unknown.
	OldestTimestamp time.Time

	// Loading says that the partition waits for its position. HasRead says that a position has once passed its checks.
	Loading, HasRead, Fetching bool
	// Unsaved says that written rows are ahead of the stored position.
	Unsaved bool
	// Settled says that all it has read is written, stored and committed.
	Settled bool
	// WaitsFor is nil unless the next record waits for that other partition of the topic.
	WaitsFor *int32

	// Problem is why the partition does not move, or nil. ProblemStored says that the target has its text.
	Problem       *Problem
	ProblemStored bool
	// MayResolve says that rows have been written since the problem was last tried, or that it is being tried now.
	MayResolve bool
}

func (s *Snapshot) partitions() iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		for _, topic := range s.Topics {
			for i := range topic.Partitions {
				if !yield(&topic.Partitions[i]) {
					return
				}
			}
		}
	}
}

// ledTopics returns the topics whose partition 0 the worker has. It does for them what only one worker should.
func (s *Snapshot) ledTopics() (topics []string) {
	for p := range s.partitions() {
		if p.ID.Number == 0 && !s.Stopping {
			topics = append(topics, p.ID.Topic)
		}
	}
	return topics
}

func (s *Snapshot) partitionsByID() map[offsets.Partition]*Partition {
	byID := map[offsets.Partition]*Partition{}
	for p := range s.partitions() {
		byID[p.ID] = p
	}
	return byID
}

func (s *Snapshot) partitionCount() (count int) {
	for _, topic := range s.Topics {
		count += len(topic.Partitions)
	}
	return count
}

func (s *Snapshot) isReady() bool {
	hasNothingToJoin := s.Group.Topics != nil && s.Group.Subscribed == 0 && !s.ChecksGroup
	return (s.Joined || hasNothingToJoin) && !s.Stopping
}
