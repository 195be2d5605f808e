package worker_test

import (
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

var snapshotMarker, createOp = regexp.MustCompile(`"snapshot":("false"|null)`), regexp.MustCompile(`"op":"c"`)

// incremental turns creates into the rows of an incremental snapshot, at the log's present position.
func (s *shopScene) incremental(creates ...*kgo.Record) []*kgo.Record {
	for _, record := range s.log.WithoutMetadata(creates...) {
		record.Value = snapshotMarker.ReplaceAll(record.Value, []byte(`"snapshot":"incremental"`))
		record.Value = createOp.ReplaceAll(record.Value, []byte(`"op":"r"`))
	}
	return creates
}

// A snapshot's row must neither come between the halves of a key change, nor overtake the change that gives it its parent.
func TestPostgresIncrementalSnapshotKeepsItsPlaceAmongTransactions(t *testing.T) {
	s := newShopScene(t, "ON DELETE CASCADE ON UPDATE CASCADE")
	s.log = events.NewMariaDBLog("shop")
	s.deliver(s.placeOrder(1), s.placeOrder(2), s.placeOrder(3))
	s.drain(0)
	for id := range int64(3) {
		order, line := item(id+4, private), orderLine(id+1, id+4, private)
		s.deliver(s.log.Commit(s.orders.UpdateKey(item(id+1, private), order)...))
		var rows []*kgo.Record
		for other := range int64(6) { // so that each partition has one
			rows = append(rows, s.orders.Create(item(10+other, private)))
		}
		s.deliver(s.incremental(rows...), s.incremental(s.lines.Create(line)))
	}
	s.drain(0)
	s.wantState("4 5 6 10 11 12 13 14 15 / 1>4 2>5 3>6")
	lacks(t, s.command("status").Stdout, "suspect")
}

func TestPostgresCascadesThatABinlogHasNeedKeysWithoutActions(t *testing.T) {
	s := newShopScene(t, "ON DELETE CASCADE ON UPDATE CASCADE")
	s.log = events.NewMariaDBLog("shop")
	cascade := []*kgo.Record{s.lines.Update(orderLine(1, 2, private))}
	s.deliver(s.placeOrder(1), s.log.Commit(append(cascade, s.orders.UpdateKey(item(1, private), item(2, private))...)...))
	holds(t, s.drain(exitBlocked), "without ON DELETE and ON UPDATE actions")
	s.target.exec("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey, ADD FOREIGN KEY (order_id) REFERENCES orders")
	s.drain(0)
	s.wantState("2 / 1>2")
}
