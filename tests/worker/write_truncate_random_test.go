package worker_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var truncateSeed = flag.Uint64("truncate-seed", 1, "the seed of TestTruncatesInARandomOrder")

const modelPartitions = 3

// truncateModel is a source table, its log, and a connector whose partitions each lag by another amount.
type truncateModel struct {
	*items
	random *rand.Rand
	// names has the last name of every key that has had a row, and isLive says which still have one.
	names  map[int64]string
	isLive map[int64]bool
	log    []*kgo.Record
	// inFlight has the records that the connector has sent, and Kafka does not have yet.
	inFlight [modelPartitions][]*kgo.Record
}

func (m *truncateModel) change() {
	id, name, next := m.random.Int64N(40), fmt.Sprint("change ", len(m.log)), len(m.log)
	switch choice := m.random.IntN(40); {
	case choice == 0:
		m.log = append(m.log, m.Truncate())
		clear(m.isLive)
	case choice == 1: // the connector restarts, and goes back
		next = max(next-m.random.IntN(30), 0)
	case !m.isLive[id]:
		m.log, m.names[id], m.isLive[id] = append(m.log, m.Create(item(id, name))), name, true
	case choice < 10:
		m.log, m.isLive[id] = append(m.log, deleteEvents(m.Table, id)...), false
	default:
		m.log, m.names[id] = append(m.log, m.Update(item(id, name))), name
	}
	for _, record := range m.log[next:] {
		partition := m.random.IntN(modelPartitions)
		if record.Key != nil {
			partition = kafkasPartitioner(record, modelPartitions)
		}
		m.inFlight[partition] = append(m.inFlight[partition], sentTo(int32(partition), record))
	}
}

// deliver lets some of each partition's records arrive, or all.
func (m *truncateModel) deliver(all bool) {
	for partition, records := range m.inFlight {
		count := len(records)
		if !all {
			count = min(m.random.IntN(2*count+1), count) * m.random.IntN(2)
		}
		m.scene.produce(records[:count]...)
		m.inFlight[partition] = records[count:]
	}
}

func (m *truncateModel) rows(isSoft bool) (rows []string) {
	for id, name := range m.names {
		switch {
		case isSoft && m.isLive[id]:
			rows = append(rows, fmt.Sprintf("%d|%s|0", id, name))
		case isSoft:
			rows = append(rows, fmt.Sprintf("%d|%s|1", id, name))
		case m.isLive[id]:
			rows = append(rows, fmt.Sprintf("%d|%s", id, name))
		}
	}
	return rows
}

func TestTruncatesInARandomOrder(t *testing.T) {
	s := newScene(t)
	t.Logf("-truncate-seed %d", *truncateSeed)
	s.config["kafka.session_timeout"], s.config["flush.interval"] = "3s", "20ms"
	s.mapTables("soft, deletes: soft")
	random := rand.New(rand.NewPCG(*truncateSeed, 0))
	newModel := func(name string) *truncateModel {
		return &truncateModel{items: s.items(name, modelPartitions), random: random, names: map[int64]string{}, isLive: map[int64]bool{}}
	}
	hard, soft := newModel("hard"), newModel("soft")
	workers := []*harness.Worker{s.run(), s.run()}
	for round := 1; round <= 16; round++ {
		isChecked := round%4 == 0
		for _, m := range []*truncateModel{hard, soft} {
			for range 25 {
				m.change()
			}
			m.deliver(isChecked)
		}
		if round == 10 {
			workers[0].Kill(t)
			workers[0] = s.run()
		}
		if isChecked || random.IntN(3) > 0 {
			s.catchUp()
		}
		if isChecked {
			s.wantRows(hard.table, hard.rows(false)...)
			s.wantSelected("soft", "id, name, _deleted::int AS gone", soft.rows(true)...)
		}
	}
	lacks(t, s.command("verify").Want(t, 0).Stdout, "keys were not compared")
}
