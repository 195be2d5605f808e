package verify

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// A row that matches the newest record of its key is right. A row that differs may be right too, and newer than anything left
// in the log: a key moves when its bytes change or the topic gains partitions, and retention or compaction can then remove its
// newer records and keep an older one. So a difference is reported only if the log proves it.

const snapshotAgain = "if the row is wrong, take a new snapshot (docs/snapshots.md)"

var (
	errUnordered = change.Blocking("the key has records in several partitions, whose order is not certain", snapshotAgain)
	errExpired   = change.Blocking("another partition has lost later records to retention, and the key may have moved there", snapshotAgain)
	errCompacted = change.Blocking("compaction has removed later records, which may have been the key's", snapshotAgain)
	errOtherKeys = change.Blocking("later records cannot be read, and their keys are encoded in another way", "see `tailrace check`")
	errRenamed   = change.Blocking("the table lacks columns that the record or a later one has, and they may have taken others' names",
		"let a worker apply a record that is without them; "+snapshotAgain)
)

// isUnexplained reports whether a key was skipped with a lasting difference that no reset, prune or similar action explains.
func isUnexplained(reason error) bool {
	return slices.Contains([]error{errUnordered, errExpired, errCompacted, errOtherKeys, errRenamed}, reason)
}

// whyUnproven says why the log does not prove that a state is its key's newest, or returns nil if it does.
func (t *tracker) whyUnproven(s *state) error {
	if err := t.topic.history.whyOutdated(s); err != nil || t.topic.route.Mode == change.AppendMode {
		return err
	}
	switch {
	case t.cursor.ignoredTruncates.mayFollow(s.oldest):
		return errOlderThan(ignoredTruncate)
	case s.isOrderUncertain():
		return errUnordered
	case t.cursor.expired.mayFollow(s.oldest):
		return errExpired
	case t.cursor.unexplained.otherMayFollow(s):
		return errOtherKeys
	case t.cursor.gaps.mayFollow(s.oldest) && !t.survivesCompaction(s):
		return errCompacted
	case (s.kind() == Different || s.kind() == Missing) &&
		(!t.topic.history.explainsMissing(s.binding) || t.cursor.missingColumns.mayFollow(s.oldest)):
		return errRenamed
	}
	return nil
}

// survivesCompaction reports whether a later record of the key would still be visible despite compaction. Compaction keeps the
// last record for each Kafka key in each partition, unless that is a tombstone.
func (t *tracker) survivesCompaction(s *state) bool {
	furthest := t.ahead
	if furthest.distanceTo(t.cursor.at) > 0 {
		furthest = t.cursor
	}
	if s.binding.source.KeyedByRow {
		return false // different rows can share a Kafka key, and so compact each other away
	}
	// If a worker had applied a later tombstone, the row would be gone.
	hardDeletes := t.topic.route.Mode != change.SoftDeleteMode && !t.topic.route.IgnoreDeletes
	if hardDeletes && s.found.Rows > 0 && s.oldest == s.timedRecord && !furthest.hasGapBeyond(t.now) {
		return true
	}
	return !t.topic.history.hasOtherKeyFormatSince(s) && furthest.keysHaveStayed(s)
}

func (r *logCursor) hasGapBeyond(stored positions) bool {
	for number, gap := range r.gaps {
		if gap.Offset >= stored[number].NextOffset {
			return true
		}
	}
	return false
}

// keysHaveStayed reports whether all keys have kept their bytes and their partitions since a state's oldest record.
func (r *logCursor) keysHaveStayed(s *state) bool {
	for _, gap := range r.gaps {
		if gap.millis == unknownMillis {
			return false
		}
	}
	if r.formats.otherMayFollow(s) {
		return false
	}
	if len(r.at) == 1 {
		return true
	}
	// The last partition is the newest, so it must predate the record. No record from that one on may be misplaced.
	newest, exists := r.first[int32(len(r.at)-1)]
	fromOldest := timedRecord{recordID{s.oldest.Partition, s.oldest.Offset - 1}, s.oldest.millis}
	return exists && newest.millis <= s.oldest.millis && !r.misplaced.mayFollow(fromOldest)
}

// skipUnproven gives a skipReason to each state whose difference the log does not prove.
func (t *tracker) skipUnproven(ctx context.Context, states []*state) error {
	var beforeGap []*state
	for _, s := range filter(states, (*state).differs) {
		s.skipReason = t.whyUnproven(s)
		gap, found := t.cursor.gaps[s.oldest.Partition]
		if s.skipReason == nil && found && gap.Offset > s.oldest.Offset && t.topic.route.Mode != change.AppendMode {
			beforeGap = append(beforeGap, s)
		}
	}
	if len(beforeGap) == 0 {
		return nil
	}
	return retryOutage(ctx, func(ctx context.Context) error { return t.requireInLog(ctx, beforeGap) })
}

// requireInLog skips the states whose records are no longer in the log. If compaction has removed a record since it was read,
// it may also have removed later records of the key before they could be read.
func (t *tracker) requireInLog(ctx context.Context, states []*state) error {
	now, err := t.topic.describeInKafka(ctx)
	if err != nil {
		return err
	}
	unseen := groupBy(states, func(s *state) recordID { return s.oldest.recordID })
	ranges := map[offsets.Partition]kafka.Range{}
	for number, group := range groupBy(states, func(s *state) int32 { return s.oldest.Partition }) {
		wanted := make([]int64, len(group))
		for i, s := range group {
			wanted[i] = s.oldest.Offset
		}
		from := max(slices.Min(wanted), now.Logs[number].StartOffset)
		ranges[offsets.Partition{Topic: t.topic.name, Number: number}] = kafka.Range{From: from, To: slices.Max(wanted) + 1}
	}
	err = t.topic.clients.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		delete(unseen, recordID{record.Partition, record.Offset})
		return true, nil
	})
	if err != nil {
		return err
	}
	for _, group := range unseen {
		for _, s := range group {
			s.skipReason = errCompacted
		}
	}
	return nil
}
