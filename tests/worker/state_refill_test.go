package worker_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

func (s *scene) rewindT() {
	s.t.Helper()
	s.command("offsets", "reset", topicOfT, "--to", "earliest").Want(s.t, 0)
}

// confirmSwap runs the statements for a column that has taken the name qty.
func (s *scene) confirmSwap() {
	s.t.Helper()
	problem := finalError(s.t, s.drain(exitBlocked))
	holds(s.t, problem, "may have taken this column's name")
	renamed, _, _ := strings.Cut(problem, "if the source has only dropped it")
	s.execAll(renamed)
	s.drain(0)
}

func (s *scene) withSwappedColumn() {
	s.t.Helper()
	plain := s.source(textShape("t", "qty"), 1)
	s.produce(plain.Create(texts(1, "old")), textShape("t", "qty", "qty_new").Update(texts(1, "old", "new")), plain.Create(texts(2, "newer")))
	s.confirmSwap()
}

func TestRefillMeetsASwapAgain(t *testing.T) {
	inScenes(t, map[string]string{"dropped": "DROP TABLE %s", "emptied": "TRUNCATE TABLE %s"}, func(s *scene, statement string) {
		s.withSwappedColumn()
		s.target.exec(statement, s.target.table("t"))
		s.rewindT()
		s.confirmSwap()
		s.wantSelected("t", "id, qty", "1|new", "2|newer")
		s.wantMarks()
	})
}

func TestRewindOverASwapIsSuspect(t *testing.T) {
	s := newScene(t)
	s.withSwappedColumn()
	s.rewindT()
	s.drain(0)
	s.wantMarks("with the former column's values")
}

func TestRefillRaisesItsMarksAgain(t *testing.T) {
	s := newScene(t)
	s.config["backfill"] = "none"
	at, zoned := events.TimestampColumn("at"), events.ZonedTimestampColumn("at")
	s.produce(s.source(shapeOf("t", at), 1).Create(rowOf(1, events.Int(1))),
		shapeOf("t", zoned, requiredCurrency).Create(rowOf(2, events.Text("2024-01-01T00:00:00Z"), dollar)))
	for range 2 {
		s.drain(0)
		s.wantMarks("its type at the source has changed", "older rows have NULL")
		s.target.exec("DROP TABLE %s", s.target.table("t"))
		s.rewindT()
		s.wantMarks()
	}
}

func TestRefillKeepsARenamedColumnHidden(t *testing.T) {
	s := newScene(t)
	s.mapTables("*, columns: {ssn: {drop: true}}")
	s.produce(s.source(textShape("t", "ssn"), 1).Create(texts(1, private)), s.source(textShape("other", "ssn"), 1).Create(texts(1, private)))
	s.drain(0)
	s.target.exec("DROP TABLE %s", s.target.table("t"))
	s.command("offsets", "reset", topicOfT, "--to", "latest").Want(t, 0)
	s.produce(textShape("t", "tax_id").Create(texts(2, private)))
	holds(t, finalError(t, s.drain(exitBlocked)), `hidden column "ssn"`)
	lacks(t, s.everythingStored(), private)
}
