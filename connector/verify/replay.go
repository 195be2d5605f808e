package verify

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// DeadLettersPerPass bounds the rows that are in memory at once. Each pass reads the topic.
const DeadLettersPerPass = 10_000

// Replay makes sure that the table has the newest state, up to the stored positions, of each key that the dead letters' records
// change. failures has the dead letters for which it could not. err applies to all of them.
func Replay(
	ctx context.Context, o admin.Operator, topic string, deadLetters []writer.DeadLetter,
) (failures map[writer.DeadLetterID]error, err error) {
	var items []*replayItem
	err = restartIfStale(ctx, func() error {
		t, err := openTopic(ctx, o, topic)
		if err != nil {
			return err
		}
		items = replayItemsOf(deadLetters)
		return (&replay{topic: t, items: items, writes: true, newest: map[string]*state{}}).run(ctx)
	})
	if errors.Is(err, errOwnSQL) {
		return nil, errOwnSQLReplay
	} else if err != nil {
		return nil, err
	}
	failures = map[writer.DeadLetterID]error{}
	for _, c := range items {
		if c.failure != nil {
			failures[c.DeadLetterID] = c.failure
		}
	}
	return failures, nil
}

// checkItems is like [Replay], but only checks whether the rows are right.
func (t *topic) checkItems(ctx context.Context, items []*replayItem) error {
	return (&replay{topic: t, items: items, newest: map[string]*state{}}).run(ctx)
}

func replayItemsOf(deadLetters []writer.DeadLetter) []*replayItem {
	items := make([]*replayItem, len(deadLetters))
	for i, deadLetter := range deadLetters {
		items[i] = &replayItem{DeadLetter: deadLetter}
	}
	return items
}

// replayItem is a dead letter or a skipped record, with what is known about its record.
type replayItem struct {
	writer.DeadLetter
	// skipped says that the record was skipped, so only its partition and offset are known.
	skipped bool
	// inLog says that the log still has the record.
	inLog bool
	// keys are the keys that the record changes. For an unreadable record, at most the hash of its Kafka key is known.
	keys         []string
	recordKey    uint64
	hasRecordKey bool
	// deletedKey is the key whose row the record deletes, if any.
	deletedKey string
	// columns are those that the record writes, or nil if it cannot be read.
	columns []change.Column
	failure error
}

type replay struct {
	topic  *topic
	items  []*replayItem
	writes bool
	// newest has the newest states of the items' keys.
	newest map[string]*state
}

const orDiscard = "; if the row is right, discard the letter"

var (
	errNotInLog = change.Blocking("the log no longer has the record, so it is not known what became of its key",
		"change the row at the source, or snapshot it again"+orDiscard)
	errOtherLog = change.Blocking("the topic was created again, or its log truncated, so it is not known what became of the record's key",
		"snapshot the row again"+orDiscard)
	errDeletedRowValues = change.Blocking(
		"the record is a delete, and a later row of its key leaves out a value as unchanged, so it may have the deleted row's",
		"snapshot the row again"+orDiscard)
	errKeyChanged = change.Blocking(
		"the row's key has changed since, and the row under the new key may have taken a value that the record had replaced",
		"snapshot the row again"+orDiscard)
	errNotPassed    = change.Blocking("the stored position has not passed the record", "try again when a worker has caught up")
	errLateTruncate = change.Blocking("the record is a truncate, which cannot be applied late",
		"delete the rows from before it yourself, and discard the letter")
	errOwnSQLReplay = change.Blocking("the topic is written by statements of your own, so a replay cannot tell what they have applied",
		"apply the record yourself, and discard the letter")
	errSharedReplay = change.Blocking("other topics feed the table too, and a replay could undo what they have written",
		"change the row at the source"+orDiscard)
)

func (r *replay) run(ctx context.Context) error {
	if err := r.findKeys(ctx); err != nil {
		return err
	}
	cursor, err := r.fold(ctx)
	if err != nil {
		return err
	}
	r.settleUnreadable()
	// Fail the items whose keys' states cannot be trusted, and collect the other states.
	wanted := map[*state]bool{}
	for _, c := range r.items {
		for _, key := range c.keys {
			s := r.newest[key]
			switch {
			case s == nil || (!c.inLog && r.topic.route.Mode != change.AppendMode && !s.supersedes(c)):
				c.failure = errNotInLog
			case key == c.deletedKey && s.IsPartial() && !s.SoftDelete:
				c.failure = errDeletedRowValues
			case key != c.deletedKey && !s.accountsFor(c):
				c.failure = errLostParts
			case s.skipReason == nil:
				wanted[s] = true
			}
		}
	}
	if err := r.compareAndRepair(ctx, cursor, slices.Collect(maps.Keys(wanted))); err != nil {
		return err
	}
	for _, c := range r.items {
		for _, key := range c.keys {
			if c.failure == nil {
				c.failure = r.newest[key].repairError()
			}
		}
	}
	return nil
}

