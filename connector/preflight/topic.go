package preflight

import (
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Topic is what an inspection has found out about one topic.
type Topic struct {
	Name string
	// Kafka is nil if the topic does not exist.
	Kafka *kafka.Topic
	// Route has the table's name as the target spells it, and Columns are the table's, if it exists.
	Route   writer.Route
	Columns []change.Column
	// Positions has each partition's stored position, or the first position chosen for it. Start says where they come from.
	Positions map[int32]offsets.Position
	Start     string
	Findings  change.Findings
	// Breaks has the partitions whose logs have changed under their positions. LostTable says that earlier rows went to another
	// table, or to one that is gone.
	Breaks    map[int32]Break
	LostTable bool
	Paused    bool
	// Marks are the current suspect marks. Only Inspect and Check read them.
	Marks []notes.Mark
	// Healing is nil unless a worker has taken up those marks.
	Healing *report.Healing
	// Compactions say what compaction has removed, by partition.
	Compactions map[int32]notes.Compaction

	outage error
	// foundEmpty says that a first start has seen no row in the table.
	foundEmpty bool
	// readBlock is the block, if any, that kept a first start from seeing whether the table has rows.
	readBlock change.Finding
}

// Break says how a log has changed under its position, and which of its offsets is nearest to that position.
type Break struct {
	Kind          offsets.Break
	NearestOffset int64
}

// Err returns the block or the outage that stops the topic, or nil.
func (t *Topic) Err() error {
	if fault := change.Lasting(t.Findings.Err()); fault != nil {
		if t.Paused && len(t.Findings.Of(change.Block)) == 1 {
			fault.Reason = change.Paused
		}
		return fault
	}
	return t.outage
}

// HasStarted reports whether the topic has stored positions.
func (t *Topic) HasStarted() bool { return t.Start == startStored }

// Outage returns the outage, if any, that left the inspection incomplete.
func (t *Topic) Outage() error { return t.outage }

// addError adds a lasting fault as a block, and keeps any other error as the outage. It ignores nil.
func (t *Topic) addError(err error) {
	if change.ReasonOf(err) == change.TableVanished {
		err = TableVanished(t.Name)
	}
	if fault := change.Lasting(err); fault != nil {
		t.Findings = t.Findings.With(fault.Finding())
	} else if err != nil {
		t.outage = err
	}
}

// logs returns the topic's partitions, or none unless Kafka has described all of them.
func (t *Topic) logs() map[offsets.Partition]offsets.Log {
	logs := map[offsets.Partition]offsets.Log{}
	if t.Kafka != nil && t.Kafka.Err == nil {
		for number, log := range t.Kafka.Logs {
			logs[offsets.Partition{Topic: t.Name, Number: int32(number)}] = log
		}
	}
	return logs
}
