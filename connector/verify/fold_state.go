package verify

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// state is what the row of one key should be after a record. A cell that is still unchanged after folding has no value anywhere
// in the log.
type state struct {
	chunk.Step
	timedRecord
	binding *binding
	version uint64
	// source is the record's position in the source's log. It is set only if the topic has several partitions.
	source      change.SourcePosition
	sourceTable string
	// truncatedAt is the version of the last truncate that the state takes into account.
	truncatedAt uint64
	// recordKey is the hash of the record's Kafka key.
	recordKey uint64
	// oldest is the oldest record that the row has cells from, and oldestKeyFormat is the format of that record's key.
	oldest          timedRecord
	oldestKeyFormat uint64
	// startsAnew says that the oldest record must not take unchanged cells from the key's earlier records. Either it follows an
	// unreadable record, or it is an insert, whose unchanged cells belong to the row's previous key.
	startsAnew bool
	// isOldKey says that the record deletes the row because its key changes.
	isOldKey bool
	// rowOptional says that the key has only soft deletes, which do not create a row. So a missing row is no difference.
	rowOptional bool
	elsewhere   otherPartitions
	// before is what the key's earlier records add to a partial row.
	before earlierParts

	// found is what the table had at the last comparison. skipReason says why the key cannot be verified, and writeError why
	// its repair failed.
	found                  writer.Found
	skipReason, writeError error
}

// otherPartitions has the latest timestamp and source position of a key's records in partitions other than its state's.
type otherPartitions struct {
	exists bool
	millis int64
	change string
}

func (r otherPartitions) with(s *state) otherPartitions {
	return otherPartitions{true, max(r.millis, offsets.MillisOf(s.version)), max(r.change, s.source.Change)}
}

// isOrderUncertain reports whether a record in another partition may be later than the state's oldest, by timestamp or by
// source position.
func (s *state) isOrderUncertain() bool {
	r := s.elsewhere
	switch {
	case !r.exists:
		return false
	case s.oldest != s.timedRecord && r.millis == s.oldest.millis:
		return true
	default:
		return r.millis > s.oldest.millis || (s.source.Change != "" && r.change > s.source.Change)
	}
}

// precedes orders the records of different partitions as workers do.
func (s *state) precedes(other *state) bool {
	return cmp.Or(cmp.Compare(s.millis, other.millis), s.source.Compare(other.source), cmp.Compare(s.Partition, other.Partition)) < 0
}

// id identifies the key. It is the same for all of the key's states.
func (s *state) id() []byte { return s.binding.idOf(s.Key) }

// stateBytes estimates a state's memory apart from its key and row, including its entries in maps and lists.
const stateBytes = 544

func (s *state) size() int { return stateBytes + 2*len(s.Key) + len(s.Row) + s.before.size() }

func (s *state) deleted() bool { return len(s.Row) == 0 }

// clone returns a copy that does not share the key's or the row's bytes.
func (s *state) clone() *state {
	own := *s
	own.Key, own.Row = bytes.Clone(s.Key), bytes.Clone(s.Row)
	return &own
}

// fold merges another state of the same key into s, and reports whether that one was newer. States of one partition must come in order.
func (s *state) fold(next *state) bool {
	moves := next.Partition != s.Partition
	if moves && next.precedes(s) {
		s.elsewhere = s.elsewhere.with(next)
		return false
	}
	if !moves && next.truncatedAt > max(s.version, s.truncatedAt) {
		s.truncate(next.truncatedAt)
	}
	earlier := *s
	*s = *next
	s.Key, s.elsewhere = append(earlier.Key[:0], next.Key...), earlier.elsewhere
	s.before = partsBefore(next, &earlier)
	if moves {
		s.elsewhere = s.elsewhere.with(&earlier)
	}
	// Never take cells from another partition. Partitions are read in no common order, so its state so far may not be its last.
	inherits := !moves && !next.startsAnew && !earlier.deleted() && (next.SoftDelete || (!earlier.SoftDelete && next.IsPartial()))
	if !inherits {
		s.Row = append(earlier.Row[:0], next.Row...)
		return true
	}
	if next.SoftDelete {
		s.binding, s.rowOptional = earlier.binding, earlier.rowOptional
	}
	s.Row = merge(s.binding, next, &earlier)
	s.oldest, s.oldestKeyFormat, s.startsAnew = earlier.oldest, earlier.oldestKeyFormat, earlier.startsAnew
	return true
}

func (s *state) fields() []chunk.Field { return fieldsOf(s.Row) }

func fieldsOf(row []byte) (fields []chunk.Field) {
	for _, field := range chunk.Fields(row) {
		fields = append(fields, field)
	}
	return fields
}

// merge returns a row in the shape of into, which is the binding of one of the two states. Each cell comes from the newer state
// if that has a value.
func merge(into *binding, newer, older *state) (row []byte) {
	states, fields := [...]*state{newer, older}, [...][]chunk.Field{newer.fields(), older.fields()}
	for i, column := range into.shape.Columns {
		var chosen chunk.Field
		for side, s := range states {
			at := i
			if s.binding != into {
				at = indexOf(s.binding.shape.Columns, column.Name)
			}
			if at >= 0 && (chosen == nil || chosen.IsUnchanged()) {
				chosen = fields[side][at]
			}
		}
		row = append(row, chosen...)
	}
	return row
}

// set replaces one field of the row.
func (s *state) set(index int, field chunk.Field) {
	fields := s.fields()
	fields[index] = field
	s.Row = slices.Concat(fields...)
}

func (s *state) truncate(version uint64) {
	s.truncatedAt = version
	if s.binding.shape.Mode != change.SoftDeleteMode {
		s.Row = nil
		return
	}
	s.set(len(s.binding.shape.Columns)-1, chunk.DeletedField(s.binding.table.Encoders()))
	s.SoftDelete = true
}

// kind says how the table's row differs from the state, or returns "".
func (s *state) kind() Kind {
	switch {
	case s.deleted() && s.found.Rows > 0:
		return ShouldBeDeleted
	case s.found.Rows == 0 && !s.deleted() && !s.rowOptional:
		return Missing
	case s.found.Rows > 1:
		return Doubled
	case s.SoftDelete && slices.Contains(s.found.Differing, len(s.binding.shape.Columns)-1):
		return ShouldBeDeleted
	case len(s.found.Differing) > 0:
		return Different
	}
	return ""
}

func (s *state) differsIn(column string) bool {
	return slices.Contains(s.found.Differing, indexOf(s.binding.shape.Columns, column))
}

func (s *state) differs() bool { return s.skipReason == nil && s.kind() != "" }

// sizedList is a list that tracks its items' memory.
type sizedList[T interface{ size() int }] struct {
	items []T
	bytes int
}

func (l *sizedList[T]) add(item T) { l.items, l.bytes = append(l.items, item), l.bytes+item.size() }

func (l *sizedList[T]) take() []T {
	items := l.items
	*l = sizedList[T]{}
	return items
}

// filter returns a new list of the states that pass a test.
func filter(states []*state, test func(*state) bool) (kept []*state) {
	for _, s := range states {
		if test(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// groupBy groups states by the value that of returns.
func groupBy[K comparable](states []*state, of func(*state) K) map[K][]*state {
	all := map[K][]*state{}
	for _, s := range states {
		all[of(s)] = append(all[of(s)], s)
	}
	return all
}
