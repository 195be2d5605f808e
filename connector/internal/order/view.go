package order

import (
	"cmp"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// Rank puts the records of all partitions in one order.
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

// Subject is the hash of something that two records can both be about.
type Subject uint64

var subjectSeed = maphash.MakeSeed()

// AppendSubjects appends a record's key twice: as bytes, which even a record that cannot be decoded has, and as values.
func AppendSubjects(subjects []Subject, record *kgo.Record, c *change.Change) []Subject {
	if record.Key != nil {
		subjects = append(subjects, Subject(maphash.Bytes(subjectSeed, record.Key)))
	}
	if c.Op == change.Upsert || c.Op == change.Delete {
		var spare [64]byte
		subjects = append(subjects, Subject(maphash.Bytes(subjectSeed, decode.AppendKey(spare[:0], c))))
	}
	return subjects
}

// Unreadable is the subject of every record that cannot be decoded, whose key may be any under another format.
const Unreadable Subject = 0

// KeyChangeSubject is what the two halves of a key change have in common.
func KeyChangeSubject(position change.SourcePosition) Subject {
	return Subject(maphash.String(subjectSeed, "key change "+position.Change))
}

// View is what a topic's partitions had yet to apply at one moment, as far as a short read shows. It never changes.
type View struct {
	// Positions has the stored position of every partition that the topic had.
	Positions []offsets.Position
	// HorizonMillis is the timestamp up to which the read has looked.
	HorizonMillis int64
	// GrownMillis, if it was asked for, is the timestamp by which every partition had had its first record.
	GrownMillis *int64

	runs      []run
	bySubject map[Subject][]pending
}

// run is the records that were read of one partition.
type run struct {
	// lastOffset is that of the last record read, and reached the highest rank so far.
	lastOffset int64
	reached    Rank
	records    int
	bytes      int
	// whole says that the partition had no more, and cutShort that a limit has ended the read before the horizon.
	whole, cutShort bool
	// lastApplied is the rank of the last record with a value before the position, if one was found. lastAppliedMillis is
	// the timestamp of the very last, which may be a tombstone.
	lastApplied       *Rank
	lastAppliedMillis int64
	// knownOffset is the last record that the partition's worker had fetched before the read, if it asked for the view.
	knownOffset int64
}

// pending is a record that was not yet applied. Its rank is the highest of its partition up to it: waiting only for lower
// ranks then cannot lead in a circle, whatever the timestamps do.
type pending struct {
	offset int64
	rank   Rank
}

// Wait is a record of another partition that must be applied first.
type Wait struct {
	Partition int32
	Offset    int64
	// SharesTime says that its version may be no lower than that of the record which waits.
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

// Covers reports whether the view has every pending record that comes before one at this offset and rank. If not, another
// view is needed, which is of use only once the waits are over.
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

// Ends returns the last record that was read of each partition but one. Once they are applied the view has no more to say.
func (v *View) Ends(except int32) (waits []Wait) {
	for number, run := range v.runs {
		if int32(number) != except && run.records > 0 {
			waits = append(waits, Wait{Partition: int32(number), Offset: run.lastOffset})
		}
	}
	return waits
}

// clockSlackMillis is how far a version can be ahead of its record's timestamp although no clock was set back.
const clockSlackMillis = 2

// SkewedVersion returns the highest version of the other partitions whose timestamps do not order their applied records
// against this rank, as after a clock was set back, or 0. Those that have merely run ahead are left out: taking their
// versions would put this partition's records above later ones of other partitions. Records without source
// positions do not tell the two apart, and count with takesUnknown.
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
