package intake

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// resolver answers one stream's questions from the topic's notes, and from the source where those do not reach.
type resolver struct {
	*catalog
	isLoaded  bool
	partition int32
	// own has the partition's notes by source table, and others the rest of the topic's.
	own    map[string]*tableNote
	others []notes.CatalogTypes
	// isTyped has the columns of written events. appliedOffset is the partition's position, for a reader that is not its worker.
	isTyped       map[string]bool
	appliedOffset int64
}

// tableNote is a note, and what is known beside it.
type tableNote struct {
	notes.CatalogTypes
	// checkedTo has, by column, the offset before which the spans have been compared with the catalog.
	checkedTo map[string]int64
	// searches has, by column, the search for a value that shows its encoding.
	searches map[string]search
	isDirty  bool
	// marks are to be stored before the note is.
	marks []change.Suspicion
	// assumedFor is an event that is about to be read without the catalog, or nil.
	assumedFor *change.SourceEvent
}

func (c *catalog) NewResolver() decode.Resolver { return (&resolver{catalog: c}).resolve }

func (r *resolver) resolve(ctx context.Context, q decode.Question) (decode.Answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Nobody else changes a worker's notes.
	if !r.isLoaded || !r.applies || r.partition != q.Partition {
		if err := r.load(ctx, q.Partition); err != nil {
			return decode.Answer{}, err
		}
	}
	answer := decode.Answer{Readings: map[string]decode.Reading{}, EndOffset: math.MaxInt64}
	if q.Event.Table == "" {
		r.recall(q, &answer)
		return answer, nil
	}
	record := &resolution{resolver: r, question: q, answer: &answer, note: r.noteOf(source.NameOf(q.Event).String())}
	var failure error
	for i := range q.Fields {
		f := &q.Fields[i]
		answer.Readings[f.Name] = decode.Reading{}
		if !r.usesCatalog(f) {
			continue
		}
		// A fault does not end the loop, so that the note has the time at which every column's type was seen.
		reading, err := record.read(ctx, f)
		if err != nil && change.Lasting(err) == nil {
			return answer, err
		}
		answer.Readings[f.Name], failure = reading, cmp.Or(failure, err)
	}
	return answer, cmp.Or(r.store(ctx, record.note), failure)
}

// usesCatalog is false for a column that has been written as its values look, unless that would now block.
func (r *resolver) usesCatalog(f *decode.Field) bool {
	isTyped, isWritten := r.isTyped[f.Name]
	return !f.IsDeclared && (f.IsNeeded || (!r.infers && (isTyped || !isWritten)) || r.isNoted(f.Name))
}

func (r *resolver) isNoted(name string) bool {
	for _, note := range r.own {
		if len(note.Columns[name]) > 0 {
			return true
		}
	}
	return r.elsewhere("", name) != nil
}

// elsewhere returns a column's newest span in other partitions or logs. An empty table stands for any.
func (r *resolver) elsewhere(table, name string) (newest *notes.TypeSpan) {
	for _, note := range r.others {
		spans := note.Columns[name]
		if len(spans) == 0 || (table != "" && note.Table != table) {
			continue
		}
		if last := &spans[len(spans)-1]; newest == nil || last.SeenAt.After(newest.SeenAt) {
			newest = last
		}
	}
	return newest
}

// recall answers for a record that does not name its table, such as a tombstone. It is read as the records before it were.
func (r *resolver) recall(q decode.Question, answer *decode.Answer) {
	if q.IsKey {
		answer.EndOffset = q.Offset + 1
	}
	for _, f := range q.Fields {
		span := r.elsewhere("", f.Name)
		for _, note := range r.own {
			spans := note.Columns[f.Name]
			for i := range spans {
				if i == 0 || (spans[i].Offset <= q.Offset && !spans[i].Unproven) {
					span = &spans[i]
				}
			}
		}
		answer.Readings[f.Name] = decode.Reading{}
		if span != nil && q.IsKey && !f.IsDeclared {
			answer.Readings[f.Name] = decode.Reading{Column: new(span.Column())}
		}
	}
}

