package worker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// shopModel plays the source and Debezium. Updates and changes of key leave notes out as unchanged.
type shopModel struct {
	*shopScene
	random  *rand.Rand
	notes   map[int64]string // of the orders
	details map[int64]lineDetail
	counter int
	// states are all that the source has been in.
	states map[string]bool
}

type lineDetail struct {
	order int64
	note  string
}

func (m *shopModel) String() string {
	var orders, lines []string
	for _, id := range slices.Sorted(maps.Keys(m.notes)) {
		orders = append(orders, fmt.Sprint(id, "=", m.notes[id]))
	}
	for _, id := range slices.Sorted(maps.Keys(m.details)) {
		lines = append(lines, fmt.Sprint(id, ">", m.details[id].order, "=", m.details[id].note))
	}
	return strings.Join(orders, " ") + " / " + strings.Join(lines, " ")
}

func (m *shopModel) newNote() string {
	m.counter++
	return fmt.Sprint("n", m.counter)
}

func (m *shopModel) linesOf(order int64) []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.details)), func(id int64) bool { return m.details[id].order != order })
}

// statement changes the source as one statement would, with its cascades, and returns the events.
func (m *shopModel) statement() (records []*kgo.Record) {
	id, other := m.random.Int64N(8), m.random.Int64N(8)
	_, exists := m.notes[id]
	_, otherExists := m.notes[other]
	switch draw := m.random.IntN(40); {
	case !exists:
		m.notes[id] = m.newNote()
		records = append(records, m.orders.Create(item(id, m.notes[id])))
	case draw == 0:
		clear(m.notes)
		clear(m.details)
		for _, table := range []*events.Table{m.orders, m.lines} {
			records = append(records, table.Truncate())
			records[len(records)-1].Partition = m.random.Int32N(shopPartitions)
		}
	case draw < 6:
		delete(m.notes, id)
		records = append(records, m.orders.Delete(item(id, "")), m.orders.Tombstone(item(id, "")))
		for _, line := range m.linesOf(id) {
			delete(m.details, line)
			records = append(records, m.lines.Delete(orderLine(line, 0, "")))
		}
	case draw < 20 && !otherExists:
		m.notes[other] = m.notes[id]
		delete(m.notes, id)
		records = m.orders.UpdateKey(item(id, ""), item(other, placeholderText))
		for _, line := range m.linesOf(id) {
			m.details[line] = lineDetail{other, m.details[line].note}
			records = append(records, m.lines.Update(orderLine(line, other, placeholderText)))
		}
	case draw < 24:
		records = append(records, m.orders.Update(item(id, placeholderText)))
	case draw < 28:
		m.notes[id] = m.newNote()
		records = append(records, m.orders.Update(item(id, m.notes[id])))
	default:
		line, event := m.random.Int64N(16), m.lines.Update
		if _, exists := m.details[line]; !exists {
			event = m.lines.Create
		}
		m.details[line] = lineDetail{id, m.newNote()}
		records = append(records, event(orderLine(line, id, m.details[line].note)))
	}
	return records
}

// history returns what Debezium sends for some transactions. Now and then it starts again from an earlier record.
func (m *shopModel) history(transactions int) (sent []*kgo.Record) {
	var log []*kgo.Record
	for range transactions {
		var records []*kgo.Record
		for range 1 + m.random.IntN(4) {
			records = append(records, m.statement()...)
		}
		m.states[m.String()] = true
		for _, record := range m.log.Commit(records...) {
			log, sent = append(log, record), append(sent, record)
			if m.random.IntN(60) == 0 {
				sent = append(sent, m.resent(log[max(len(log)-1-m.random.IntN(30), 0):])...)
			}
		}
	}
	return sent
}

func (m *shopModel) resent(records []*kgo.Record) (again []*kgo.Record) {
	for _, record := range records {
		record = route(record)
		if record.Key == nil {
			record.Partition = m.random.Int32N(shopPartitions)
		}
		again = append(again, record)
	}
	return again
}

func TestPostgresEveryCommitIsAStateOfTheSource(t *testing.T) {
	const seed = 1
	s := newShopScene(t, "ON DELETE CASCADE ON UPDATE CASCADE")
	m := &shopModel{
		shopScene: s, random: rand.New(rand.NewPCG(seed, 0)), notes: map[int64]string{}, details: map[int64]lineDetail{},
		states: map[string]bool{" / ": true},
	}
	// A deferred trigger on the worker's own state records the tables at every commit.
	s.config["kafka.session_timeout"] = "1s"
	s.command("setup").Want(t, 0)
	s.deliver(m.history(1))
	s.drain(0)
	s.target.exec(`CREATE TABLE seen (state text);
		CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.seen SELECT concat(
			(SELECT string_agg(concat(id, '=', note), ' ' ORDER BY id) FROM public.orders), ' / ',
			(SELECT string_agg(concat(id, '>', order_id, '=', note), ' ' ORDER BY id) FROM public.lines)); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER see AFTER UPDATE ON tailrace.positions INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see()`)

	// Each partition's records arrive in their order, and the partitions in any.
	queues := map[harness.Partition][]*kgo.Record{}
	for _, record := range m.history(600) {
		id := harness.Partition{Topic: record.Topic, Number: route(record).Partition}
		queues[id] = append(queues[id], record)
	}
	w := s.run()
	for round := 1; len(queues) > 0; round++ {
		for id, queue := range queues {
			count := min(m.random.IntN(len(queue)/20+8), len(queue))
			if queues[id] = queue[count:]; len(queues[id]) == 0 {
				delete(queues, id)
			}
			s.deliver(queue[:count])
		}
		s.waitActive(w)
		if round%25 == 0 {
			w.Kill(t)
			w = s.run()
		}
	}
	s.catchUp()
	s.wantState(m.String())
	seen := slices.Compact(slices.Sorted(slices.Values(s.target.rows("seen"))))
	for _, state := range seen {
		if !m.states[state] {
			t.Fatalf("seed %d: the source has never been in the state %q", seed, state)
		}
	}
	if len(seen) < 10 {
		t.Errorf("only %d states were committed", len(seen))
	}
	s.wantNoMark()
}

// waitActive waits until a worker is active, so that it sees the records arrive bit by bit.
func (s *shopScene) waitActive(w *harness.Worker) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if _, body := w.Get(s.t, "/status"); !strings.Contains(body, s.lines.Topic()) {
			return fmt.Errorf("%s is not active", w)
		}
		return nil
	})
}
