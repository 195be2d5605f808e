package worker

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// A dead letter is a batch of its own, so it keeps its place among its neighbours, and is retried and fenced as they are.

const (
	// largestLetter is about what one row of PostgreSQL's can hold.
	largestLetter = 1000 << 20
	// largestCopied is the size up to which a letter lets go of its fetch, which is much larger, by copying.
	largestCopied = 1 << 20
)

const withheldAsHidden = "the table drops or hashes columns"

type burial struct {
	letter   writer.DeadLetter
	contents writer.RawRecord
}

// buries reports whether a record with this fault becomes a dead letter.
func (w *worker) buries(fault *change.Fault) bool {
	return w.Config.DeadLetter.Enabled && fault.Class == change.BadRecord && fault.Reason != change.Unexplained
}

func (w *worker) newBurial(p *partition, record *kgo.Record, after offsets.Position, fault *change.Fault) *burial {
	b := &burial{letter: writer.DeadLetter{
		DeadLetterID: writer.DeadLetterID{Partition: p.id, TopicID: after.TopicID, Offset: record.Offset},
		Version:      after.LastVersion, TimestampMillis: record.Timestamp.UnixMilli(), Table: p.feed.route.Table.String(),
		Column: storable(fault.Column), Cause: storable(fault.Cause), Remedy: storable(fault.Remedy),
	}}
	switch contents := contentsOf(record); {
	case w.Config.TableFor(p.id.Topic).Hides():
		b.letter.Withheld = withheldAsHidden
	case contents.Bytes() > largestLetter:
		b.letter.Withheld = fmt.Sprintf("the record is larger than %d MiB", largestLetter>>20)
	default:
		b.contents = contents
	}
	return b
}

func contentsOf(record *kgo.Record) writer.RawRecord {
	contents := writer.RawRecord{Key: bytes.Clone(record.Key), Value: record.Value}
	if len(record.Value) <= largestCopied {
		contents.Value = bytes.Clone(record.Value)
	}
	for _, header := range record.Headers {
		contents.HeaderKeys = append(contents.HeaderKeys, append([]byte{}, header.Key...))
		contents.HeaderValues = append(contents.HeaderValues, bytes.Clone(header.Value))
	}
	return contents
}

// storable makes text of what may quote a broken record's field names.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func (b *batch) letterBytes() int64 {
	if b.burial == nil {
		return 0
	}
	return b.burial.contents.Bytes()
}

// MemoryBytes is that of the chunk, and of the letter.
func (b *batch) MemoryBytes() int64 { return b.Chunk.MemoryBytes() + b.letterBytes() }

// bury returns the write of a letter.
func (w *worker) bury(b *burial, moves []writer.Move) func(context.Context) error {
	route := w.feeds[b.letter.Partition.Topic].route
	return func(ctx context.Context) error {
		letter, contents := b.letter, b.contents
		hidden, err := w.HasHidden(ctx, route) // by another worker's config
		if err != nil {
			return err
		}
		if hidden {
			letter.Withheld, contents = withheldAsHidden, writer.RawRecord{}
		}
		return w.writeStep(ctx, writer.AddDeadLetter{DeadLetter: letter, Record: contents, HourlyLimit: w.Config.DeadLetter.Limit}, moves)
	}
}

func (w *worker) noteBuried(f *feed, letter writer.DeadLetter) {
	f.metrics.DeadLetters.Inc()
	attributes := []any{"topic", letter.Partition.Topic, "partition", letter.Partition.Number, "offset", letter.Offset, "table", letter.Table}
	if letter.Column != "" {
		attributes = append(attributes, "column", letter.Column)
	}
	remedy := "the record's row may be missing or stale until `tailrace dlq replay " + letter.Partition.Topic + "` settles it"
	if letter.Remedy != "" {
		remedy += "; first: " + letter.Remedy
	}
	w.Log.Warn("dead letter", append(attributes, "cause", letter.Cause, "remedy", remedy)...)
}

// flood is the fault of a topic that is at its limit. It is the same for every record, so that it is told of once.
func (w *worker) flood(topic string) *change.Fault {
	return change.Blocking(
		fmt.Sprintf("the record is bad, and the topic has had %d dead letters within an hour, which is dead_letter.limit", w.Config.DeadLetter.Limit),
		fmt.Sprintf("mend what `tailrace dlq list %[1]s` shows, and run `tailrace dlq replay %[1]s`  or raise dead_letter.limit  or wait until letters are an hour old", topic))
}
