package verify

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// A row that agrees with the newest record of its key is right. One that differs may be right too, and newer than all
// that the log still shows: a key moves when its bytes change or the topic gains partitions, and then retention and
// compaction can remove its newer records and leave an older one. So a difference counts only with a proof.

const snapshotAgain = "if the row is wrong, take a new snapshot (docs/snapshots.md)"

var (
	errUnordered = change.Blocking("the key has records in several partitions, whose order is not certain", snapshotAgain)
	errExpired   = change.Blocking("another partition has lost later records to retention, and the key may have moved there", snapshotAgain)
	errCompacted = change.Blocking("compaction has removed later records, which may have been the key's", snapshotAgain)
	errOtherKeys = change.Blocking("later records cannot be read, and their keys are encoded in another way", "see `tailrace check`")
	errRenamed   = change.Blocking("the table lacks columns that the record or a later one has, and they may have taken others' names",
		"let a worker apply a record that is without them; "+snapshotAgain)
)

// isUnexplained reports whether a doubt is about a difference that will stay, and that nothing which was done to the
// table accounts for.
func isUnexplained(doubt error) bool {
	return slices.Contains([]error{errUnordered, errExpired, errCompacted, errOtherKeys, errRenamed}, doubt)
}

// unproven says why the log does not prove that a state which differs is its key's newest, or returns nil.
func (w *watch) unproven(s *state) error {
	if err := w.topic.past.overrules(s); err != nil || w.topic.route.Mode == change.AppendMode {
		return err
	}
	switch {
	case w.trail.ignoredTruncates.mayFollow(s.basis):
		return errBefore(ignoredTruncate)
	case s.isContested():
		return errUnordered
	case w.trail.expired.mayFollow(s.basis):
		return errExpired
	case w.trail.unexplained.otherMayFollow(s):
		return errOtherKeys
	case w.trail.holes.mayFollow(s.basis) && !w.survivesCompaction(s):
		return errCompacted
	case (s.kind() == Different || s.kind() == Missing) && (!w.topic.past.explainsLack(s.binding) || w.trail.lacking.mayFollow(s.basis)):
		return errRenamed
	}
	return nil
}

// survivesCompaction reports whether a later record of the key would have left a trace. Compaction keeps the last record
// of each key's bytes in each partition, unless that is a tombstone.
func (w *watch) survivesCompaction(s *state) bool {
	furthest := w.scout
	if furthest.distanceTo(w.trail.at) > 0 {
		furthest = w.trail
	}
	if s.binding.source.KeyedByRow {
		return false // a record may have been replaced by one of another row
	}
	// Had a worker applied a tombstone, the row would be gone.
	hardDeletes := w.topic.route.Mode != change.SoftDeleteMode && !w.topic.route.IgnoreDeletes
	if hardDeletes && s.found.Rows > 0 && s.basis == s.moment && !furthest.hasHoleBeyond(w.now) {
		return true
	}
	return !w.topic.past.hasOtherKeyFormatSince(s) && furthest.keysHaveStayed(s)
}

func (r *trail) hasHoleBeyond(stored positions) bool {
	for number, hole := range r.holes {
		if hole.Offset >= stored[number].NextOffset {
			return true
		}
	}
	return false
}

// keysHaveStayed reports whether all keys have kept their bytes and their partitions since a state's basis.
func (r *trail) keysHaveStayed(s *state) bool {
	for _, hole := range r.holes {
		if hole.millis == unknownMillis {
			return false
		}
	}
	if r.formats.otherMayFollow(s) {
		return false
	}
	if len(r.at) == 1 {
		return true
	}
	// Partitions are added at the end. The basis itself must be in its place too.
	newest, exists := r.first[int32(len(r.at)-1)]
	fromBasis := moment{Record{s.basis.Partition, s.basis.Offset - 1}, s.basis.millis}
	return exists && newest.millis <= s.basis.millis && !r.misplaced.mayFollow(fromBasis)
}

// prove gives a doubt to each state whose difference has no proof.
func (w *watch) prove(ctx context.Context, states []*state) error {
	var outlasting []*state
	for _, s := range keep(states, (*state).differs) {
		s.doubt = w.unproven(s)
		hole, found := w.trail.holes[s.basis.Partition]
		if s.doubt == nil && found && hole.Offset > s.basis.Offset && w.topic.route.Mode != change.AppendMode {
			outlasting = append(outlasting, s)
		}
	}
	if len(outlasting) == 0 {
		return nil
	}
	return retry(ctx, func(ctx context.Context) error { return w.requireInLog(ctx, outlasting) })
}

// requireInLog reads the states' records again. Compaction removes a key's oldest records first, so one that it has
// removed since it was read may have taken later ones along, which had yet to be read.
func (w *watch) requireInLog(ctx context.Context, states []*state) error {
	now, err := w.topic.describeAgain(ctx)
	if err != nil {
		return err
	}
	unseen := groups(states, func(s *state) Record { return s.basis.Record })
	ranges := map[offsets.Partition]kafka.Range{}
	for number, group := range groups(states, func(s *state) int32 { return s.basis.Partition }) {
		wanted := make([]int64, len(group))
		for i, s := range group {
			wanted[i] = s.basis.Offset
		}
		from := max(slices.Min(wanted), now.Logs[number].StartOffset)
		ranges[offsets.Partition{Topic: w.topic.name, Number: number}] = kafka.Range{From: from, To: slices.Max(wanted) + 1}
	}
	err = w.topic.clients.Kafka.Scan(ctx, ranges, func(record *kgo.Record) (bool, error) {
		delete(unseen, Record{record.Partition, record.Offset})
		return true, nil
	})
	if err != nil {
		return err
	}
	for _, group := range unseen {
		for _, s := range group {
			s.doubt = errCompacted
		}
	}
	return nil
}
