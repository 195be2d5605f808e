package preflight

import (
	"fmt"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

func acceptCommand(topic string) string { return "`tailrace offsets accept " + topic + "`" }

func refillCommand(topic string) string {
	return "`tailrace offsets reset " + topic + " --to earliest`"
}

// WithSkip adds to a remedy the command that skips a record.
func WithSkip(remedy string, partition offsets.Partition, offset int64) string {
	skip := fmt.Sprintf("to drop this record for good: `tailrace offsets skip %s:%d:%d`", partition.Topic, partition.Number, offset)
	if remedy == "" {
		return skip
	}
	return remedy + "  or, " + skip
}

// withRepair adds a repair from the source to the remedy of a block.
func (p *Checker) withRepair(topic string, block *change.Fault) *change.Fault {
	return change.Blocking(block.Cause, upstream.WithRepair(p.Clients.Config, topic, block.Remedy))
}

// TableVanished is the fault of a topic whose table is gone.
func TableVanished(topic string) *change.Fault {
	return change.Blocking("the table has vanished, and a new one would lack the rows that were written to it",
		"restore the table  or, to go on without those rows: "+acceptCommand(topic)+
			"  or, to fill it again from the topic: "+refillCommand(topic))
}

func rerouted(topic, formerTable string) *change.Fault {
	return change.Blocking(fmt.Sprintf("the topic's earlier rows went to %s, so this table may lack them", formerTable),
		"if it has them, as after a rename: "+acceptCommand(topic)+"  or, to fill it from the topic: "+refillCommand(topic))
}

func paused(topic, by string) *change.Fault {
	return change.Blocking("paused by "+by, ResumeCommand(topic))
}

// ResumeCommand is the remedy of a paused topic.
func ResumeCommand(topic string) string { return "`tailrace resume " + topic + "`" }

// changedLog returns the block for a log that has changed under its position, or nil. Compaction has a block of its own.
func changedLog(partition offsets.Partition, kind offsets.Break, position offsets.Position, log offsets.Log) *change.Fault {
	keepOrRefill := "to keep the table's rows, and go on with the records that the log has now: " + acceptCommand(partition.Topic) +
		"  or, to fill the table again from the topic, empty it and run: " + refillCommand(partition.Topic)
	switch kind {
	case offsets.Recreated:
		return change.Blocking("the topic has been deleted and created again", keepOrRefill)
	case offsets.Truncated:
		return change.Blocking(fmt.Sprintf("the log of partition %d has been truncated to before the position, %d", partition.Number,
			position.NextOffset), keepOrRefill)
	case offsets.Expired:
		return change.Blocking(
			fmt.Sprintf("retention has passed the position: offsets %d to %d of partition %d are gone", position.NextOffset,
				log.StartOffset-1, partition.Number),
			acceptLossRemedy(partition.Topic))
	default:
		return nil
	}
}

func acceptLossRemedy(topic string) string {
	return "to go on without them, with the table suspect until a new snapshot: " + acceptCommand(topic)
}

// DeadLetterLimit is the fault of a bad record past the limit. It is the same for every record of a topic, so that it is logged once.
func DeadLetterLimit(topic string, limit int) *change.Fault {
	return change.Blocking(
		fmt.Sprintf("the record is bad, and the topic has had %d dead letters within an hour, which is dead_letter.limit", limit),
		fmt.Sprintf("fix what `tailrace dlq list %[1]s` shows, and run `tailrace dlq replay %[1]s`  or raise dead_letter.limit"+
			"  or wait until letters are an hour old", topic))
}

// ReleaseCommand is the remedy that applies a transaction although it is not whole.
func ReleaseCommand(id string) string { return "`tailrace release " + id + "`" }

// SkippedRecord is the suspicion that follows from dropping a record.
func SkippedRecord(id offsets.Partition, offset int64) change.Suspicion {
	return change.Suspicion{
		Kind: change.SkippedRecord, Incident: change.RecordIncident(id.Number, offset),
		Cause: fmt.Sprintf("%s@%d has been skipped, so its row may be missing or stale", id, offset),
		Remedy: "once the record can be written, or its row has changed again at the source: `tailrace verify --repair " + id.Topic + "`  or " +
			change.SnapshotRemedy(id.Topic),
	}
}
