package worker_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestPostgresIncompleteTransactionIsHeldUntilReleased(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lost           int // the index of the record that never comes
		problem, state string
	}{
		"an event": {2, "has had only 0 of the 1 events of public.lines", "1 2 3 / 1>1 3>3"},
		"its END":  {3, "has had 1 events of public.", "1 2 3 / 1>1 2>2 3>3"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShopScene(t, "")
			s.deliver(s.placeOrder(1), slices.Delete(s.placeOrder(2), c.lost, c.lost+1), s.placeOrder(3))
			s.command("release", "102").Want(t, exitUsage, "no worker has reported")
			problem := finalError(t, s.drain(exitBlocked))
			holds(t, problem, "transaction 102 ", c.problem)
			s.wantState("1 / 1>1")
			s.command("status").Want(t, exitBlocked, c.problem)
			s.release(problem)
			s.drain(0)
			s.wantState(c.state)
			s.wantMark("transaction 102 has been released")
		})
	}
}

func TestPostgresBlockInOneTableHoldsTheOthers(t *testing.T) {
	s := newShopScene(t, "")
	s.config["target.evolve"] = "false"
	wider := s.lines.Altered([]string{"id"}, events.BigintColumn("id"), events.BigintColumn("order_id"), events.TextColumn("note").Nullable(),
		events.IntegerColumn("n").Nullable())
	s.deliver(s.log.Commit(s.orders.Create(item(1, private))),
		s.log.Commit(s.orders.Create(item(2, private)), wider.Create(append(orderLine(2, 2, private), events.Int(1)))),
		s.log.Commit(s.orders.Create(item(3, private))))
	w := s.run()
	status := s.waitStatusText("the connector's other tables wait too")
	s.wantState("1 / ")
	s.paste(status)
	s.waitState("1 2 3 / 2>2")
	s.waitEvent(w, "resumed")

	s.command("pause", s.lines.Topic()).Want(t, 0)
	s.deliver(s.placeOrder(4))
	s.waitStatusText("the connector's other tables wait too")
	s.wantState("1 2 3 / 2>2")
	s.command("resume", s.lines.Topic()).Want(t, 0)
	s.waitState("1 2 3 4 / 2>2 4>4")
}

func TestPostgresBadRecordSplitsATransactionOnlyWhenReleased(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]func(*shopScene) *kgo.Record{
		"refused by the target": func(s *shopScene) *kgo.Record { return s.lines.Create(orderLine(8, 1, "refused")) },
		"not of its type": func(s *shopScene) *kgo.Record {
			return s.lines.Create(events.Row{events.Int(8), events.Text(private), events.Null()})
		},
		"without its unchanged value": func(s *shopScene) *kgo.Record { return s.lines.Update(orderLine(8, 1, placeholderText)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShopScene(t, "")
			s.target.exec("ALTER TABLE lines ADD CHECK (note <> 'refused')")
			split := func(id int64) []*kgo.Record {
				return s.log.Commit(s.orders.Create(item(id, private)), bad(s), s.lines.Create(orderLine(id, id, private)))
			}
			s.deliver(s.placeOrder(1), split(2))
			problem := finalError(t, s.drain(exitBlocked))
			s.wantState("1 / 1>1")
			s.command("offsets", "skip", s.lines.Topic()+":0:0").Want(t, exitUsage, "tailrace release")
			s.release(problem)
			s.drain(0)
			s.wantState("1 2 / 1>1 2>2")
			s.wantMark("has been skipped")

			// A transaction of one event is not split by a dead letter.
			s.config["dead_letter.enabled"] = "true"
			s.deliver(s.log.Commit(bad(s)), s.placeOrder(3), split(4))
			problem = finalError(t, s.drain(exitBlocked))
			s.wantState("1 2 3 / 1>1 2>2 3>3")
			s.release(problem)
			s.drain(0)
			s.wantState("1 2 3 4 / 1>1 2>2 3>3 4>4")
			equal(t, "dead letters", len(s.deadLetterCells("topic")), 2)
		})
	}
}

func TestPostgresEventsWithoutMetadataWaitForIt(t *testing.T) {
	s := newShopScene(t, "")
	s.deliver(s.log.WithoutMetadata(s.orders.Create(item(1, private))))
	s.run()
	s.waitStatusText("provide.transaction.metadata=true")
	s.wantState(" / ")
	s.deliver(s.placeOrder(2))
	s.waitState("1 2 / 2>2")
}

