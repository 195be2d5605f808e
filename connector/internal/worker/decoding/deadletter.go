package decoding

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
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

// withheldAsHidden is why a dead letter lacks its record's bytes, if they may have a hidden column's value.
const withheldAsHidden = "the table drops or hashes columns"

// ShouldDeadLetter reports whether a record with this fault becomes a dead letter, rather than stop its partition.
func ShouldDeadLetter(settings *config.Config, fault *change.Fault) bool {
	return settings.DeadLetter.Enabled && fault.Class == change.BadRecord && fault.Reason != change.Unexplained
}

// addDeadLetter gives the record a buffer of its own. So it keeps its place among the others, and is retried as they are.
func (j *Job) addDeadLetter(record *kgo.Record, after offsets.Position, fault *change.Fault) Stop {
	if j.Open != nil {
		return UntilSealed
	}
	j.openBuffer(record)
	j.Open.To, j.Open.Alone, j.Open.DeadLetter = after, true, j.DeadLetterOf(record, after, fault)
	return nil
}

// DeadLetterOf returns the step that stores a bad record. It may share the bytes of a large one.
func (j *Job) DeadLetterOf(record *kgo.Record, after offsets.Position, fault *change.Fault) *writer.AddDeadLetter {
	settings := j.services().Clients.Config
	step := &writer.AddDeadLetter{HourlyLimit: settings.DeadLetter.Limit, DeadLetter: writer.DeadLetter{
		DeadLetterID: writer.DeadLetterID{Partition: j.Partition.id, TopicID: after.TopicID, Offset: record.Offset},
		Version:      after.LastVersion, TimestampMillis: record.Timestamp.UnixMilli(), Table: j.Input.Route.Table.String(),
		Column: storable(fault.Column), Cause: storable(fault.Cause), Remedy: storable(fault.Remedy),
	}}
	raw := rawRecord(record)
	switch {
	case settings.TableFor(record.Topic).Hides():
		step.DeadLetter.Withheld = withheldAsHidden
	case raw.Bytes() > maxStoredBytes:
		step.DeadLetter.Withheld = fmt.Sprintf("the record is larger than %d MiB", maxStoredBytes>>20)
	default:
		step.Record = raw
	}
	return step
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

// LogDeadLetter logs one that has been stored.
func LogDeadLetter(log *slog.Logger, letter writer.DeadLetter) {
	id := letter.Partition
	log = log.With("topic", id.Topic, "partition", id.Number, "offset", letter.Offset, "table", letter.Table)
	if letter.Column != "" {
		log = log.With("column", letter.Column)
	}
	remedy := "the record's row may be missing or stale until `tailrace dlq replay " + id.Topic + "` settles it"
	if letter.Remedy != "" {
		remedy += "; first: " + letter.Remedy
	}
	log.Warn("dead letter", "cause", letter.Cause, "remedy", remedy)
}

// WithholdIfHidden takes the record's bytes out of a step if another worker's config hides a column of the table.
func WithholdIfHidden(ctx context.Context, checker *preflight.Checker, route writer.Route, step writer.AddDeadLetter) (writer.Step, error) {
	hidden, err := checker.HasHidden(ctx, route)
	if hidden {
		step.DeadLetter.Withheld, step.Record = withheldAsHidden, writer.RawRecord{}
	}
	return step, err
}
