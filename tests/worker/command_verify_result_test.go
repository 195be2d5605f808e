package worker_test

import (
	"testing"
)

func TestVerifyCallsNothingEqualThatItHasNotChecked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*scene, *items)
		says   string
	}{
		"blocked": {func(s *scene, i *items) {
			s.produce(i.truncated(7))
			i.insert(0, 10, 45)
			s.drain(exitBlocked)
		}, "36 records beyond the stored positions were not compared, since the topic is blocked"},
		"paused behind": {func(s *scene, i *items) {
			s.command("pause", i.Topic()).Want(s.t, 0)
			s.command("verify").Want(s.t, 0, "equal")
			i.insert(0, 3, 5)
		}, "2 records beyond the stored positions were not compared, since the topic is paused"},
		"no key left": {func(s *scene, i *items) { s.expire(i, 3) }, "no key could be compared"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			i := s.items("items", 1)
			i.insert(0, 0, 3)
			s.drain(0)
			c.change(s, i)
			lacks(t, s.command("verify").Want(t, exitBlocked, "unverified", c.says).Stdout, "equal")
			equal(t, "the verdict", s.verify(exitBlocked, "--repair").Verdict, "unverified")
		})
	}
}

func TestRepairFixesTheRowThatAPausedUpdateLacks(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	s.target.exec("TRUNCATE TABLE %s", i.table)
	s.produce(i.Update(item(1, placeholderText)))
	s.drain(exitBlocked)
	s.command("verify", "--repair").Want(t, exitBlocked, "3 missing", "3 repaired", "verify again once a worker has gone on")
	s.drain(0)
	i.check()
	equal(t, "the verdict", s.verify(0).Verdict, "equal")
}

func TestRepairClearsTheMarkOfASkippedRecord(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	fix := s.target.refuse(i.table, refusedName)
	s.produce(i.refused(3), i.truncated(1))
	for range 2 {
		s.paste(finalError(t, s.drain(exitBlocked)))
	}
	fix()
	result := s.command("verify", "--repair", "--json").Want(t, exitDiffers, `"verdict": "suspect"`, `"repaired": 1`)
	holds(t, result.Stdout, "[0]@4 has been skipped")
	lacks(t, result.Stdout, "[0]@3 has been skipped")

	s.produce(i.Update(item(1, "whole")))
	s.drain(0)
	equal(t, "the verdict without a repair", s.verify(exitDiffers).Verdict, "suspect")
	equal(t, "the verdict", s.verify(0, "--repair").Verdict, "equal")
	s.wantNoMark()
	i.want[1], i.want[3] = "whole", refusedName
	i.check()
}

func TestClickHouseVerifyFindsAKeyInTwoPlaces(t *testing.T) {
	y := scenario{name: "visits", definition: laidOut(visitColumns, "ORDER BY (day, id)")}
	s := newClickHouseScene(t).scenarioSet([]scenario{y})
	first, second := visit{1, 0, 0, "first"}, visit{1, 0, 1, "second"}
	for _, m := range []message{
		visits.event("r", 1, "null", rowJSON(1, first.members())), visits.event("r", 1, "null", rowJSON(1, second.members())),
		visits.create(2, second.members()), visits.event("d", 2, rowJSON(2, second.members()), "null"),
	} {
		s.produce(m.record(y.topic()))
	}
	s.drain(0)
	s.command("verify", "--repair").Want(t, 0, "equal")
	s.wantRows(s.table(y), second.row(1))

	s.target.exec("INSERT INTO %s (id, day, note) VALUES (1, '1970-02-02', 'left behind'), (2, '1970-02-02', 'left behind')", s.table(y))
	s.wantFixed("doubled 0@1 [customer day note], should_be_deleted 0@3")
	s.wantRows(s.table(y), second.row(1))
}

func TestPostgresVerifyOverlooksALateReportOfAPause(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	i.insert(0, 2, 3)
	s.command("pause", i.Topic()).Want(t, 0)
	s.drain(exitBlocked)
	s.command("verify").Want(t, exitBlocked, "paused")
	s.target.exec("UPDATE tailrace.positions SET paused = DEFAULT") // leaves the worker's report in place
	s.command("verify").Want(t, 0)
}
