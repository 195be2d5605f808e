package order

import (
	"cmp"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// Rank orders the records of all partitions of a topic.
type Rank struct {
	millis    int64
	source    change.SourcePosition
	half      change.KeyChange
	partition int32
}

// RankOf returns the rank of a record that the stream has just decoded into c.
func RankOf(record *kgo.Record, stream *decode.Stream, c *change.Change) Rank {
	return Rank{record.Timestamp.UnixMilli(), stream.SourcePosition(), c.Origin.KeyChange, record.Partition}
}

func (r Rank) before(other Rank) bool {
	return cmp.Or(
		cmp.Compare(r.millis, other.millis), r.source.Compare(other.source), cmp.Compare(r.half, other.half),
		cmp.Compare(r.partition, other.partition),
	) < 0
}

// Subject is the hash of something that two records can share, such as a key. Records that share a subject must be applied in order.
type Subject uint64

var subjectSeed = maphash.MakeSeed()

// AppendSubjects appends two subjects for a record's key: its bytes, which even an unreadable record has, and its decoded values.
func AppendSubjects(subjects []Subject, record *kgo.Record, c *change.Change) []Subject {
	if record.Key != nil {
		subjects = append(subjects, Subject(maphash.Bytes(subjectSeed, record.Key)))
	}
	if c.IsRow() {
		var spare [64]byte
		subjects = append(subjects, Subject(maphash.Bytes(subjectSeed, decode.AppendKey(spare[:0], c))))
	}
	return subjects
}

// Unreadable is the subject of every record that cannot be decoded. Its key could be any key in another format.
const Unreadable Subject = 0

// KeyChangeSubject is what the two halves of a key change have in common.
func KeyChangeSubject(position change.SourcePosition) Subject {
	return Subject(maphash.String(subjectSeed, "key change "+position.Change))
}

// View has the records that a topic's partitions had yet to apply at one moment, as far as a short read shows. It never changes.
type View struct {
	// Positions has the stored position of every partition that the topic had.
	Positions []offsets.Position
	// HorizonMillis is the timestamp up to which the read has looked.
	HorizonMillis int64
	// GrownMillis is the timestamp by which every partition had its first record. It is nil unless it was asked for.
	GrownMillis *int64

	runs      []run
	bySubject map[Subject][]pending
}

// run describes the records that were read from one partition.
type run struct {
	// lastOffset is the offset of the last record read, and reached is the highest rank so far.
	lastOffset int64
	reached    Rank
	records    int
	bytes      int
	// whole says that the partition was read to its end, and cutShort that a size limit ended the read before the horizon.
	whole, cutShort bool
	// lastApplied is the rank of the last change before the position, if one was found. lastAppliedMillis is the timestamp of
	// the last record before the position, which may be a tombstone.
	lastApplied       *Rank
	lastAppliedMillis int64
	// knownOffset is the last record that the partition's worker had fetched before the read, if it asked for the view.
	knownOffset int64
}

// pending is a record that has not been applied. Its rank is the highest in its partition so far. Records wait only for lower
// ranks, so the waits cannot form a cycle, whatever the timestamps are.
type pending struct {
	offset int64
	rank   Rank
}

// Wait is a record of another partition that must be applied first.
type Wait struct {
	Partition int32
	Offset    int64
	// SharesTime says that the two records' timestamps are so close that this one's version may not be the lower.
	SharesTime bool
}

// Has reports whether any pending record is about one of the subjects. It is quick, and mostly false.
func (v *View) Has(subjects []Subject) bool {
	for _, subject := range subjects {
		if v.bySubject[subject] != nil {
			return true
		}
	}
	return false
}

// Earlier returns the pending records of other partitions that are about one of the subjects, and come before a rank.
func (v *View) Earlier(subjects []Subject, rank Rank) (waits []Wait) {
	for _, subject := range subjects {
		for _, other := range v.bySubject[subject] {
			if other.rank.partition != rank.partition && other.rank.before(rank) {
				waits = append(waits, Wait{other.rank.partition, other.offset, other.rank.millis+clockSlackMillis >= rank.millis})
			}
		}
	}
	return waits
}

// Covers reports whether the view has every pending record that comes before the record at this offset and rank. If not, the
// caller must read a new view once the returned waits are over.
func (v *View) Covers(offset int64, rank Rank) (covered bool, waits []Wait) {
	covered = true
	for number, run := range v.runs {
		switch {
		case int32(number) == rank.partition:
		case run.whole && offset <= v.runs[rank.partition].knownOffset:
		case run.records > 0 && rank.before(run.reached):
		case run.cutShort:
			covered, waits = false, append(waits, Wait{Partition: int32(number), Offset: run.lastOffset})
		default:
			covered = false
		}
	}
	return covered, waits
}

// Ends returns the last record read from each partition except one. Once those are applied, the view has no pending records left.
func (v *View) Ends(except int32) (waits []Wait) {
	for number, run := range v.runs {
		if int32(number) != except && run.records > 0 {
			waits = append(waits, Wait{Partition: int32(number), Offset: run.lastOffset})
		}
	}
	return waits
}

// clockSlackMillis is how far a version can be ahead of its record's timestamp without any clock having been set back.
const clockSlackMillis = 2

// SkewedVersion returns the highest version among the other partitions whose applied records look later than this rank only
// because a clock was set back, or 0. It ignores partitions that are simply further ahead: taking their versions would put this
// partition's records above later ones elsewhere. Without source positions the two cases look alike, and such partitions count
// only if takesUnknown is set.
func (v *View) SkewedVersion(rank Rank, takesUnknown bool) (version uint64) {
	for number, run := range v.runs {
		position, last := v.Positions[number], run.lastApplied
		if int32(number) == rank.partition || last == nil || position.Millis() <= rank.millis+clockSlackMillis {
			continue
		}
		isSkewed := takesUnknown && last.source.Change == "" && rank.source.Change == ""
		if last.source.Change != "" && rank.source.Change != "" {
			isSkewed = last.source.Compare(rank.source) < 0
		}
		if isSkewed || position.Millis() > run.lastAppliedMillis+clockSlackMillis {
			version = max(version, position.LastVersion)
		}
	}
	return version
}
