package worker_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestTruncateSurvivesACrashAtEachStep(t *testing.T) {
	steps := map[string]func(*scene) string{
		"the note":    func(s *scene) string { return either("tailrace.notes", s.target.table("tailrace_notes")) },
		"the fence":   (*scene).positionsTable,
		"the deletes": func(s *scene) string { return s.target.table("items") },
	}
	inScenes(t, steps, func(s *scene, tableOf func(*scene) string) {
		s.config["kafka.session_timeout"] = "3s"
		s.mapTables("items, deletes: soft") // PostgreSQL's writes are held by a constraint, which a delete would pass
		i := s.items("items", 2)
		s.produce(sentTo(1, i.Create(item(1, "old"))))
		late, truncate := sentTo(1, i.Create(item(2, "late"))), sentTo(0, i.Truncate())
		s.produce(sentTo(1, i.Create(item(3, "new"))))
		s.drain(0)
		s.produce(truncate)
		release := s.target.holdWrites(tableOf(s))
		w := s.run()
		s.waitHeld(1)
		w.Kill(s.t)
		release()
		s.produce(late)
		s.drain(0)
		s.wantSelected("items", "id, name, _deleted::int AS gone", "1|old|1", "2|late|1", "3|new|0")
	})
}

func TestFrozenWorkerWritesNoRowFromBeforeATruncate(t *testing.T) {
	s := newScene(t)
	s.config["kafka.session_timeout"] = "3s"
	i := s.items("items", 2)
	i.insert(1, 0, 2)
	frozen := s.run()
	s.catchUp()

	release := i.holdBeforeWrite()
	old := i.Create(item(2, "old"))
	truncate := sentTo(0, i.Truncate())
	i.insert(1, 3, 4)
	repeat := sentTo(1, old)
	repeat.Timestamp = repeat.Timestamp.Add(time.Second)
	s.produce(repeat)
	s.waitHeld(1)
	frozen.Signal(t, syscall.SIGSTOP)
	if !onClickHouse {
		release() // the lock would hold up the successor too
	}
	s.produce(truncate)
	s.drain(0)
	i.without(0, 2).check()

	release()
	frozen.Signal(t, syscall.SIGCONT)
	i.insert(1, 4, 5)
	s.catchUp()
	s.stop(frozen)
	i.without(0, 2).check()
}

func TestTruncateBlocksIfLaterRecordsMayHaveExpired(t *testing.T) {
	s := newScene(t)
	l := s.timeline(2)
	s.broker.Configure(t, l.Topic(), map[string]string{"retention.bytes": "1000000000"})
	l.produce(1, l.Create(item(1, "old")))
	truncate := l.Truncate()
	truncate.Timestamp = l.clock
	l.produce(1, l.Create(item(2, "expired")), l.Create(item(3, "new")))
	s.drain(0)
	l.expire(1, 2)
	s.produce(truncate)
	holds(t, finalError(t, s.drain(exitBlocked)), "retention may have removed", "offsets skip")
	s.wantRows(l.table, "1|old", "2|expired", "3|new")
}

// The truncate has decided what to delete, and waits for the positions' lock while another partition writes one of those keys.
func TestPostgresTruncateSparesARowThatOvertakesIt(t *testing.T) {
	t.Parallel()
	for name, laterRows := range map[string]int64{"in one statement": 0, "by key": 1} {
		t.Run(name, func(t *testing.T) {
			s := newPostgresScene(t)
			i := s.items("items", 2)
			i.insert(1, 0, 3)
			truncate := sentTo(0, i.Truncate())
			i.insert(1, 3, 3+laterRows)
			s.drain(0)
			fix := refuseDeletes(s) // which stops the truncate after it has raised the generations
			s.produce(truncate)
			s.drain(exitBlocked)
			fix()
			s.target.exec("UPDATE tailrace.positions SET problem = NULL")

			release := s.target.begin("SELECT FROM tailrace.positions WHERE partition = 0 FOR UPDATE")
			s.run()
			s.waitHeld(1)
			i.insert(1, 2, 3)
			s.waitPositions(harness.Offsets{i.partition(0): 0, i.partition(1): 4 + laterRows})
			release()
			s.catchUp()
			i.without(0, 2).check()
		})
	}
}
