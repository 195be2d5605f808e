package decoding

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

const (
	// maxStoredBytes is about what one PostgreSQL row can hold.
	maxStoredBytes = 1000 << 20
	// maxCopiedBytes is the size up to which a value is copied. The copy frees the fetch, which is much larger.
	maxCopiedBytes = 1 << 20
)

// WithheldAsHidden is why a dead letter lacks its record's bytes, if they may have a hidden column's value.
const WithheldAsHidden = "the table drops or hashes columns"

// ShouldDeadLetter reports whether a record with this fault becomes a dead letter, rather than stop its partition.
func ShouldDeadLetter(settings *config.Config, fault *change.Fault) bool {
	return settings.DeadLetter.Enabled && fault.Class == change.BadRecord && fault.Reason != change.Unexplained
}

// addDeadLetter gives the record a buffer of its own. So it keeps its place among the others, and is retried as they are.
func (j *Job) addDeadLetter(record *kgo.Record, after offsets.Position, fault *change.Fault) Stop {
	if j.Open != nil {
		return UntilSealed
	}
	settings := j.services().Clients.Config
	step := &writer.AddDeadLetter{HourlyLimit: settings.DeadLetter.Limit, DeadLetter: writer.DeadLetter{
		DeadLetterID: writer.DeadLetterID{Partition: j.Partition.id, TopicID: after.TopicID, Offset: record.Offset},
		Version:      after.LastVersion, TimestampMillis: record.Timestamp.UnixMilli(), Table: j.Input.Route.Table.String(),
		Column: storable(fault.Column), Cause: storable(fault.Cause), Remedy: storable(fault.Remedy),
	}}
	raw := rawRecord(record)
	switch {
	case settings.TableFor(record.Topic).Hides():
		step.DeadLetter.Withheld = WithheldAsHidden
	case raw.Bytes() > maxStoredBytes:
		step.DeadLetter.Withheld = fmt.Sprintf("the record is larger than %d MiB", maxStoredBytes>>20)
	default:
		step.Record = raw
	}
	j.openBuffer(record)
	j.Open.To, j.Open.Alone, j.Open.DeadLetter = after, true, step
	return nil
}

func rawRecord(record *kgo.Record) writer.RawRecord {
	raw := writer.RawRecord{Key: bytes.Clone(record.Key), Value: record.Value}
	if len(record.Value) <= maxCopiedBytes {
		raw.Value = bytes.Clone(record.Value)
	}
	for _, header := range record.Headers {
		raw.HeaderKeys = append(raw.HeaderKeys, append([]byte{}, header.Key...))
		raw.HeaderValues = append(raw.HeaderValues, bytes.Clone(header.Value))
	}
	return raw
}

// storable makes valid text of a message that may quote a broken record's field names.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
