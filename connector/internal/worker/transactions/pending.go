package transactions

import (
	"encoding/binary"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
)

// entry is what an event does to one key, or a truncate.
type entry struct {
	action  action
	event   change.Event
	half    change.KeyChange
	binding uint16
	// change is its place in the source's log. order is its number in its transaction or, for an event without transaction metadata,
	// the commit of its [change.LogPosition]. Both are 0 for any other event.
	change, order uint64
	// The record's coordinates, and the version that it has.
	partition, leaderEpoch int32
	offset                 int64
	version                uint64
	// key is the source table's name, for a truncate.
	key, row []byte
}

type action uint8

const (
	upsert action = iota
	remove
	// mark is a soft delete, and leave an ignored delete whose row moves to another key.
	mark
	leave
	empty
)

const headBytes = 53

func (e *entry) size() int64 { return int64(headBytes + len(e.key) + len(e.row)) }

func (e *entry) appendTo(log *spill.Log) {
	endian := binary.LittleEndian
	var room [headBytes]byte
	head := endian.AppendUint16(append(room[:0], byte(e.action), byte(e.event), byte(e.half)), e.binding)
	for _, word := range [...]uint64{e.change, e.order, uint64(e.offset), e.version} {
		head = endian.AppendUint64(head, word)
	}
	for _, word := range [...]uint32{uint32(e.partition), uint32(e.leaderEpoch), uint32(len(e.key)), uint32(len(e.row))} {
		head = endian.AppendUint32(head, word)
	}
	log.Append(head)
	log.Append(e.key)
	log.Append(e.row)
}

// readHead reads all but the key and the row, and returns their sizes.
func (e *entry) readHead(reader *spill.Reader, at int64) (keyBytes, rowBytes int, err error) {
	head, err := reader.Range(at, headBytes)
	if err != nil {
		return 0, 0, err
	}
	endian := binary.LittleEndian
	*e = entry{
		action: action(head[0]), event: change.Event(head[1]), half: change.KeyChange(head[2]), binding: endian.Uint16(head[3:]),
		change: endian.Uint64(head[5:]), order: endian.Uint64(head[13:]), offset: int64(endian.Uint64(head[21:])),
		version: endian.Uint64(head[29:]), partition: int32(endian.Uint32(head[37:])), leaderEpoch: int32(endian.Uint32(head[41:])),
	}
	return int(endian.Uint32(head[45:])), int(endian.Uint32(head[49:])), nil
}

// readBody reads the key and the row, which are valid until the reader is used again.
func (e *entry) readBody(reader *spill.Reader, at int64, keyBytes, rowBytes int) error {
	body, err := reader.Range(at+headBytes, keyBytes+rowBytes)
	if err == nil {
		e.key, e.row = body[:keyBytes:keyBytes], body[keyBytes:]
	}
	return err
}

// run is consecutive records of one partition that are written together.
type run struct {
	// owner is nil if the records may be written whenever those before them are.
	owner *unit
	// The entries lie in log, which is nil if there are none.
	log      *spill.Log
	from, to int64
	// after is the position that follows the records, and high the furthest place in the source's log up to there.
	after       offsets.Position
	high        change.LogPosition
	firstMillis int64
}

// runBytes estimates the memory of a run, with its share of a unit.
const runBytes = 400

// pending has a partition's records that have been decoded and not written. Their entries lie in a series of logs, so that
// those which have been written can be freed.
type pending struct {
	store *spill.Store
	runs  []run
	// first is the index that the first of the runs has among all that there have been. The runs before sealed are being written.
	first, sealed int
	logs          []*spill.Log
	// isFull says that the last log takes no more entries.
	isFull bool
}

func (p *pending) end() int { return p.first + len(p.runs) }

func (p *pending) at(index int) *run { return &p.runs[index-p.first] }

// runFor returns the run that takes the next record. One without an owner joins the run before it.
func (p *pending) runFor(owner *unit, millis int64) (r *run, isNew bool) {
	if p.end() > max(p.first, p.sealed) {
		last := p.at(p.end() - 1)
		if (owner == nil || owner == last.owner) && (last.log == nil || !p.isFull) {
			return last, false
		}
	}
	p.runs = append(p.runs, run{owner: owner, firstMillis: millis})
	return p.at(p.end() - 1), true
}

// add appends an entry to the last run.
func (p *pending) add(r *run, e *entry) {
	if len(p.logs) == 0 || p.isFull {
		p.logs, p.isFull = append(p.logs, p.store.NewLog()), false
	}
	log := p.logs[len(p.logs)-1]
	if r.log == nil {
		r.log, r.from = log, log.Size()
	}
	e.appendTo(log)
	r.to = log.Size()
}

// maxLogBytes is the size from which a log is left to be freed, although the partition is never empty.
const maxLogBytes = 256 << 10

// drop forgets the runs before an index, and returns their size.
func (p *pending) drop(index int) (size int64) {
	count := index - p.first
	for _, r := range p.runs[:count] {
		size += runBytes + r.to - r.from
	}
	clear(p.runs[:count])
	p.runs, p.first = p.runs[count:], index
	needed := len(p.logs)
	if at := slices.IndexFunc(p.runs, func(r run) bool { return r.log != nil }); at >= 0 {
		needed = slices.Index(p.logs, p.runs[at].log)
	}
	for _, log := range p.logs[:needed] {
		log.Close()
	}
	p.logs = slices.Delete(p.logs, 0, needed)
	p.isFull = len(p.logs) == 1 && p.logs[0].Size() > maxLogBytes
	return size
}

func (p *pending) spillableBytes() (size int64) {
	for _, log := range p.logs {
		size += log.MemoryBytes()
	}
	return size
}

func (p *pending) spill() error {
	for _, log := range p.logs {
		if err := log.Spill(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pending) close() { p.drop(p.end()) }
