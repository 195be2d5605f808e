package verify

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// past is what the target remembers of a topic, and the log does not show.
type past struct {
	// cuts have set the table apart from the records before them.
	cuts []notes.HistoryEntry
	// skipped are the records that `offsets skip` has passed over.
	skipped    []Record
	keyFormats []notes.Note[notes.KeyFormat]
	// marks include the dismissed ones.
	marks []notes.Mark
	// columns are the source's, as workers have seen them.
	columns notes.Columns
}

func (t *topic) readPast(ctx context.Context) (p past, err error) {
	columns, err := notes.ColumnHistory.Of(ctx, t.clients.Notes, t.name) // first, since a swap is stored before these change
	if err != nil {
		return p, err
	}
	if len(columns) > 0 {
		p.columns = columns[0].Body
	}
	history, err := t.clients.Notes.History(ctx, t.name)
	if err != nil {
		return p, err
	}
	for _, entry := range history {
		switch {
		case !(offsets.Position{TopicID: entry.TopicID}).InTopic(t.logs[0].TopicID):
		case entry.Action == notes.Skip:
			for number, offset := range entry.Offsets {
				p.skipped = append(p.skipped, Record{number, offset})
			}
		default:
			p.cuts = append(p.cuts, entry)
		}
	}
	p.addUnnotedRewinds(t.stored)
	if p.keyFormats, err = notes.KeyFormats.Of(ctx, t.clients.Notes, t.name); err != nil {
		return p, err
	}
	marks, err := t.clients.Notes.AllMarks(ctx, t.name)
	p.marks = marks[t.name]
	return p, err
}

// addUnnotedRewinds is for the resets of a release that kept no history. A position tells only where it stood before.
func (p *past) addUnnotedRewinds(stored positions) {
	if slices.ContainsFunc(p.cuts, func(cut notes.HistoryEntry) bool { return cut.Action == notes.Reset }) {
		return
	}
	rewind := notes.HistoryEntry{Action: notes.Reset, Offsets: map[int32]int64{}}
	for number, position := range stored {
		rewind.Offsets[number] = position.FloorOffset
	}
	p.cuts = append(p.cuts, rewind)
}

const ignoredTruncate = "a truncate that was not applied"

var cutNames = map[notes.Action]string{
	notes.Reset: "`offsets reset`", notes.Gap: "`offsets accept`", notes.Truncate: ignoredTruncate, notes.Prune: "a prune",
	notes.Snapshot: "a snapshot", notes.Swap: "one column took another's name",
}

func errBefore(cut string) error {
	return change.Blocking("the key's record is from before "+cut+", so it says nothing of the row", snapshotAgain)
}

// overrules says what has been done to the table since a state's basis, or returns nil.
func (p *past) overrules(s *state) error {
	for _, cut := range slices.Backward(p.cuts) {
		if cut.Column != "" && s.kind() != Missing && !s.differsIn(cut.Column) {
			continue
		}
		offset, named := cut.Offsets[s.basis.Partition]
		if (named && s.basis.Offset < offset) || (!named && s.basis.millis <= cut.At.UnixMilli()) {
			return errBefore(cmp.Or(cutNames[cut.Action], string(cut.Action)))
		}
	}
	// The remedy of a mark on a column is to set its values right, which the old records know nothing of.
	for _, mark := range p.marks {
		if s.basis.millis <= mark.Since.UnixMilli() && s.differsIn(mark.Column) {
			return errBefore("its column became suspect")
		}
	}
	return nil
}

func hasColumn(columns []notes.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c notes.Column) bool { return strings.EqualFold(c.Name, name) })
}

// explainsLack reports whether workers have seen the source lose all of a shape's columns that the table lacks. They
// have then noted any that took another's name.
func (p *past) explainsLack(b *binding) bool {
	return !slices.ContainsFunc(b.lacked, func(name string) bool {
		return !hasColumn(p.columns.Gone, name) || hasColumn(p.columns.Newest, name)
	})
}

func (p *past) hasOtherKeyFormatSince(s *state) bool {
	return slices.ContainsFunc(p.keyFormats, func(note notes.Note[notes.KeyFormat]) bool {
		return note.Body.Format != s.basisFormat && note.Body.Millis >= s.basis.millis
	})
}
