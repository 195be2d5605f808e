package clickhouse

import (
	"bytes"
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// If ORDER BY, PARTITION BY or TTL uses columns beside the key, chunks are keyed by all of them. A change to one is then a
// delete at the row's old location, taken from the event's before-image, and an insert at the new one.
//
// Events do not always say where the old row is. A snapshot has no before-image, the one after a skipped change names a
// location that the row never reached, and Debezium invents those of deletes unless the replica identity is FULL. So each
// write checks the locations that its events name, and looks up by key the rows that are not there.

// deleteVersion is the version of the delete for a row that moves between two locations; to is nil if the row is just
// deleted. If the two may sort the same, as when only the partition differs, the delete and the new row would tie, so the
// delete takes the version just below.
func (t *table) deleteVersion(version uint64, from, to []byte) uint64 {
	if to == nil {
		return version
	}
	for at, index := range t.identity {
		c := &t.columns[index]
		isFloat := c.holds.Kind == change.Float32 || c.holds.Kind == change.Float64 // whose two zeros sort the same
		differs := !bytes.Equal(t.appendKeyPart(nil, from, at, at+1), t.appendKeyPart(nil, to, at, at+1))
		if differs && !isFloat && slices.Contains(t.sorted, c.Name) {
			return version
		}
	}
	return version - 1
}

// keyHistory is what one write holds of a key.
type keyHistory struct {
	first, last chunk.Record
	// arrives says that the first record brings the row from another key.
	arrives bool
	// lacksBefore says that some record is of a kind that never has a before-image.
	lacksBefore bool
}

// oldRow is an old row that no record of the write replaces or deletes.
type oldRow struct {
	location
	*keyHistory
}

// findOldRows returns the rows, stored or in the write, that would be left beside their key's last state.
func (t *table) findOldRows(ctx context.Context, chunks []*chunk.Chunk, net *chunk.Net) ([]oldRow, error) {
	if !t.NeedsBefore() {
		return nil, nil
	}
	histories := t.historiesOf(chunks)
	unlocated, err := t.unlocatedKeys(ctx, histories)
	if err != nil {
		return nil, err
	}
	stored, err := t.liveLocations(ctx, len(t.shape.Key), unlocated)
	if err != nil {
		return nil, err
	}
	var oldRows []oldRow
	for _, p := range t.untouched(stored, net) {
		h := histories[t.keyOf(p.identity)]
		if h != nil && p.version <= h.last.Version {
			oldRows = append(oldRows, oldRow{p, h})
		}
	}
	for _, rows := range []*chunk.Changes{&net.Whole, &net.Partial} {
		for i := range rows.Len() {
			record := rows.Record(i)
			h := histories[t.keyOf(record.Key)]
			if !bytes.Equal(record.Key, h.last.Key) {
				oldRows = append(oldRows, oldRow{location{identity: record.Key}, h})
			}
		}
	}
	return oldRows, nil
}

func (t *table) historiesOf(chunks []*chunk.Chunk) map[string]*keyHistory {
	records := chunk.InOrder(chunks)
	histories := make(map[string]*keyHistory, records.Len())
	var movedTo []byte
	for i := range records.Len() {
		record := records.Record(i)
		arrives := movedTo != nil
		movedTo = record.MovedTo
		if record.Deletes && record.Event == change.Snapshotted {
			continue // a repair's, which removes one row and says nothing of the key
		}
		key := t.keyOf(record.Key)
		h := histories[key]
		switch {
		case h == nil:
			h = &keyHistory{first: record, last: record, arrives: arrives}
			histories[key] = h
		case record.Version >= h.last.Version:
			h.last = record
		case record.Version < h.first.Version: // from the key's former partition
			h.first, h.arrives = record, arrives
		}
		h.lacksBefore = h.lacksBefore || t.lacksBefore(record.Event)
	}
	return histories
}

// lacksBefore reports whether an event can meet an old row of its key without saying where that is.
func (t *table) lacksBefore(event change.Event) bool {
	return event == change.Snapshotted || event == change.Tombstoned || (event == change.Inserted && t.route.IgnoreDeletes)
}

// unlocatedKeys returns an identity of each key whose stored row may be anywhere. An insert has none, and an update or a
// delete says where it is, which the table's index can confirm.
func (t *table) unlocatedKeys(ctx context.Context, histories map[string]*keyHistory) (unlocated [][]byte, err error) {
	var claimed [][]byte
	for _, h := range histories {
		switch {
		case t.lacksBefore(h.first.Event) || (h.arrives && t.route.IgnoreDeletes):
			unlocated = append(unlocated, h.first.Key)
		case h.first.Event != change.Inserted && !h.arrives:
			claimed = append(claimed, h.first.Key)
		}
	}
	stored, err := t.liveLocations(ctx, len(t.identity), claimed)
	if err != nil {
		return nil, err
	}
	// A row that is not older comes from an earlier attempt, which may have ended before it deleted the key's old rows.
	confirmed := make(map[*keyHistory]bool, len(stored))
	for _, p := range stored {
		h := histories[t.keyOf(p.identity)]
		if h != nil && p.version < h.first.Version {
			confirmed[h] = true
		}
	}
	for _, identity := range claimed {
		if !confirmed[histories[t.keyOf(identity)]] {
			unlocated = append(unlocated, identity)
		}
	}
	return unlocated, nil
}

// untouched leaves out the locations at which the write has a row or a delete.
func (t *table) untouched(locations []location, net *chunk.Net) []location {
	if len(locations) == 0 || len(t.unsentLocating()) > 0 {
		return locations
	}
	touched := map[string]bool{}
	for _, changes := range []*chunk.Changes{&net.Deleted, &net.Whole, &net.Partial} {
		for i := range changes.Len() {
			touched[string(changes.Record(i).Key)] = true
		}
	}
	return slices.DeleteFunc(locations, func(p location) bool { return touched[string(p.identity)] })
}

// deleteOldRows runs after the write's rows are inserted, since those may copy cells from the old ones.
func (t *table) deleteOldRows(ctx context.Context, oldRows []oldRow) error {
	if len(oldRows) == 0 {
		return nil
	}
	if slices.ContainsFunc(oldRows, func(s oldRow) bool { return !s.lacksBefore }) {
		t.oldRowWarning.Do(func() { t.warnOfOldRows(ctx) })
	}
	return t.insert(ctx, t.unsentLocating(), func(out *rowWriter) error {
		for _, s := range oldRows {
			var movedTo []byte
			if !s.last.Deletes {
				movedTo = s.last.Key
			}
			out.writeDelete(s.identity, t.deleteVersion(s.last.Version, s.identity, movedTo))
			_, _ = out.sink.Write(s.unsent)
		}
		return nil
	})
}

func (t *table) warnOfOldRows(ctx context.Context) {
	t.target.options.Log.WarnContext(ctx, "a row was not where its event's before-image says, because an earlier change was skipped, "+
		"became a dead letter or was compacted away, or because the source invents before-images; it was found by its key, which is slower",
		"topic", t.route.Topic, "table", t.name.String(), "column", t.locating[0],
		"remedy", "if no change is missing, have the source send whole before-images (for PostgreSQL, REPLICA IDENTITY FULL)")
}
