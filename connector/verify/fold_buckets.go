package verify

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// keyRange is the keys whose hashes lie in a range. If the spill folder cannot hold all keys, the log is read once for each range.
type keyRange struct{ first, last uint64 }

var (
	allKeys          = keyRange{0, math.MaxUint64}
	keyRangeSeed     = maphash.MakeSeed()
	errSpillTooSmall = change.Blocking("the topic's rows do not fit the spill folder, even a small share of them at a time",
		"raise spill.limit, and see that spill.threshold is not -1")
)

func (s keyRange) has(key []byte) bool {
	hash := maphash.Bytes(keyRangeSeed, key)
	return s.first <= hash && hash <= s.last
}

// split divides a range that filled the spill folder after read of total records. Each part should fill at most half of it.
func (s keyRange) split(total, read int64) (parts []keyRange, err error) {
	const mostReadings = 1024
	count := uint64(2*total/max(read, 1) + 1)
	width := (s.last - s.first) / count
	if width < math.MaxUint64/mostReadings {
		return nil, errSpillTooSmall
	}
	for i := range count {
		parts = append(parts, keyRange{s.first + i*width, s.first + (i+1)*width - 1})
	}
	parts[count-1].last = s.last
	return parts, nil
}

// inKeyRanges calls run for all keys, and again for the parts of a range that has not fitted the spill folder.
func inKeyRanges(run func(keyRange) error) error {
	for ranges := []keyRange{allKeys}; len(ranges) > 0; ranges = ranges[1:] {
		err := run(ranges[0])
		if errors.Is(err, spill.ErrFull) {
			var smaller []keyRange
			smaller, err = ranges[0].split(1, 1)
			ranges = append(ranges, smaller...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// buckets partitions states by the hash of their keys, on disk if need be, so that each bucket can be folded in memory.
type buckets struct {
	topic *topic
	store *spill.Store
	// combine folds a key's next state into its state so far.
	combine   func(s, next *state)
	seed      maphash.Seed
	logs      [64]*spill.Log
	heldBytes int
	names     []byte
}

func newBuckets(t *topic, store *spill.Store, combine func(s, next *state)) *buckets {
	b := &buckets{topic: t, store: store, combine: combine, seed: maphash.MakeSeed()}
	for i := range b.logs {
		b.logs[i] = store.NewLog()
	}
	return b
}

func (b *buckets) close() {
	for _, log := range b.logs {
		log.Close()
	}
}

// A state is stored as these varints, followed by the five byte strings whose sizes are the first five.
const (
	keySizeWord = iota
	rowSizeWord
	commitSizeWord
	changeSizeWord
	sourceTableSizeWord
	bindingWord
	partitionWord
	offsetWord
	millisWord
	versionWord
	truncatedAtWord
	recordKeyWord
	formatWord
	softDeleteWord
	startsAnewWord
	headWords
)

func boolWord(flag bool) uint64 {
	if flag {
		return 1
	}
	return 0
}

// add takes a state that has not been folded.
func (b *buckets) add(s *state) error {
	var room [1 + headWords*binary.MaxVarintLen64]byte
	head := room[:1]
	for _, word := range [headWords]uint64{
		uint64(len(s.Key)), uint64(len(s.Row)), uint64(len(s.source.Commit)), uint64(len(s.source.Change)), uint64(len(s.sourceTable)),
		uint64(s.binding.number), uint64(s.Partition), uint64(s.Offset), uint64(s.millis),
		s.version, s.truncatedAt, s.recordKey, s.oldestKeyFormat, boolWord(s.SoftDelete), boolWord(s.startsAnew),
	} {
		head = binary.AppendUvarint(head, word)
	}
	head[0] = byte(len(head) - 1)
	log := b.logs[maphash.Bytes(b.seed, s.id())%uint64(len(b.logs))]
	log.Append(head)
	log.Append(s.Key)
	log.Append(s.Row)
	b.names = append(append(append(b.names[:0], s.source.Commit...), s.source.Change...), s.sourceTable...)
	log.Append(b.names)
	b.heldBytes += len(head) + len(s.Key) + len(s.Row) + len(b.names)
	if b.heldBytes < b.topic.budget {
		return nil
	}
	if b.topic.clients.Config.Spill.Threshold < 0 {
		return spill.ErrFull
	}
	return b.spill()
}

func (b *buckets) spill() error {
	for _, log := range b.logs {
		if err := log.Spill(); err != nil {
			return errors.Join(spill.ErrFull, err) // treat a full disk like the limit: the caller splits the key range
		}
	}
	b.heldBytes = 0
	return nil
}

// foldAll folds every bucket. It is too late by then to split the range of keys.
func (b *buckets) foldAll(visit func(*state) error) error {
	for i := range b.logs {
		err := b.fold(i, visit)
		if errors.Is(err, spill.ErrFull) {
			return errSpillTooSmall
		} else if err != nil {
			return err
		}
	}
	return nil
}

// each calls visit with a log's states in order. A state is valid only during the call.
func (b *buckets) each(log *spill.Log, visit func(*state) error) error {
	reader, at := log.NewReader(), int64(0)
	var s state
	for at < log.Size() {
		head, err := reader.Range(at, 1)
		if err == nil {
			head, err = reader.Range(at+1, int(head[0]))
		}
		if err != nil {
			return unreadableSpill(err)
		}
		at += 1 + int64(len(head))
		var words [headWords]uint64
		for i := range words {
			word, size := binary.Uvarint(head)
			words[i], head = word, head[size:]
		}
		var size uint64
		for _, word := range words[:bindingWord] {
			size += word
		}
		body, err := reader.Range(at, int(size))
		if err != nil {
			return unreadableSpill(err)
		}
		at += int64(len(body))
		s = b.decode(words, body)
		if err := visit(&s); err != nil {
			return err
		}
	}
	return nil
}

func (b *buckets) decode(words [headWords]uint64, body []byte) state {
	var parts [bindingWord][]byte
	for i := range parts {
		parts[i], body = body[:words[i]], body[words[i]:]
	}
	at := timedRecord{recordID{int32(words[partitionWord]), int64(words[offsetWord])}, int64(words[millisWord])}
	softDelete := words[softDeleteWord] == 1
	return state{
		Step:        chunk.Step{Key: parts[keySizeWord], Row: parts[rowSizeWord], SoftDelete: softDelete},
		source:      change.SourcePosition{Commit: string(parts[commitSizeWord]), Change: string(parts[changeSizeWord])},
		timedRecord: at, oldest: at, oldestKeyFormat: words[formatWord], binding: b.topic.bindings[words[bindingWord]],
		version: words[versionWord], truncatedAt: words[truncatedAtWord], recordKey: words[recordKeyWord],
		sourceTable: string(parts[sourceTableSizeWord]), startsAnew: words[startsAnewWord] == 1, rowOptional: softDelete,
	}
}

var errBucketTooLarge = errors.New("the bucket's keys do not fit in memory")

// fold calls take with the newest state of each key in a bucket, and empties the bucket.
func (b *buckets) fold(index int, take func(*state) error) error {
	log := b.logs[index]
	defer log.Close()
	newest, size := map[string]*state{}, 0
	err := b.each(log, func(next *state) error {
		s := newest[string(next.id())]
		if s == nil {
			s = next.clone()
			newest[string(s.id())] = s
		} else {
			size -= s.size()
			b.combine(s, next)
		}
		size += s.size()
		if size > b.topic.budget && len(newest) > 1 {
			return errBucketTooLarge
		}
		return nil
	})
	if errors.Is(err, errBucketTooLarge) {
		clear(newest)
		return b.foldInParts(log, take)
	}
	for key, s := range newest {
		delete(newest, key) // free each state as soon as it has been passed on
		if err == nil {
			err = take(s)
		}
	}
	return err
}

func (b *buckets) foldInParts(log *spill.Log, take func(*state) error) error {
	if b.topic.clients.Config.Spill.Threshold >= 0 {
		if err := b.spill(); err != nil { // free the memory for the smaller buckets
			return err
		}
	}
	parts := newBuckets(b.topic, b.store, b.combine)
	defer parts.close()
	err := b.each(log, parts.add)
	log.Close()
	for i := 0; i < len(parts.logs) && err == nil; i++ {
		err = parts.fold(i, take)
	}
	return err
}