func TestPostgresLostHalfOfAKeyChangeIsSuspect(t *testing.T) {
	s := newShopScene(t, "")
	s.deliver(s.log.Commit(s.orders.Create(item(1, private))), s.log.Commit(s.orders.UpdateKey(item(1, ""), item(2, private))[0]))
	s.drain(0)
	s.wantMark("has no event for the new key")
}

// Debezium ends a transaction early if a signalled snapshot interrupts it, and counts the rest anew.
func TestPostgresInterruptedTransactionLosesNothing(t *testing.T) {
	s := newShopScene(t, "")
	first, rest := s.placeOrder(1), s.placeOrder(2)
	for _, record := range rest {
		record.Value = bytes.ReplaceAll(record.Value, []byte(`"id":"102:`), []byte(`"id":"101:`))
		record.Value = bytes.ReplaceAll(record.Value, []byte(`"txId":102,`), []byte(`"txId":101,`))
	}
	s.deliver(first, rest, s.placeOrder(3))
	s.drain(0)
	s.wantState("1 2 3 / 1>1 2>2 3>3")
	s.wantNoMark()
}

// After a restart, Debezium may begin a transaction again in its middle, and count the rest from 1.
func TestPostgresRenumberedTransactionStaysWhole(t *testing.T) {
	s := newShopScene(t, "")
	s.deliver(s.log.Commit(s.orders.Create(item(1, private))))
	s.drain(0)
	tx := s.log.Begin()
	begin, first, second := tx.BeginRecord(), tx.Add(s.orders.Create(item(2, private))), tx.Add(s.orders.Create(item(3, private)))
	end := tx.End()
	second.Value = bytes.Replace(second.Value, []byte(`"total_order":2,"data_collection_order":2`),
		[]byte(`"total_order":1,"data_collection_order":1`), 1)
	end.Value = bytes.ReplaceAll(end.Value, []byte(`"event_count":2`), []byte(`"event_count":1`))
	// A topic that the worker has not found yet stands for a partition that it has not read yet.
	second.Topic = "shop.public.later"
	s.mapTables("orders, name: orders", "later, name: orders")
	s.config["kafka.start_from"] = "earliest"
	s.waitMetric(s.run(), 0, "tailrace_lag_records")
	s.broker.CreateTopic(t, second.Topic, shopPartitions)
	s.deliver([]*kgo.Record{second})
	s.deliver([]*kgo.Record{begin, first, begin, end})
	s.waitState("1 2 3 / ")
	s.wantSelected("orders", "count(DISTINCT xmin::text)", "2")
	s.wantNoMark()
}

func TestPostgresRepeatedEndHoldsNothing(t *testing.T) {
	s := newShopScene(t, "")
	first := s.placeOrder(1)
	moved := route(first[3])
	moved.Value = regexp.MustCompile(`"id":"101:\d+"`).ReplaceAll(moved.Value, []byte(`"id":"101:10000700"`))
	s.deliver(first, []*kgo.Record{moved})
	s.drain(0)
	s.deliver([]*kgo.Record{moved}, s.placeOrder(2))
	s.drain(0)
	s.wantState("1 2 / 1>1 2>2")
}

func TestPostgresSwappedEventsOfABinlogAreNoRepeats(t *testing.T) {
	s := newShopScene(t, "")
	s.log = events.NewMariaDBLog("shop")
	records := s.log.Commit(eachID(1, 9, func(id int64) *kgo.Record { return s.orders.Create(item(id, private)) })...)
	slices.Reverse(records[1:10])
	s.deliver(records)
	s.drain(0)
	s.wantState("1 2 3 4 5 6 7 8 9 / ")
}

// After a kill, Debezium sends earlier transactions again before it completes the one that waits.
func TestPostgresRepeatsDoNotEndAHold(t *testing.T) {
	s := newShopScene(t, "")
	first, second := s.placeOrder(1), s.placeOrder(2)
	s.deliver(first, second[:1], second[2:])
	w := s.run()
	w.WaitLog(t, "transactions held")
	s.deliver(first)
	harness.Eventually(t, func() error {
		stored := s.broker.Committed(t, s.config.Group())
		for id, end := range s.broker.EndOffsets(t, s.orders.Topic()) {
			if stored[id] < end {
				return fmt.Errorf("%v has not passed the repeat", id)
			}
		}
		return nil
	})
	lacks(t, w.Log(t), "resumed")
	s.deliver(second)
	w.WaitLog(t, "resumed")
}
