package worker

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
)

// queue has a partition's records. They go from fetched into the open buffer, which is then sealed and written.
type queue struct {
	fetched []*kgo.Record
	// stall is what the first fetched record waits for. stalledBytes is the size of the records that a job has left.
	stall        stall
	stalledBytes int64

	open    *decoding.Buffer
	sealed  []*decoding.Buffer // only after a failed write
	writing *decoding.Buffer

	// isLent says that a decoding or spilling job has the fetched records and some buffers. lentTimestamp is the oldest of those.
	// Until the loan ends, the partition may be restarted or abandoned, but not halted or given records: takeBack would undo that.
	isLent        bool
	lentTimestamp time.Time
}

// stall is a job that must have run, or else a step that the earlier records must have reached. The zero value is neither.
type stall struct {
	task  *jobs.Task
	write decoding.NeedsWrite
}

// loan is the part of a queue that a job has.
type loan struct {
	fetched []*kgo.Record
	open    *decoding.Buffer
	sealed  []*decoding.Buffer
	// restarts is the partition's count when the loan began.
	restarts int
}

func (q *queue) hasFetched() bool { return len(q.fetched) > 0 }

func (q *queue) hasUnwritten() bool { return q.isLent || q.open != nil || q.hasSealed() }

// hasSealed reports whether some buffer that takes no more records is not written yet.
func (q *queue) hasSealed() bool { return len(q.sealed) > 0 || q.writing != nil }

func (q *queue) isStalled(now time.Time, unsaved bool) bool {
	switch q.stall.write {
	case decoding.UntilSealed:
		return q.open != nil
	case decoding.UntilWritten:
		return q.hasUnwritten()
	case decoding.UntilStored:
		return q.hasUnwritten() || unsaved
	}
	return q.stall.task != nil && !q.stall.task.Due(now)
}

func (q *queue) waitFor(s stall) { q.stall = s }

func (q *queue) addFetched(records []*kgo.Record) {
	if !q.hasFetched() {
		q.fetched = records
		return
	}
	q.fetched, q.stalledBytes = append(q.fetched, records...), q.stalledBytes+recordBytes(records)
}

func recordBytes(records []*kgo.Record) (size int64) {
	for _, record := range records {
		size += int64(len(record.Key) + len(record.Value) + kafka.RecordOverheadBytes)
	}
	return size
}

// lend takes out the fetched records, the open buffer and, if asked to, the sealed ones.
func (q *queue) lend(withSealed bool) loan {
	q.isLent, q.lentTimestamp = true, q.oldestTimestamp(false)
	lent := loan{fetched: q.fetched, open: q.open}
	q.fetched, q.open = nil, nil
	if withSealed {
		lent.sealed, q.sealed = q.sealed, nil
	}
	return lent
}

// takeBack puts a loan back in its place.
func (q *queue) takeBack(lent loan) {
	q.isLent, q.open, q.sealed = false, lent.open, append(q.sealed, lent.sealed...)
	q.fetched, q.stalledBytes = lent.fetched, recordBytes(lent.fetched)
	if len(q.fetched) == 0 {
		q.fetched = nil // its array points to every record of the fetch
	}
}

// discard ends a loan whose records have been dropped meanwhile.
func (q *queue) discard(lent loan) {
	q.isLent = false
	closeAll(append(lent.sealed, lent.open))
}

// startWriting takes the first sealed buffer, or else the open one.
func (q *queue) startWriting() {
	if len(q.sealed) > 0 {
		q.writing, q.sealed = q.sealed[0], q.sealed[1:]
	} else {
		q.writing, q.open = q.open, nil
	}
}

func (q *queue) finishWriting() {
	q.writing.Close()
	q.writing = nil
}

// writeAgain makes the buffer whose write has failed the first sealed one.
func (q *queue) writeAgain() { q.sealed, q.writing = slices.Insert(q.sealed, 0, q.writing), nil }

// halveFirst reports whether the first sealed buffer had more than one record.
func (q *queue) halveFirst() bool {
	rest := q.sealed[0].Halve()
	if rest != nil {
		q.sealed = slices.Insert(q.sealed, 1, rest)
	}
	return rest != nil
}

func (q *queue) dropFetched() { q.fetched, q.stall, q.stalledBytes = nil, stall{}, 0 }

func (q *queue) dropUnwritten() {
	q.dropFetched()
	closeAll(append(q.sealed, q.open))
	q.open, q.sealed = nil, nil
}

func closeAll(buffers []*decoding.Buffer) {
	for _, buffer := range buffers {
		if buffer != nil {
			buffer.Close()
		}
	}
}

// memoryBytes is only meaningful while nothing is lent.
func (q *queue) memoryBytes() int64 {
	size := q.stalledBytes
	for _, buffer := range append([]*decoding.Buffer{q.open, q.writing}, q.sealed...) {
		if buffer != nil {
			size += buffer.MemoryBytes()
		}
	}
	return size
}

// spillable leaves out the sealed buffers during a write, since the halves of a split share their file.
func (q *queue) spillable() (buffers []*decoding.Buffer) {
	if q.writing == nil {
		buffers = slices.Clone(q.sealed)
	}
	if q.open != nil {
		buffers = append(buffers, q.open)
	}
	return buffers
}

// oldestTimestamp returns that of the first record which is not written, or zero if that is unknown.
func (q *queue) oldestTimestamp(withWriting bool) time.Time {
	switch {
	case q.writing != nil && withWriting:
		return q.writing.FirstTimestamp
	case len(q.sealed) > 0:
		return q.sealed[0].FirstTimestamp
	case q.open != nil:
		return q.open.FirstTimestamp
	case q.hasFetched():
		return q.fetched[0].Timestamp
	case q.isLent:
		return q.lentTimestamp
	}
	return time.Time{}
}
