package preflight

import (
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Topic is all that has been found out about one topic.
type Topic struct {
	Name string
	// Kafka is nil if the topic does not exist.
	Kafka *kafka.Topic
	// Route has the table's name as the target spells it, and Columns are the table's, if it exists.
	Route   writer.Route
	Columns []change.Column
	// Positions are the stored ones and those that have been chosen, by partition, and Start says where they come from.
	Positions map[int32]offsets.Position
	Start     string
	Findings  change.Findings
	// Breaks are the changes to logs, by partition. LostTable says that earlier rows went to a table which is not this one.
	Breaks    map[int32]Break
	LostTable bool
	Paused    bool
	// Marks are the suspect marks that stand. Only Inspect and Check read them.
	Marks []notes.Mark
	// Compactions say what compaction has removed, by partition.
	Compactions map[int32]notes.Compaction

	outage error
	// foundEmpty says that a first start has seen no row in the table.
	foundEmpty bool
	// readBlock is the block, if any, that kept a first start from seeing whether the table has rows.
	readBlock change.Finding
}

// Break is how a log has changed under its position, and the nearest offset that it has.
type Break struct {
	Kind          offsets.Break
	NearestOffset int64
}

// Err returns why no change of the topic can flow now, or nil.
func (t *Topic) Err() error {
	if fault := change.Lasting(t.Findings.Err()); fault != nil {
		if t.Paused && len(t.Findings.Of(change.Block)) == 1 {
			fault.Reason = change.Paused
		}
		return fault
	}
	return t.outage
}

// Outage returns the outage, if any, that has kept the probe from finishing.
func (t *Topic) Outage() error { return t.outage }

// addError takes a fault as a block, and any other error as passing. It reports whether there was neither.
func (t *Topic) addError(err error) {
	if change.ReasonOf(err) == change.TableVanished {
		err = Vanished(t.Name)
	}
	if fault := change.Lasting(err); fault != nil {
		t.Findings = t.Findings.With(fault.Finding())
	} else if err != nil {
		t.outage = err
	}
}

// logs returns nothing unless Kafka has described the topic in full.
func (t *Topic) logs() map[offsets.Partition]offsets.Log {
	logs := map[offsets.Partition]offsets.Log{}
	if t.Kafka != nil && t.Kafka.Err == nil {
		for number, log := range t.Kafka.Logs {
			logs[offsets.Partition{Topic: t.Name, Number: int32(number)}] = log
		}
	}
	return logs
}