func (r *replay) compareAndRepair(ctx context.Context, cursor *logCursor, states []*state) error {
	if err := r.topic.compare(ctx, states); err != nil {
		return err
	}
	t := r.topic.newTracker(cursor)
	if err := t.confirm(ctx, states); err != nil {
		return err
	}
	wrong := filter(states, (*state).differs)
	if len(wrong) == 0 || !r.writes {
		return nil
	}
	if !r.topic.sharesKeys {
		return t.repair(ctx, wrong)
	}
	for _, s := range wrong {
		s.writeError = errSharedReplay
	}
	return nil
}

// findKeys decodes the items' records, from the log or else from the copies in their dead letters.
func (r *replay) findKeys(ctx context.Context) error {
	ranges, open := map[offsets.Partition]kafka.Range{}, map[recordID]*replayItem{}
	for _, c := range r.items {
		position, started := r.topic.stored[c.Partition.Number]
		switch {
		case !started || int(c.Partition.Number) >= len(r.topic.logs) || !(offsets.Position{TopicID: c.TopicID}).InTopic(position.TopicID):
			c.failure = errOtherLog
		case c.Offset >= position.NextOffset:
			c.failure = errNotPassed
		default:
			open[recordID{c.Partition.Number, c.Offset}] = c
			span, found := ranges[c.Partition]
			if !found {
				span.From = c.Offset
			}
			ranges[c.Partition] = kafka.Range{
				From: max(min(span.From, c.Offset), r.topic.logs[c.Partition.Number].StartOffset), To: max(span.To, c.Offset+1),
			}
		}
	}
	reader := r.topic.newReader(r.topic.newCursor())
	err := r.topic.clients.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		place := recordID{record.Partition, record.Offset}
		c := open[place]
		delete(open, place)
		if c == nil {
			return true, nil
		}
		c.inLog = c.skipped || record.Timestamp.UnixMilli() == c.TimestampMillis
		if !c.inLog {
			c.failure = errOtherLog
			return true, nil
		}
		return true, r.decodeKeys(ctx, reader, c, record)
	})
	for _, c := range open {
		if err == nil {
			err = r.decodeStoredRecord(ctx, reader, c)
		}
	}
	return err
}

func (r *replay) decodeStoredRecord(ctx context.Context, reader *reader, c *replayItem) error {
	if c.Withheld != "" || c.skipped {
		c.failure = errNotInLog
		return nil
	}
	var contents writer.RawRecord
	err := retryOutage(ctx, func(ctx context.Context) (err error) {
		contents, err = r.topic.clients.Target.DeadLetters.Open(ctx, c.DeadLetterID)
		return err
	})
	if isStale(err) {
		return nil // another replay has settled it
	}
	if err != nil {
		return err
	}
	record := &kgo.Record{
		Topic: r.topic.name, Partition: c.Partition.Number, Offset: c.Offset, Timestamp: time.UnixMilli(c.TimestampMillis),
		Key: contents.Key, Value: contents.Value,
	}
	for i, key := range contents.HeaderKeys {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: contents.HeaderValues[i]})
	}
	return r.decodeKeys(ctx, reader, c, record)
}

// decodeKeys finds the keys that an item's record changes. In append mode the record is its row's only one, so it also gives
// the newest state.
func (r *replay) decodeKeys(ctx context.Context, reader *reader, c *replayItem, record *kgo.Record) error {
	encode := reader.encode
	if r.writes {
		encode = reader.encodeAddingColumns
	}
	b, fault, err := encode(ctx, record, c.Version)
	switch {
	case err != nil:
		return err
	case fault != nil:
		c.failure, c.recordKey, c.hasRecordKey = fault, hashKey(record), record.Key != nil && r.topic.route.Mode != change.AppendMode
	case reader.intake.Change.Op == change.Truncate:
		c.failure = errLateTruncate
	case b != nil:
		c.columns = b.shape.Columns
		for _, step := range reader.stepsOf(b) {
			id := string(b.idOf(step.Key))
			if len(step.Row) == 0 || step.SoftDelete {
				c.deletedKey = id
			}
			c.keys = append(c.keys, id)
			if r.topic.route.Mode == change.AppendMode {
				s := reader.stateOf(record, b, c.Version)
				s.Step = step
				r.newest[id] = s.clone()
			}
		}
	}
	return nil
}

