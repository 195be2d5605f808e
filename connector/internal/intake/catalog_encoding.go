package intake

import (
	"context"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// The connector's settings say how it encodes a type now, and they can change whenever it starts. So in each of its runs, values
// are looked at until one shows its encoding. Without source.connector, that is how an encoding becomes known.

// search is a run in which no value has shown a column's encoding so far, and the distance to the next that is looked at.
type search struct {
	run     string
	records int64
}

// maxSearchStep keeps a table whose rows never stay, such as a queue, from being slowed down.
const maxSearchStep = 1 << 14

// run names the question's run. It is not empty, even if records do not say.
func (r *resolution) run() string { return "run " + r.question.Run }

// isUnshown reports whether a span's encoding is yet to be shown by a value of this run.
func (r *resolution) isUnshown(f *decode.Field, span *notes.TypeSpan) bool {
	return span.Encoding != "" && span.ShownIn != r.run() && f.Encodings(span.Column().Type) != nil && !r.isSettled(f.Name)
}

// awaitsValue is for a null. It reports whether the column's next value must be looked at.
func (r *resolution) awaitsValue(f *decode.Field, span *notes.TypeSpan) bool {
	if !r.isUnshown(f, span) {
		return false
	}
	last := r.note.searches[f.Name]
	if last.run == r.run() {
		r.endAt(r.question.Offset + last.records)
	}
	return last.run != r.run()
}

func (r *resolution) searchOn(name string) {
	next := search{r.run(), 1}
	if last := r.note.searches[name]; last.run == next.run {
		next.records = min(2*last.records, maxSearchStep)
	}
	r.note.searches[name] = next
	r.endAt(r.question.Offset + next.records)
}

// learnEncoding updates a column's spans with what a value shows.
func (r *resolution) learnEncoding(ctx context.Context, f *decode.Field, span notes.TypeSpan) error {
	_, unreadable := f.Read(span.Column())
	isUnknown := span.Encoding == "" && unreadable != nil
	restartsUnseen := span.ByValue && r.question.Run == "" && !r.isSettled(f.Name)
	if r.question.Event.Time.Before(span.Since) || (!isUnknown && !restartsUnseen && !r.isUnshown(f, &span)) {
		return nil
	}
	shown, err := r.shownEncoding(ctx, f, span)
	learned := span
	learned.Encoding, learned.ByValue, learned.ShownIn = shown, span.ByValue || shown != span.Encoding, r.run()
	switch {
	case err != nil:
		return err
	case shown == "" && isUnknown:
		return r.whyNoEvidence(f.Name)
	case shown == "" && r.isUnshown(f, &span):
		r.searchOn(f.Name)
	case shown == "", shown == span.Encoding && span.ShownIn == r.run():
	case readAlike(&span, &learned):
		r.note.put(f.Name, learned)
	case span.ByValue || !span.Unproven: // otherwise the event is older than the settings, which is for its proof to find
		r.follow(f.Name, span, learned)
	}
	return nil
}

// only returns the one encoding under which a span passes a test, or "".
func only(f *decode.Field, span notes.TypeSpan, passes func(*notes.TypeSpan) bool) (found change.Encoding) {
	for _, span.Encoding = range f.Encodings(span.Column().Type) {
		switch {
		case !passes(&span):
		case found != "":
			return ""
		default:
			found = span.Encoding
		}
	}
	return found
}

// encodingInValue returns the only encoding that has the value. The scale of money is a setting too, which no value shows.
func encodingInValue(f *decode.Field, span notes.TypeSpan) change.Encoding {
	return only(f, span, func(span *notes.TypeSpan) bool {
		_, isValue := spell(f, span)
		return isValue && (span.Type.Native != "money" || span.Encoding == change.AsText)
	})
}

// shownEncoding returns the encoding that a value shows, by itself or beside the source's row, or "".
func (r *resolution) shownEncoding(ctx context.Context, f *decode.Field, span notes.TypeSpan) (change.Encoding, error) {
	if encoding := encodingInValue(f, span); encoding != "" {
		return encoding, nil
	}
	if err := r.lookAtSource(ctx); err != nil {
		return "", err
	}
	return only(f, span, func(span *notes.TypeSpan) bool { return r.equalsRow(ctx, f, span) }), nil
}
