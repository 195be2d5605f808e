package worker_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// newCascadeScene has an order and its line, from a source whose cascades send no events.
func newCascadeScene(t *testing.T) *shopScene {
	s := newShopScene(t, "ON DELETE CASCADE ON UPDATE CASCADE")
	s.log = events.NewMariaDBLog("shop")
	s.deliver(s.placeOrder(1))
	s.drain(0)
	return s
}

func (s *shopScene) moveOrder(from, to int64) []*kgo.Record {
	return s.orders.UpdateKey(item(from, private), item(to, private))
}

func TestPostgresReleaseKeepsTheHalvesOfAKeyChangeTogether(t *testing.T) {
	s := newCascadeScene(t)
	s.target.exec("ALTER TABLE orders ADD CHECK (note <> 'refused')")
	s.deliver(s.log.Commit(slices.Concat(s.moveOrder(1, 2), []*kgo.Record{s.orders.Create(item(3, "refused"))})...))
	s.release(finalError(t, s.drain(exitBlocked)))
	s.drain(0)
	s.wantState("2 / 1>2")
}

// Alone, the first half is a delete, which cascades.
func TestPostgresHalfOfAKeyChangeMakesItsChildrenSuspect(t *testing.T) {
	for name, cause := range map[string]func(*shopScene){
		"the second is lost": func(s *shopScene) { s.deliver(s.log.Commit(s.moveOrder(1, 2)[0])) },
		"a snapshot has taken the key": func(s *shopScene) {
			s.deliver(s.incremental(s.orders.Create(item(2, private))), s.log.Commit(s.moveOrder(1, 2)...))
			s.release(finalError(s.t, s.drain(exitBlocked)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCascadeScene(t)
			cause(s)
			s.drain(0)
			s.command("status").Want(t, 0, s.lines.Topic()+" is suspect")
		})
	}
}
