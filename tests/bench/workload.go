package main

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const (
	partitions = 6
	manyTables = 500
	hotKeys    = 1000
)

// A workload is a kind of traffic.
type workload struct {
	name string
	layout
	partitions int
	// percent is its share of -events. The peers would take too long over the whole.
	percent int
	// change makes one change to a table and returns its records.
	change func(*table) []*kgo.Record
}

var workloads = []workload{
	{"snapshot", oneTable, partitions, 100, func(t *table) []*kgo.Record { return []*kgo.Record{t.Read(t.insert())} }},
	{"mixed", oneTable, partitions, 100, changeAnyhow},
	{"hot", oneTable, partitions, 50, changeHotKey},
	{"wide", layout{tables: 1, width: 9}, partitions, 10, changeAnyhow},
	{"tables", layout{tables: manyTables, width: 1}, 1, 25, changeAnyhow},
}

func changeAnyhow(t *table) []*kgo.Record {
	percent := t.random.IntN(100)
	switch {
	case percent < 40 || len(t.live) == 0:
		return []*kgo.Record{t.Create(t.insert())}
	case percent < 95:
		return []*kgo.Record{t.Update(t.update())}
	default:
		row := t.remove()
		return []*kgo.Record{t.Delete(row), t.Tombstone(row)}
	}
}

func changeHotKey(t *table) []*kgo.Record {
	if len(t.live) < hotKeys {
		return []*kgo.Record{t.Create(t.insert())}
	}
	return []*kgo.Record{t.Update(t.update())}
}

// A format is how events are written.
type format string

const (
	asJSON format = "json"
	asAvro format = "avro"
)

var formats = []format{asJSON, asAvro}

// An input is the topics that a sink is to read.
type input struct {
	layout
	server     string
	format     format
	partitions int
}

func (f input) topics() []string { return f.layout.topics(f.server) }

// A source is the tables behind a workload, once its events are in Kafka.
type source struct {
	workload
	events int
	tables []*table
}

func (s *source) input(f format) input {
	return input{s.layout, s.name + "_" + string(f), f, s.partitions}
}

// fill writes the same events, to the same partitions, in each format. One table's follow another's.
func (w workload) fill(ctx context.Context, r *rig, o options) (*source, error) {
	eventsEach := max(o.events*w.percent/100/w.tables, w.partitions)
	s := &source{workload: w, events: eventsEach * w.tables}
	for _, f := range o.formats {
		created, err := r.admin.CreateTopics(ctx, int32(w.partitions), 1, nil, s.input(f).topics()...)
		if err := errors.Join(err, created.Error()); err != nil {
			return nil, err
		}
	}
	wantsJSON, wantsAvro, avroTopics := slices.Contains(o.formats, asJSON), slices.Contains(o.formats, asAvro), s.input(asAvro).topics()
	return s, r.produce(ctx, func(yield func(*kgo.Record) bool) {
		for i, topic := range s.input(asJSON).topics() {
			t := newTable(w.layout, topic, uint64(i))
			s.tables = append(s.tables, t)
			encoder := t.Avro(func(subject, schema string) int { return r.registry.Register(subject, schema).ID })
			for record := range t.records(w, eventsEach) {
				if wantsAvro {
					encoded := encoder.Encode(record)
					encoded.Topic = avroTopics[i]
					if !yield(encoded) {
						return
					}
				}
				if wantsJSON && !yield(record) {
					return
				}
			}
		}
	})
}

// A table is an imaginary one of orders. It remembers only how often each key was written, which is the row's seed.
type table struct {
	*events.Table
	name        string
	width       int
	random      *rand.Rand
	partitioner kgo.TopicPartitioner
	writes      []uint64 // by id
	live        []int64
	// lastIDs has the key of each partition's last event. A sink that shows them all has finished.
	lastIDs []int64
}

func newTable(l layout, topic string, seed uint64) *table {
	source := l.sourceTable(topic)
	return &table{
		Table: source, name: source.Name()[1], width: l.width,
		random: rand.New(rand.NewPCG(1, seed)), partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(topic),
	}
}

// records plays the given number of events, of which the last in each partition inserts a new row.
// Tombstones come on top of that number.
func (t *table) records(w workload, events int) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		for range events - w.partitions {
			for _, record := range w.change(t) {
				if !yield(t.place(record, w.partitions)) {
					return
				}
			}
		}
		for partition := range int32(w.partitions) {
			if !yield(t.closePartition(partition, w.partitions)) {
				return
			}
		}
	}
}

// place picks the partition that Debezium would.
func (t *table) place(record *kgo.Record, partitions int) *kgo.Record {
	record.Partition = int32(t.partitioner.Partition(record, partitions))
	return record
}

func (t *table) closePartition(partition int32, partitions int) *kgo.Record {
	for {
		record := t.place(t.Create(t.insert()), partitions)
		if record.Partition == partition {
			t.lastIDs = append(t.lastIDs, t.live[len(t.live)-1])
			return record
		}
		t.live = t.live[:len(t.live)-1]
	}
}

func (t *table) insert() events.Row {
	id := int64(len(t.writes))
	t.writes, t.live = append(t.writes, 1), append(t.live, id)
	return t.row(id)
}

func (t *table) update() events.Row {
	id := t.live[t.random.IntN(len(t.live))]
	t.writes[id]++
	return t.row(id)
}

func (t *table) remove() events.Row {
	i, last := t.random.IntN(len(t.live)), len(t.live)-1
	id := t.live[i]
	t.live[i] = t.live[last]
	t.live = t.live[:last]
	return t.row(id)
}

func (t *table) row(id int64) events.Row {
	row := events.Row{events.Int(id)}
	for _, order := range t.orders(id) {
		row = append(row, order.Row()[1:]...)
	}
	return row
}

func (t *table) orders(id int64) []events.Order {
	orders := make([]events.Order, t.width)
	for i := range orders {
		orders[i] = events.RandomOrder(t.writes[id]*uint64(t.width)+uint64(i), id)
	}
	return orders
}

func (t *table) finalIDs() []int64 { return slices.Sorted(slices.Values(t.live)) }
