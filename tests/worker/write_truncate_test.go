package worker_test

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTruncatesApplyInOrder(t *testing.T) {
	inEachBatching(t, func(s *scene, apply func(...*kgo.Record)) {
		s.mapTables("ignored, truncate: ignore", "log, mode: append", "soft, deletes: soft")
		i, ignored, log, soft := s.items("items", 1), s.items("ignored", 1), s.items("log", 1), s.items("soft", 1)
		records := []*kgo.Record{i.Truncate(), i.Create(item(1, "first life")), i.Create(item(2, "gone")),
			i.Truncate(), i.Truncate(), i.Create(item(1, "second life"))}
		for _, other := range []*items{ignored, log, soft} {
			records = append(records, other.Create(item(1, "before")), other.Truncate(), other.Create(item(2, "after")))
		}
		apply(records...)
		s.wantRows(i.table, "1|second life")
		s.wantRows(ignored.table, "1|before", "2|after")
		s.wantSelected("log", "_offset, _op, id, name", "0|c|1|before", "1|t|NULL|NULL", "2|c|2|after")
		s.wantSelected("soft", "id, name, _deleted::int AS gone", "1|before|1", "2|after|0")
	})
}

// readAgain has another group take over from the beginning, which gives each record the version that it had before.
func (s *scene) readAgain() {
	s.t.Helper()
	s.target.exec("DELETE FROM %s WHERE true", either("tailrace.feeders", "tailrace_feeders"))
	s.config["kafka.group"], s.config["kafka.start_from"] = s.config.Group()+"-again", "earliest"
	s.drain(0)
	equalOffsets(s.t, "positions", s.positions(), s.broker.EndOffsets(s.t, s.topics...))
}

func TestTruncateIsReplayed(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.produce(i.Create(item(1, "gone")), i.Create(item(2, "first life")), i.Truncate(),
		i.Create(item(2, "second life")), i.Create(item(3, "after")))
	s.drain(0)
	s.wantRows(i.table, "2|second life", "3|after")

	s.readAgain()
	s.wantRows(i.table, "2|second life", "3|after")
}

// holdBeforeWrite stops the next write before it has changed any row.
func (i *items) holdBeforeWrite() (release func()) {
	switch d := i.scene.target.(type) {
	case *postgresTarget:
		release = d.begin("SELECT FROM tailrace.positions FOR UPDATE")
	case *clickHouseTarget:
		release = d.gateway.holdFirst(func(r request) bool { return r.insertsInto(i.table) })
	}
	return release
}

func TestFrozenWorkersTruncateChangesNothing(t *testing.T) {
	s := newScene(t)
	s.config["kafka.session_timeout"] = "4s"
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	frozen := s.run()
	s.catchUp()

	release := i.holdBeforeWrite()
	s.produce(i.Truncate())
	s.waitHeld(1)
	frozen.Signal(t, syscall.SIGSTOP)
	if !onClickHouse {
		release() // the lock would hold up the successor too
	}
	i.insert(0, 2, 5)
	s.drain(0)
	i.without(0, 2).check()

	release()
	frozen.Signal(t, syscall.SIGCONT)
	i.insert(0, 5, 6)
	s.catchUp()
	s.stop(frozen)
	i.without(0, 2).check()
}

func TestTruncateBlocksOnASharedTable(t *testing.T) {
	s := newScene(t)
	all := s.target.table("everywhere")
	s.mapTables("*, name: " + all)
	east, west := s.items("east", 1), s.items("west", 1)
	s.produce(east.Create(item(1, "east")), west.Create(item(2, "west")))
	s.drain(0)
	s.produce(east.Truncate())
	holds(t, s.blocked("other topics", "truncate: ignore"), east.Topic()+"[0]@1")
	s.wantRows(all, "1|east", "2|west")

	s.mapTables("*, truncate: ignore, name: " + all)
	s.drain(0)
	s.wantRows(all, "1|east", "2|west")
}

func TestTruncateWithoutAPositionBlocksOnSeveralPartitions(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	i.insert(0, 0, 2)
	i.insert(1, 2, 4)
	s.drain(0)
	s.produce(i.unorderedTruncate())
	i.insert(0, 4, 5)
	holds(t, s.blocked("partitions", "truncate: ignore"), i.Topic()+"[0]@2")
	i.without(4, 5).check()

	s.mapTables("items, truncate: ignore")
	s.drain(0)
	i.check()
}
