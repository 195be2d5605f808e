package transactions

import (
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// unit is what must be written whole: a transaction, or events that have no END and belong together.
type unit struct {
	kind unitKind
	// id is what an operator releases it by.
	id string
	// number is a transaction's place in the order of commits. It is 0 until that is known.
	number uint64
	// firstMillis and lastMillis are the timestamps of its oldest and its newest record. No record of it is later than
	// endMillis, which is 0 until that is known.
	firstMillis, lastMillis, endMillis int64

	// The END's part. nextOffset follows it in the transaction topic.
	hasEnd       bool
	commit       change.LogPosition
	sourceMillis int64
	nextOffset   int64
	// isUncounted says that some of its events may have been applied in table mode.
	isUncounted bool
	// isRenumbered says that Debezium may have counted a part of it anew, so that it can have more events than its END says.
	isRenumbered bool

	// lastChange is the furthest place that an event has in PostgreSQL's log.
	lastChange uint64
	tables     []tableEvents
	// unexpected are its END's counts for the tables that no topic is known to carry.
	unexpected []change.TableCount
	spans      []span
	events     int
	// cost estimates the memory that its fold takes.
	cost int64
	// changesShape says that it has a table's first row with other columns. carriesValues says that a row takes unchanged values
	// to a new key.
	changesShape, carriesValues, isBinlog bool
	// cut is the last cut that has chosen it, and isSealed says that this cut is being written.
	cut      int64
	isSealed bool
	// placedAfter is the number of the transaction that it follows in that cut, if it has no number itself.
	placedAfter uint64
}

type unitKind uint8

const (
	transaction unitKind = iota
	snapshot
	// unmarked events are from a connector without transaction metadata, or their ENDs have expired.
	unmarked
	// truncate is one of MariaDB's, which is in no transaction.
	truncate
	// chunkOfSnapshot is rows that an incremental snapshot has sent at one place in the source's log. It may be split.
	chunkOfSnapshot
)

// span says that a unit has events in a partition, up to the run with an index.
type span struct {
	partition *partition
	lastRun   int
}

func (u *unit) spanIn(p *partition) *span {
	for i := len(u.spans) - 1; i >= 0; i-- {
		if u.spans[i].partition == p {
			return &u.spans[i]
		}
	}
	return nil
}

// tableEvents is which of a transaction's events for one table have come. They are counted by their numbers, since some may
// come twice.
type tableEvents struct {
	table    string
	expected int64
	// Every number up to upTo has come. later has a bit for each of the rest, and grows only if events overtake each other.
	upTo  int64
	later []uint64
}

// maxNumber keeps a nonsensical number from taking all memory.
const maxNumber = 1 << 28

func (u *unit) eventsOf(table string) *tableEvents {
	at := slices.IndexFunc(u.tables, func(t tableEvents) bool { return t.table == table })
	if at < 0 {
		at, u.tables = len(u.tables), append(u.tables, tableEvents{table: table})
	}
	return &u.tables[at]
}

func (t *tableEvents) has(number int64) bool {
	return number <= t.upTo || (number/64 < int64(len(t.later)) && t.later[number/64]&(1<<(number%64)) != 0)
}

func (t *tableEvents) add(number int64) {
	switch {
	case number == t.upTo+1:
		for t.upTo++; t.has(t.upTo + 1); {
			t.upTo++
		}
	case number > t.upTo && number < maxNumber:
		t.later = append(t.later, make([]uint64, max(int(number/64)+1-len(t.later), 0))...)
		t.later[number/64] |= 1 << (number % 64)
	}
}

// arrived counts the expected events that have come.
func (t *tableEvents) arrived() (count int64) {
	for number := range t.expected {
		if t.has(number + 1) {
			count++
		}
	}
	return count
}

// logicalMessages starts the name under which an END counts PostgreSQL's logical messages, as if they were a table's events.
const logicalMessages = "io.debezium.connector.postgresql.LogicalDecodingMessage"

// expect takes an END's counts. A repeated END may have lower ones.
func (u *unit) expect(counts []change.TableCount, isReplicated func(table string) bool) {
	for _, count := range counts {
		switch {
		case strings.HasPrefix(count.Table, logicalMessages):
		case isReplicated(count.Table):
			events := u.eventsOf(count.Table)
			events.expected = max(events.expected, count.Events)
		default:
			u.unexpected = append(u.unexpected, count)
		}
	}
}

func (u *unit) hasAllEvents() bool {
	return u.hasEnd && !slices.ContainsFunc(u.tables, func(t tableEvents) bool { return t.upTo < t.expected })
}

// goesOn reports whether a transaction has events after its END. Debezium sends one early if a signalled snapshot interrupts the
// transaction, and counts the rest anew.
func (u *unit) goesOn() bool { return u.hasEnd && u.lastChange > u.commit.Commit }

// mayLoseEvent reports whether one event can be dropped without splitting a transaction.
func (u *unit) mayLoseEvent() bool {
	var expected int64
	for _, t := range u.tables {
		expected += t.expected
	}
	return u.kind == chunkOfSnapshot || (u.hasEnd && expected == 1)
}

// queue has the units that have not been applied.
type queue struct {
	byID map[string]*unit
	// ended are the transactions in the order of their commits, and numbered is the last one's number.
	ended    []*unit
	numbered uint64
	// others are the units that are no transactions, oldest first.
	others []*unit

	// expected caches whether a table is replicated. carried names the source tables that the topics have had.
	expected map[string]bool
	carried  []string
}

func (q *queue) transaction(id string) *unit {
	u := q.byID[id]
	if u == nil {
		u = &unit{id: id}
		q.byID[id] = u
	}
	return u
}

// afterLastMillis is how long after a snapshot's last row its other threads may still send theirs.
const afterLastMillis = 2000

// other returns the snapshot, or the run of unmarked events, that a record belongs to. newID names a new one.
func (q *queue) other(kind unitKind, millis int64, begins bool, newID func() string) *unit {
	for _, u := range q.others {
		mayTrail := kind == snapshot && !begins && u.endMillis == u.lastMillis && millis-u.endMillis < afterLastMillis
		if u.kind == kind && !u.isSealed && (u.endMillis == 0 || millis <= u.endMillis || mayTrail) {
			if mayTrail {
				u.endMillis = max(u.endMillis, millis)
			}
			return u
		}
	}
	u := &unit{kind: kind, id: newID(), firstMillis: millis}
	q.others = append(q.others, u)
	return u
}

// chunkAt returns the unit for a row of an incremental snapshot. One lasts a second at most, so that it ends on an idle source too.
func (q *queue) chunkAt(position change.LogPosition, millis int64, newID func() string) *unit {
	position.Change = 0
	for _, u := range slices.Backward(q.others) {
		if u.kind == chunkOfSnapshot && !u.isSealed && u.commit == position && u.firstMillis/1000 == millis/1000 {
			return u
		}
	}
	u := &unit{kind: chunkOfSnapshot, id: newID(), firstMillis: millis, commit: position}
	q.others = append(q.others, u)
	return u
}

// endSnapshots takes the timestamp of a record that no snapshot which began before it can outlast.
func (q *queue) endSnapshots(millis int64) {
	for _, u := range q.others {
		if u.kind == snapshot && u.endMillis == 0 && u.firstMillis <= millis {
			u.endMillis = max(millis, u.lastMillis)
		}
	}
}

// endOthers ends each unit that a transaction has followed. The connector sends one thing at a time.
func (q *queue) endOthers() {
	for _, u := range q.others {
		if u.endMillis == 0 {
			if next := q.firstEndedAfter(u.firstMillis); next != nil {
				u.endMillis = max(next.endMillis, u.lastMillis)
			}
		}
	}
}

func (q *queue) firstEndedAfter(millis int64) *unit {
	if at := slices.IndexFunc(q.ended, func(u *unit) bool { return u.endMillis >= millis }); at >= 0 {
		return q.ended[at]
	}
	return nil
}

// remove forgets the units of a cut that has been written.
func (q *queue) remove(units []*unit) {
	count := 0
	for _, u := range units {
		if q.byID[u.id] == u {
			delete(q.byID, u.id)
		}
		if u.number != 0 {
			count++
		}
	}
	clear(q.ended[:count])
	q.ended = q.ended[count:]
	q.others = slices.DeleteFunc(q.others, func(u *unit) bool { return u.isSealed })
}

// expects reports whether the events of a table, named as in an END, come to one of the topics.
func (s *session) expects(table string) bool {
	expected, isKnown := s.queue.expected[table]
	if !isKnown {
		isCarried := func(name string) bool { return name == table || strings.HasSuffix(name, "."+table) }
		expected = s.topicOf(table) != "" || slices.ContainsFunc(s.queue.carried, isCarried)
		s.queue.expected[table] = expected
	}
	return expected
}

// noteCarried is for a table of which a topic has had an event. The ENDs that were read before may have counted others.
func (s *session) noteCarried(table string) {
	if s.queue.expected[table] {
		return
	}
	s.queue.expected[table] = true
	for _, u := range s.queue.ended {
		counts := u.unexpected
		u.unexpected = nil
		u.expect(counts, s.expects)
	}
}

// topicOf returns the topic that Debezium gives a table, if the config asks for it.
func (s *session) topicOf(table string) string {
	schema, name, isTable := strings.Cut(table, ".")
	if topic := upstream.TopicOf(s.Prefix, source.Name{Schema: schema, Table: name}); isTable && s.clients.Config.Kafka.Wants(topic) {
		return topic
	}
	return ""
}
