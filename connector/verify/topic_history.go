package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// history is what the target has stored about a topic's past that the log does not show.
type history struct {
	// cutoffs are the resets, prunes and similar actions after which earlier records no longer describe the table.
	cutoffs []notes.HistoryEntry
	// skipped are the records that `offsets skip` has skipped.
	skipped    []recordID
	keyFormats []notes.Note[notes.KeyFormat]
	// marks include the dismissed ones.
	marks []notes.Mark
	// columns are the source's, as workers have seen them.
	columns notes.Columns
}

func (t *topic) readHistory(ctx context.Context) (p history, err error) {
	// Read first, since a worker records a swap before it updates this.
	columns, err := notes.ColumnHistory.Of(ctx, t.clients.Notes, t.name)
	if err != nil {
		return p, err
	}
	if len(columns) > 0 {
		p.columns = columns[0].Body
	}
	entries, err := t.clients.Notes.History(ctx, t.name)
	if err != nil {
		return p, err
	}
	for _, entry := range entries {
		switch {
		case !(offsets.Position{TopicID: entry.TopicID}).InTopic(t.logs[0].TopicID):
		case entry.Action == notes.Skip:
			for number, offset := range entry.Offsets {
				p.skipped = append(p.skipped, recordID{number, offset})
			}
		default:
			p.cutoffs = append(p.cutoffs, entry)
		}
	}
	p.addUnnotedRewinds(t.stored)
	p.keyFormats, err = notes.KeyFormats.Of(ctx, t.clients.Notes, t.name)
	if err != nil {
		return p, err
	}
	marks, err := t.clients.Notes.AllMarks(ctx, t.name)
	p.marks = marks[t.name]
	return p, err
}

// addUnnotedRewinds adds a cutoff for resets by an earlier release, which kept no history. It uses the offsets that the
// positions had before the reset.
func (p *history) addUnnotedRewinds(stored positions) {
	if slices.ContainsFunc(p.cutoffs, func(cutoff notes.HistoryEntry) bool { return cutoff.Action == notes.Reset }) {
		return
	}
	rewind := notes.HistoryEntry{Action: notes.Reset, Offsets: map[int32]int64{}}
	for number, position := range stored {
		rewind.Offsets[number] = position.FloorOffset
	}
	p.cutoffs = append(p.cutoffs, rewind)
}

const ignoredTruncate = "a truncate that was not applied"

var cutoffNames = map[notes.Action]string{
	notes.Reset: "`offsets reset`", notes.Gap: "`offsets accept`", notes.Truncate: ignoredTruncate, notes.Prune: "a prune",
	notes.SourceRepair: "a repair from the source", notes.Snapshot: "a snapshot", notes.Swap: "one column took another's name",
}

func errOlderThan(cutoff string) error {
	return change.Blocking("the key's record is from before "+cutoff+", so it says nothing of the row", snapshotAgain)
}

// whyOutdated returns the cutoff or suspect mark that makes a state's oldest record outdated, or nil.
func (p *history) whyOutdated(s *state) error {
	for _, cutoff := range slices.Backward(p.cutoffs) {
		if cutoff.Column != "" && s.kind() != Missing && !s.differsIn(cutoff.Column) {
			continue
		}
		offset, named := cutoff.Offsets[s.oldest.Partition]
		if (named && s.oldest.Offset < offset) || (!named && s.oldest.millis <= cutoff.At.UnixMilli()) {
			return errOlderThan(cmp.Or(cutoffNames[cutoff.Action], string(cutoff.Action)))
		}
	}
	// An operator may have corrected a suspect column's values, so older records cannot be trusted for that column.
	for _, mark := range p.marks {
		if s.oldest.millis <= mark.Since.UnixMilli() && s.differsIn(mark.Column) {
			return errOlderThan("its column became suspect")
		}
	}
	return nil
}

func hasColumn(columns []notes.Column, name string) bool {
	return change.IndexByName(columns, name, func(c notes.Column) string { return c.Name }) >= 0
}

// explainsMissing reports whether workers have seen the source drop every column of the shape that the table lacks. If so, they
// have also recorded any swap among those columns.
func (p *history) explainsMissing(b *binding) bool {
	return !slices.ContainsFunc(b.missing, func(name string) bool {
		return !hasColumn(p.columns.Gone, name) || hasColumn(p.columns.Newest, name)
	})
}

func (p *history) hasOtherKeyFormatSince(s *state) bool {
	return slices.ContainsFunc(p.keyFormats, func(note notes.Note[notes.KeyFormat]) bool {
		return note.Body.Format != s.oldestKeyFormat && note.Body.Millis >= s.oldest.millis
	})
}
