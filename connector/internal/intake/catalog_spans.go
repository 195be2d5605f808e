package intake

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"reflect"
	"time"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// The catalog has a column's type now, and an event was written earlier. So a type is used only between two proofs: that it held
// at its span's first event (catalog_proof.go), and that the catalog still had it after the record was in Kafka (this file).
// While the source is away the second is assumed, and a type that turns out to have changed makes the table suspect.

// resolution is the work on one question.
type resolution struct {
	*resolver
	question decode.Question
	answer   *decode.Answer
	note     *tableNote

	// The rest is read from the source when it is first needed.
	look     *look
	evidence evidence
}

// read returns how a field is read, and narrows the answer to the records for which that holds.
func (r *resolution) read(ctx context.Context, f *decode.Field) (decode.Reading, error) {
	if err := r.compareWithCatalog(ctx, f.Name); err != nil {
		return decode.Reading{}, err
	}
	at := r.note.spanAt(f.Name, r.question.Offset)
	if at < 0 {
		return r.readUnknown(f)
	}
	spans := r.note.Columns[f.Name]
	span := spans[at]
	if at+1 < len(spans) {
		r.endAt(spans[at+1].Offset)
	} else {
		r.endAt(max(r.note.checkedTo[f.Name], r.appliedOffset))
	}
	switch {
	case f.IsNull() && span.Unproven:
		return decode.Reading{Column: new(cmp.Or(r.note.former(f.Name, at), &span).Column()), OnlyNull: true}, nil
	case f.IsNull():
		reading := r.use(&span)
		reading.OnlyNull = r.awaitsValue(f, &span)
		return reading, nil
	case f.IsUnchanged(span.Column()):
		if encodings := f.Encodings(span.Column().Type); span.Encoding == "" && encodings != nil {
			span.Encoding = encodings[0] // a placeholder is known in any
		}
		return r.once(&span), nil
	}
	if err := r.learnEncoding(ctx, f, span); err != nil {
		return decode.Reading{}, err
	}
	at = r.note.spanAt(f.Name, r.question.Offset)
	span = r.note.Columns[f.Name][at]
	if span.Unproven || r.question.Event.Time.Before(span.Since) {
		return r.prove(ctx, f, span, r.note.former(f.Name, at))
	}
	return r.use(&span), nil
}

func (r *resolution) endAt(offset int64) { r.answer.EndOffset = min(r.answer.EndOffset, offset) }

func (r *resolution) use(span *notes.TypeSpan) decode.Reading {
	if span.Since.After(r.answer.NotBefore) {
		r.answer.NotBefore = span.Since
	}
	return decode.Reading{Column: new(span.Column())}
}

// once reads just this record by a span.
func (r *resolution) once(span *notes.TypeSpan) decode.Reading {
	r.endAt(r.question.Offset + 1)
	return decode.Reading{Column: new(span.Column())}
}

// readUnknown is for a column that neither the notes nor the catalog have.
func (r *resolution) readUnknown(f *decode.Field) (decode.Reading, error) {
	switch {
	case f.IsNull():
		return decode.Reading{OnlyNull: true}, nil
	case r.look.err != nil:
		return decode.Reading{}, r.unreachable(f.Name, r.look.err)
	case r.question.IsKey && !f.IsNeeded: // such as the column that a router adds
		return decode.Reading{}, nil
	}
	cause := fmt.Sprintf("the events have no schema, and the source's table %q does not have this column now", r.note.Table)
	if r.look.table == nil {
		cause = fmt.Sprintf("the events have no schema, and the source has no table %q now", r.note.Table)
	}
	return decode.Reading{}, &change.Fault{
		Class: change.Blocked, Column: f.Name, Cause: cause,
		Remedy: "say what it held with " + change.ColumnSetting(f.Name, "type: TYPE") +
			" (docs/types.md lists the types)  or leave it out with `drop: true` there",
	}
}