// load reads the position and the history first, because a worker stores its note before those.
func (r *resolver) load(ctx context.Context, partition int32) (err error) {
	r.isLoaded, r.partition, r.own, r.others = false, partition, map[string]*tableNote{}, nil
	if !r.applies {
		positions, err := r.clients.Target.Positions.Load(ctx)
		if err != nil {
			return err
		}
		r.appliedOffset = positions[offsets.Partition{Topic: r.topic, Number: partition}].Position.NextOffset
	}
	r.isTyped, err = r.earlierColumns(ctx)
	if err != nil {
		return err
	}
	stored, err := notes.Catalogs.Of(ctx, r.clients.Notes, r.topic)
	if err != nil || len(stored) == 0 {
		r.isLoaded = err == nil
		return err
	}
	topic, err := r.clients.Kafka.Topic(ctx, r.topic)
	if err != nil {
		return err
	}
	for _, note := range stored {
		if note.Body.Partition == partition && note.Body.TopicID == hex.EncodeToString(topic.Logs[0].TopicID[:]) {
			r.noteOf(note.Body.Table).CatalogTypes = note.Body
		} else {
			r.others = append(r.others, note.Body)
		}
	}
	r.isLoaded = true
	return nil
}

func (r *resolver) noteOf(table string) *tableNote {
	if r.own[table] == nil {
		r.own[table] = &tableNote{
			CatalogTypes: notes.CatalogTypes{Partition: r.partition, Table: table, Columns: map[string][]notes.TypeSpan{}},
			checkedTo:    map[string]int64{}, searches: map[string]search{},
		}
	}
	return r.own[table]
}

func (r *resolver) store(ctx context.Context, note *tableNote) error {
	name := fmt.Sprintf("%d:%s", note.Partition, note.Table)
	if r.applies && note.assumedFor != nil {
		assumption := notes.Note[change.SourceEvent]{Topic: r.topic, Name: name, Body: *note.assumedFor}
		if err := notes.Assumptions.Put(ctx, r.clients.Notes, assumption); err != nil {
			return err
		}
		note.assumedFor = nil
	}
	if !r.applies || !note.isDirty {
		return nil
	}
	raised, err := r.clients.Notes.Mark(ctx, r.topic, time.Now(), note.marks...)
	if err != nil {
		return err
	}
	for _, mark := range raised {
		r.warn(mark.Column, "the table is suspect: "+mark.Cause+"; `tailrace status` shows the remedy")
	}
	note.marks = nil
	err = notes.Catalogs.Put(ctx, r.clients.Notes, notes.Note[notes.CatalogTypes]{Topic: r.topic, Name: name, Body: note.CatalogTypes})
	note.isDirty = err != nil
	return err
}

// spanAt returns the index of a column's span at an offset, or -1.
func (n *tableNote) spanAt(name string, offset int64) int {
	spans := n.Columns[name]
	if next := slices.IndexFunc(spans, func(s notes.TypeSpan) bool { return s.Offset > offset }); next >= 0 {
		return next - 1
	}
	return len(spans) - 1
}

// put adds a span, in place of any with its offset.
func (n *tableNote) put(name string, span notes.TypeSpan) {
	spans, at := n.Columns[name], n.spanAt(name, span.Offset)
	if at >= 0 && spans[at].Offset == span.Offset {
		spans[at] = span
	} else {
		n.Columns[name] = slices.Insert(spans, at+1, span)
	}
	n.isDirty = true
}

// former returns the last proven span before one that reads values otherwise, or nil.
func (n *tableNote) former(name string, at int) *notes.TypeSpan {
	spans := n.Columns[name]
	for i := at - 1; i >= 0; i-- {
		if !spans[i].Unproven && !readAlike(&spans[i], &spans[at]) {
			return new(spans[i])
		}
	}
	return nil
}
