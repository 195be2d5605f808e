package worker_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// The same events must give the same rows whether they are folded into one write or written one by one.
func TestOperations(t *testing.T) {
	t.Parallel()
	for name, oneByOne := range map[string]bool{"together": false, "one by one": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			i := s.items("items", 1)
			events := slices.Concat(
				[]*kgo.Record{
					i.Read(item(1, "snapshot")), i.Create(item(2, "created")),
					i.Read(item(3, "old")), i.Update(item(3, "updated")),
					i.Create(item(4, "deleted")), i.Delete(item(4, "")), i.Tombstone(item(4, "")),
					i.Create(item(5, "deleted with no tombstone")), i.Delete(item(5, "")),
					i.Create(item(6, "deleted by its tombstone")), i.Tombstone(item(6, "")),
					i.Create(item(7, "first life")), i.Delete(item(7, "")), i.Create(item(7, "second life")),
					i.Update(item(8, "never created")), i.Delete(item(9, "")),
					i.Create(item(10, "cleared")), i.Update(events.Row{events.Int(10), events.Null()}),
					i.Create(item(11, "")), i.Create(item(12, "moved")),
				},
				i.ChangeKey(item(12, "moved"), item(13, "moved")),
			)
			if oneByOne {
				s.run()
				for _, event := range events {
					s.produce(event)
					s.catchUp()
				}
			} else {
				s.produce(events...)
				s.drain(0)
			}
			s.wantRows(i.table, "1|snapshot", "2|created", "3|updated", "7|second life", "8|never created", "10|NULL", "11|", "13|moved")
		})
	}
}

func TestCompositeKey(t *testing.T) {
	s := newScene(t)
	pairs := s.source(events.NewTable("shop.public.pairs", []string{"b", "a"},
		events.TextColumn("a"), events.TextColumn("b"), events.IntegerColumn("n")), 1)
	row := func(a, b string, n int64) events.Row {
		return events.Row{events.Text(a), events.Text(b), events.Int(n)}
	}
	s.produce(pairs.Create(row("x", "yz", 1)), pairs.Create(row("xy", "z", 2)), pairs.Create(row("yz", "x", 3)),
		pairs.Create(row("x", "z", 4)), pairs.Create(row("", "xyz", 5)))
	s.drain(0)
	s.produce(pairs.Update(row("xy", "z", 20)), pairs.Delete(row("x", "yz", 0)), pairs.Tombstone(row("", "xyz", 0)))
	s.produce(pairs.ChangeKey(row("x", "z", 4), row("x", "w", 4))...)
	s.drain(0)
	s.wantRows(s.target.table("pairs"), "xy|z|20", "yz|x|3", "x|w|4")
}

// A tombstone has no schema but its key's, so it cannot say what the table looks like.
func TestTombstoneComesFirst(t *testing.T) {
	t.Parallel()
	t.Run("with the table", func(t *testing.T) {
		s := newScene(t)
		i := s.items("items", 1)
		s.target.create(i.table, "name text")
		s.target.insertItem(i.table, 1, "deleted")
		s.target.insertItem(i.table, 2, "kept")
		s.config["kafka.start_from"] = "earliest"
		s.produce(i.Tombstone(item(1, "")))
		s.drain(0)
		s.wantRows(i.table, "2|kept")
	})
	t.Run("without the table", func(t *testing.T) {
		s := newScene(t)
		i := s.items("items", 1)
		s.produce(i.Tombstone(item(1, "")))
		s.drain(0)
		equalOffsets(t, "positions", s.positions(), harness.Offsets{i.partition(0): 1})
		s.produce(i.Tombstone(item(2, "")))
		i.insert(0, 1, 4)
		s.drain(0)
		i.check()
	})
}

func TestAbortedTransactionsAreLeftOut(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	producer := s.broker.Client(t, kgo.TransactionalID("source"))
	for id, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), i.Create(item(int64(id), "x"))).FirstErr())
		must(t, producer.EndTransaction(t.Context(), end))
	}
	s.drain(0)
	s.wantRows(i.table, "1|x")
	equalOffsets(t, "positions", s.positions(), s.broker.EndOffsets(t, i.Topic()))
}

func TestTopicsAreChosenAndRouted(t *testing.T) {
	s := newScene(t)
	general, special, excluded := s.items("general", 1), s.items("special", 1), s.items("general_tmp", 1)
	for _, i := range []*items{general, special, excluded} {
		i.insert(0, 0, 3)
	}
	s.config["kafka.topics"] = `["shop.*", "!*_tmp"]`
	copies, sales := s.target.schema("copy"), s.target.schema("sales")
	s.config["target.table"] = `"` + copies + `.{topic}"`
	s.config["tables"] = "[{topic: '*.special', name: " + sales + ".Renamed}]"
	s.drain(0)

	general.table, special.table = copies+`."shop.public.general"`, sales+`."Renamed"`
	general.check()
	special.check()
	equalOffsets(t, "positions", s.positions(), harness.Offsets{general.partition(0): 3, special.partition(0): 3})
}

func TestTopicAppearsLater(t *testing.T) {
	s := newScene(t)
	s.config["kafka.start_from"] = "latest"
	s.items("first", 1)
	s.run()
	s.catchUp()

	later := s.items("later", 2)
	later.insert(0, 0, 5)
	later.insert(1, 5, 10)
	s.catchUp()
	later.check()
}

func TestFirstTopicAppearsLater(t *testing.T) {
	s := newScene(t)
	w := s.run()
	s.waitEvent(w, "listening")
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.catchUp()
	i.check()
}
