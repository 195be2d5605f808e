package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// An orphan is a record that leaves a cell unchanged in a row which the target does not have. Debezium makes them in
// two ways. A key change leaves the value behind under the old key, which is a fault. And after a restart it sends
// updates again whose rows are gone, which is none, since the delete follows again too. Only the log ahead can tell.

// lookAheadTimeout only bounds one attempt; the next goes on from where it stopped.
const lookAheadTimeout = 5 * time.Minute

// search is a look ahead in progress. It lasts while its partition is paused, so that the log is read only once.
type search struct {
	stream     *decode.Stream
	change     change.Change
	first      int64 // the first orphan's offset
	nextOffset int64
	// unread are the orphans not yet reached. open has, by key, those for which the log has shown no way out so far.
	unread map[int64]bool
	open   map[string]*orphan
	found  amendments
}

type orphan struct {
	column change.Column
	// offsets are the orphan's, and those of the key's later records that leave cells unchanged too.
	offsets []int64
	// columns are all that those records write.
	columns map[string]bool
}

func (o *orphan) add(offset int64, c *change.Change) {
	o.offsets = append(o.offsets, offset)
	for _, column := range c.Shape.Columns {
		o.columns[column.Name] = true
	}
}

// supersededBy reports whether nothing would be left of the orphan after a change that leaves no cell unchanged.
func (o *orphan) supersededBy(c *change.Change) bool {
	written := 0
	for _, column := range c.Shape.Columns {
		if o.columns[column.Name] {
			written++
		}
	}
	return c.Op == change.Delete || c.SoftDelete || written == len(o.columns)
}

// lookAhead drops what the partition holds, and has it read again under the amendments that the search finds.
func (w *worker) lookAhead(p *partition, missing []change.RecordID) {
	unread := map[int64]bool{}
	for _, origin := range missing {
		if origin.Partition == p.id.Number {
			unread[origin.Offset] = true
		}
	}
	if len(unread) == 0 {
		return
	}
	first := slices.Min(slices.Collect(maps.Keys(unread)))
	if p.search == nil || p.search.first != first {
		decoder := intake.NewDecoder(w.Clients, p.id.Topic, intake.ToCompare)
		decoder.SetTarget(p.feed.targetColumns, p.feed.route.Partitions)
		p.search = &search{stream: decoder.NewStream(), first: first, nextOffset: first, unread: unread, open: map[string]*orphan{}, found: amendments{}}
	}
	p.dropUnwritten()
	p.phase = searching
}

// continueSearches runs one search at a time, since each has a Kafka client and its buffers.
func (w *worker) continueSearches() {
	for _, p := range w.partitions {
		if p.phase != searching || !w.searches.due(w.now) {
			continue
		}
		s, round := p.search, p.round
		p.search = nil // it is the job's for now
		w.start(&w.searches, lookAheadTimeout, func(ctx context.Context) func() {
			err := w.Kafka.ScanFrom(ctx, p.id, s.nextOffset, func(record *kgo.Record) (bool, error) { return s.visit(ctx, record) })
			return func() {
				if p.round != round {
					return
				}
				if p.search = s; w.attempted(&w.searches.wait, "a look ahead in "+p.id.String(), err) {
					p.amendments = s.conclude(p.amendments, w.Config.DeadLetter.Enabled)
				} else {
					p.search = nil // the claim that follows finds out if the log has changed
				}
				p.recover(w.now)
			}
		})
	}
}

func (s *search) visit(ctx context.Context, record *kgo.Record) (more bool, err error) {
	switch err := intake.DecodeWaiting(ctx, s.stream, record, 0, &s.change); {
	case change.Lasting(err) != nil: // the record will have its own turn to stop the partition
	case err != nil:
		return false, err
	case s.change.Op == change.Truncate:
		for key := range s.open {
			s.supersede(key)
		}
	case s.change.Op != change.Skip:
		s.judge(record.Offset, &s.change)
	}
	s.change.Release()
	s.nextOffset = record.Offset + 1
	return len(s.unread)+len(s.open) > 0, nil
}

func (s *search) judge(offset int64, c *change.Change) {
	key, unchanged := keyText(c), unchangedColumns(c)
	refused := slices.IndexFunc(unchanged, func(column change.Column) bool { return column.Invalid != change.SetNull })
	switch open := s.open[key]; {
	case s.unread[offset] && refused < 0:
		s.found[offset] = amendment{nullUnchanged: true}
	case open != nil && len(unchanged) > 0 && !c.SoftDelete:
		open.add(offset, c)
	case open != nil && open.supersededBy(c):
		s.supersede(key)
	case s.unread[offset]:
		s.open[key] = &orphan{column: unchanged[refused], columns: map[string]bool{}}
		s.open[key].add(offset, c)
	}
	delete(s.unread, offset)
}

func (s *search) supersede(key string) {
	for _, offset := range s.open[key].offsets {
		s.found[offset] = amendment{skip: true}
	}
	delete(s.open, key)
}

// conclude adds to known what the search has found.
func (s *search) conclude(known amendments, buries bool) amendments {
	all := amendments{}
	maps.Copy(all, known)
	maps.Copy(all, s.found)
	if buries {
		for _, open := range s.open {
			for _, offset := range open.offsets {
				all[offset] = amendment{fault: orphanFault(open.column, "update this row once")}
			}
		}
	} else if len(s.open) > 0 {
		// Only the first, since the others may be mended by the time that the partition gets to them.
		first := slices.MinFunc(slices.Collect(maps.Values(s.open)), func(a, b *orphan) int { return cmp.Compare(a.offsets[0], b.offsets[0]) })
		all[first.offsets[0]] = amendment{fault: orphanFault(first.column, "update this row once")}
	}
	return all
}

func orphanFault(column change.Column, then string) *change.Fault {
	return &change.Fault{
		Class: change.BadRecord, Column: column.Name,
		Cause: "the event leaves the value out as unchanged, and the table has no row to take it from",
		Remedy: "at the source, run ALTER TABLE ... REPLICA IDENTITY FULL and then " + then + "  or, to store NULL instead, set " +
			column.Setting("invalid: set_null"),
	}
}

func unchangedColumns(c *change.Change) (columns []change.Column) {
	for i := range c.Cells {
		if c.Cells[i].State == change.Unchanged {
			columns = append(columns, c.Shape.Columns[i])
		}
	}
	return columns
}

// keyText is a row's identity under any schema.
func keyText(c *change.Change) string {
	var text strings.Builder
	for _, index := range c.Shape.Key {
		if cell := &c.Cells[index]; cell.State != change.Null && cell.State != change.Unchanged && cell.State != change.Malformed {
			text.Write(textform.AppendQuoted(nil, textform.Append(nil, &c.Shape.Columns[index].Type, cell)))
		}
	}
	return text.String()
}
