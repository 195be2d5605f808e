package worker_test

import (
	"io"
	"sync/atomic"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// stallable returns a switch. A connection on which the database replies while that is on stays open and silent for
// good, so that only the worker's own deadline can end the wait.
func (s *scene) stallable() *atomic.Bool {
	stalled := new(atomic.Bool)
	s.proxyTarget(func(client io.Writer, server io.Reader) {
		buffer := make([]byte, 1<<16)
		for {
			n, err := server.Read(buffer)
			if stalled.Load() {
				<-s.t.Context().Done()
				return
			}
			_, _ = client.Write(buffer[:n])
			if err != nil {
				return
			}
		}
	})
	return stalled
}

// waitOutStall ends a stall once the worker has given up an attempt on the table, and sees it go on by itself.
func (s *scene) waitOutStall(w *harness.Worker, stalled *atomic.Bool) {
	s.t.Helper()
	s.waitEvent(w, "waiting", `"for":"table `)
	stalled.Store(false)
	s.catchUp()
	lacks(s.t, w.Log(s.t), `"level":"ERROR"`)
}

func TestStallInMidWriteIsAPassingFault(t *testing.T) {
	s := newScene(t)
	stalled, i := s.stallable(), s.items("items", 1)
	i.insert(0, 0, 2)
	w := s.run()
	s.catchUp()

	release := s.target.holdWrites(i.table)
	i.insert(0, 2, 4)
	s.waitHeld(1)
	stalled.Store(true)
	release()
	s.waitOutStall(w, stalled)
	i.check()
}

func TestStallWhileProbingIsAPassingFault(t *testing.T) {
	s := newScene(t)
	stalled, x := s.stallable(), events.Text(private)
	s.produce(s.source(textShape("t", "a"), 1).Create(rowOf(1, x)))
	w := s.run()
	s.catchUp()

	stalled.Store(true)
	s.produce(textShape("t", "a", "b").Create(rowOf(2, x, x)))
	s.command("check").Want(t, exitUnreachable, "the target")
	s.waitOutStall(w, stalled)
	s.wantRows(s.target.table("t"), "1|"+private+"|NULL", "2|"+private+"|"+private)
}