func (r *resolution) lookAtSource(ctx context.Context) (err error) {
	if r.look == nil {
		r.look, err = r.lookAfter(ctx, r.question.Partition, r.question.Offset, r.question.Event)
	}
	if err == nil {
		r.note.TopicID = hex.EncodeToString(r.look.topic.Logs[0].TopicID[:])
	}
	return err
}

func (r *resolution) currentSpan(name string) (notes.TypeSpan, bool) {
	return r.look.spanOf(name, source.Kind(r.question.Event.Connector))
}

// isSettled reports whether a worker has already been past the record.
func (r *resolution) isSettled(name string) bool {
	at := r.note.spanAt(name, r.question.Offset)
	return at >= 0 && (at+1 < len(r.note.Columns[name]) || r.question.Offset < r.appliedOffset)
}

// compareWithCatalog brings a column's spans up to date with a look that is later than the record.
func (r *resolution) compareWithCatalog(ctx context.Context, name string) error {
	offset := r.question.Offset
	at := r.note.spanAt(name, offset)
	if r.isSettled(name) || (at >= 0 && offset < r.note.checkedTo[name]) {
		return nil
	}
	if err := r.lookAtSource(ctx); err != nil {
		return err
	}
	r.note.checkedTo[name] = r.look.endOffset(r.question.Partition)
	current, found := r.currentSpan(name)
	switch {
	case at < 0:
		r.startSpans(name, current, found)
	case found:
		r.follow(name, r.note.Columns[name][at], current)
	case r.look.err != nil:
		r.warn("", "the source's catalog cannot be read, so events are read by the types that it last had")
	}
	if r.look.err != nil {
		r.note.assumedFor = &r.question.Event
	}
	return nil
}

// startSpans gives a column its first span in the partition. What other partitions have seen of the same type counts too.
func (r *resolution) startSpans(name string, current notes.TypeSpan, found bool) {
	other := r.elsewhere(r.note.Table, name)
	switch {
	case other != nil && !found:
		current = *other
	case other != nil && readAlike(other, &current):
		current.SeenAt = other.SeenAt
		if other.ByValue && other.ShownIn == r.run() && current.Encoding == "" {
			current.Encoding, current.ByValue, current.ShownIn = other.Encoding, true, other.ShownIn
		}
	case !found:
		return
	}
	current.Offset, current.Unproven, current.Since = r.question.Offset, true, time.Time{}
	r.note.put(name, current)
}

// follow adds a span if a column is no longer as its last one has it.
func (r *resolution) follow(name string, last, current notes.TypeSpan) {
	current.Offset, current.Unproven, current.Since = last.Offset, last.Unproven, last.Since
	if readAlike(&last, &current) {
		current.SeenAt, current.ShownIn = last.SeenAt, last.ShownIn
		if current.Encoding == "" {
			current.Encoding, current.ByValue, current.KeepsPlaceholder = last.Encoding, last.ByValue, last.KeepsPlaceholder
		}
		if reflect.DeepEqual(last, current) {
			return
		}
	} else {
		current.Unproven, current.Since = true, time.Time{}
	}
	if !last.Unproven {
		current.Offset = r.question.Offset
	}
	if current.Unproven && !last.Unproven {
		r.note.marks = append(r.note.marks, retyped(r.topic, name, &last, &current))
	}
	r.note.put(name, current)
}

func retyped(topic, name string, from, to *notes.TypeSpan) change.Suspicion {
	return change.Suspicion{
		Kind: change.ChangedEncoding, Column: name, Incident: describeSpan(to), Remedy: change.SnapshotRemedy(topic),
		Cause: fmt.Sprintf("it has changed at the source from %s to %s, and events without a schema do not show when",
			describeSpan(from), describeSpan(to)),
	}
}

func describeSpan(span *notes.TypeSpan) string {
	if span.Encoding == "" || span.Type.Kind == change.Text.String() {
		return span.Type.Type().String()
	}
	return fmt.Sprintf("%s (sent as %s)", span.Type.Type(), span.Encoding)
}