// encodeAddingColumns is like encode, but first creates the table or adds the record's columns, as a worker would have.
func (r *reader) encodeAddingColumns(ctx context.Context, record *kgo.Record, version uint64) (*binding, *change.Fault, error) {
	b, fault, err := r.encode(ctx, record, version)
	if err != nil || b == nil || b.missing == nil || (len(r.topic.columns) > 0 && slices.ContainsFunc(b.missing, r.topic.mayBeGone)) {
		return b, fault, err
	}
	err = retryOutage(ctx, func(ctx context.Context) error {
		_, _, err := r.topic.operator.Checker.Bind(ctx, r.topic.route, b.source, 0)
		return err
	})
	if fault := change.Lasting(err); fault != nil {
		return nil, fault, nil
	} else if err != nil {
		return nil, nil, err
	}
	r.topic.bindings = nil // they describe the table before the change
	clear(r.topic.byShape)
	return r.encode(ctx, record, version)
}

// mayBeGone reports whether the source has dropped a column, or whether unapplied records may yet show that it has.
func (t *topic) mayBeGone(column string) bool {
	if hasColumn(t.history.columns.Newest, column) {
		return t.hasBacklog
	}
	return hasColumn(t.history.columns.Gone, column)
}

// failMovedKeys handles a row whose key changes. The new row took its unchanged values from the old one. If those should have
// come from an item's record, which was never written, the item fails.
func (r *replay) failMovedKeys(s, move *state) {
	for _, c := range r.items {
		isOwn := slices.Contains(c.keys, string(s.id())) || (c.hasRecordKey && c.recordKey == s.recordKey)
		isReplaced := s.oldest.Partition == c.Partition.Number && s.oldest.Offset > c.Offset && !s.IsPartial()
		isLater := move.Partition == c.Partition.Number && c.Offset >= move.Offset
		if isOwn && !isReplaced && !isLater {
			c.failure = errKeyChanged
		}
	}
}

// fold finds the newest states of the items' keys, and returns a cursor at the stored positions.
func (r *replay) fold(ctx context.Context) (*logCursor, error) {
	cursor, keys, recordKeys := r.topic.newCursor(), map[string]bool{}, map[uint64]bool{}
	for _, c := range r.items {
		for _, key := range c.keys {
			keys[key] = true
		}
		if c.hasRecordKey {
			recordKeys[c.recordKey] = true
		}
	}
	if r.topic.route.Mode == change.AppendMode || len(keys)+len(recordKeys) == 0 {
		maps.Copy(cursor.at, r.topic.stored)
		return cursor, nil
	}
	err := r.topic.read(ctx, cursor, r.topic.stored, func(next *state) error {
		if s := r.newest[string(next.id())]; s != nil {
			if next.isOldKey {
				r.failMovedKeys(s, next)
			}
			s.fold(next)
		} else if keys[string(next.id())] || recordKeys[next.recordKey] {
			r.newest[string(next.id())] = next.clone()
		}
		return nil
	})
	for _, s := range r.newest {
		cursor.applyLaterRecords(s)
	}
	return cursor, err
}

// settleUnreadable lets an unreadable record count as settled if a later record with the same Kafka key replaces the whole row.
func (r *replay) settleUnreadable() {
	byRecordKey := groupBy(slices.Collect(maps.Values(r.newest)), func(s *state) uint64 { return s.recordKey })
	for _, c := range r.items {
		for _, s := range byRecordKey[c.recordKey] {
			if c.hasRecordKey && s.skipReason == nil && s.supersedes(c) && s.accountsFor(c) && !s.binding.source.KeyedByRow {
				c.keys, c.failure = append(c.keys, string(s.id())), nil
			}
		}
	}
}

// supersedes reports whether a state is later than an item's record, and needs none of its cells.
func (s *state) supersedes(c *replayItem) bool {
	return s.Partition == c.Partition.Number && s.Offset > c.Offset && (s.SoftDelete || !s.IsPartial())
}
