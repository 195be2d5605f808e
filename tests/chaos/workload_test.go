//go:build linux

package chaos_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const (
	// private is in every row, so that a write can be recognised on the network and a leak in a log.
	private     = "pr1vate"
	unavailable = "__debezium_unavailable_value"
	null        = "NULL"

	partitionsPerTopic = 3
	hotKeys            = 6
	// warmKeys is how many of the newest keys still change. Nothing papers over the harm done to an older one.
	warmKeys = 150
	// bulkRows in one partition are enough for PostgreSQL to be written by COPY.
	bulkRows = 2200
)

// event is a record and what it means.
type event struct {
	*kgo.Record
	op string // empty for a tombstone
	id int64
	// row is the source's after the event, as the targets' queries spell it. It is empty if there is none.
	row string
}

// source is a made-up table (id, name, note) that keeps changing. Each name is used once.
type source struct {
	*events.Table
	random *rand.Rand
	// toasts says that updates may leave the note out as unchanged.
	toasts  bool
	notes   map[int64]string // of the rows that exist
	nextID  int64
	changes int
}

func newSource(topic string, toasts bool, random *rand.Rand) *source {
	table := events.NewTable(topic, []string{"id"}, events.BigintColumn("id"), events.TextColumn("name"), events.TextColumn("note").Nullable())
	return &source{Table: table, random: random, toasts: toasts, notes: map[int64]string{}, nextID: hotKeys}
}

// mixed returns the events of that many inserts, updates, deletes and re-inserts.
func (s *source) mixed(count int) (all []event) {
	for range count {
		id := s.pickKey()
		note, exists := s.notes[id]
		draw := s.random.IntN(10)
		switch {
		case !exists:
			all = append(all, s.insert(id))
		case draw < 2:
			delete(s.notes, id)
			key := events.Row{events.Int(id), events.Null(), events.Null()}
			all = append(all, s.place(event{Record: s.Delete(key), op: "d", id: id}), s.place(event{Record: s.Tombstone(key), id: id}))
		case draw < 6 && s.toasts && note != null:
			all = append(all, s.write(s.Update, "u", id, unavailable))
		default:
			s.notes[id] = s.newNote()
			all = append(all, s.write(s.Update, "u", id, s.notes[id]))
		}
	}
	return all
}

func (s *source) pickKey() int64 {
	draw := s.random.IntN(10)
	switch {
	case draw < 2:
		return s.random.Int64N(hotKeys)
	case draw < 7:
		return s.nextID - 1 - s.random.Int64N(min(warmKeys, s.nextID))
	}
	s.nextID++
	return s.nextID - 1
}

// bulk returns many inserts into one partition.
func (s *source) bulk() (events []event) {
	for range bulkRows {
		events = append(events, s.insert(s.nextID))
		s.nextID += partitionsPerTopic
	}
	s.nextID++
	return events
}

// doomed returns records for a transaction that will be aborted: each would spoil or delete a row, or make one.
func (s *source) doomed(random *rand.Rand) (records []*kgo.Record) {
	for range 20 {
		id := random.Int64N(s.nextID + warmKeys)
		row := events.Row{events.Int(id), events.Text("aborted"), events.Null()}
		record := s.Update(row)
		if random.IntN(3) == 0 {
			record = s.Delete(row)
		}
		record.Partition = partitionOf(id)
		records = append(records, record)
	}
	return records
}

func (s *source) insert(id int64) event {
	s.notes[id] = s.newNote()
	return s.write(s.Create, "c", id, s.notes[id])
}

func (s *source) newNote() string {
	if s.random.IntN(8) == 0 {
		return null
	}
	return fmt.Sprint("note", s.changes, strings.Repeat("~", s.random.IntN(40)))
}

func (s *source) write(record func(events.Row) *kgo.Record, op string, id int64, sentNote string) event {
	s.changes++
	name, note := fmt.Sprint(private, s.changes), events.Text(sentNote)
	if sentNote == null {
		note = events.Null()
	}
	return s.place(event{record(events.Row{events.Int(id), events.Text(name), note}), op, id, name + "|" + s.notes[id]})
}

// place gives an event its partition, and the time of a clock that jumps back and forth.
func (s *source) place(e event) event {
	e.Partition = partitionOf(e.id)
	e.Timestamp = time.Now().Add(-time.Duration(s.random.IntN(500)) * time.Millisecond)
	return e
}

func partitionOf(id int64) int32 { return int32(id % partitionsPerTopic) }

// appended returns the key and the row that the event has in an append table.
func (e event) appended() (key, row string) {
	return fmt.Sprint(e.Partition, "@", e.Offset), fmt.Sprint(e.op, "|", e.id, "|", cmp.Or(e.row, null+"|"+null))
}
