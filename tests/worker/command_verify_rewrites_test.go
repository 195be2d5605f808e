package worker_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// In these tests a snapshot or a change of columns has outdated records that the log still has.

func TestRepairDoesNotGoByTheLogBeforeASnapshot(t *testing.T) {
	t.Run("into an emptied table", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(2)
		_, snapshot := l.loseDeletes()
		s.target.exec("TRUNCATE TABLE %s", l.table)
		l.produce(1, snapshot[0])
		l.produce(0, snapshot[1:]...)
		s.drain(0)
		l.wantSpared(0, "before a snapshot", "3|new", "4|new", "5|new")
		s.erase(l.table, "id = 3")
		s.wantFixed("missing 1@0")
	})
	t.Run("pruned by hand", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(1)
		_, snapshot := l.loseDeletes()
		l.produce(0, snapshot...)
		s.drain(0)
		s.erase(l.table, "id < 3")
		s.command("dismiss", l.Topic()).Want(t, 0)
		l.wantSpared(0, "before a snapshot", "3|new", "4|new", "5|new")
	})
}

func TestSnapshotKeepsTheMarkOfItsOwnSkippedRecord(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	snapshot := l.Snapshot(item(1, "a"), item(2, "b"), item(3, "c"))
	snapshot[0].Value = snapshot[0].Value[:len(snapshot[0].Value)-40]
	l.produce(0, snapshot...)
	s.paste(finalError(t, s.drain(exitBlocked)))
	s.drain(0)
	s.wantRows(l.table, "2|b", "3|c")
	s.wantMark("[0]@0 has been skipped")
}

func TestRepairUndoesNoSwapOfColumns(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	l := s.timeline(1)
	s.target.create(l.table, "name text", "qty text")
	fix := s.target.refuse(l.table, refusedName)
	narrow, wide := textShape("items", "name", "qty"), textShape("items", "name", "qty", "qty_new")
	l.produce(0, narrow.Create(texts(1, "a", "old")), wide.Create(texts(2, "b", "old", "new")))
	l.produce(0, wide.Create(texts(3, refusedName, "old", "new")))
	s.drain(0)
	fix()
	s.tamper(l.table, "qty_new = 'filled'", "id = 1")
	l.produce(0, narrow.Create(texts(4, "d", "newer")))
	renamed, _, _ := strings.Cut(s.blocked("may have taken this column's name"), "if the source has only dropped it")
	s.execAll(renamed)

	rows := []string{"1|a|old|filled", "2|b|old|new"}
	l.wantSpared(exitDiffers, "taken others' names", rows...)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1")
	s.wantRows(l.table, rows...)

	s.drain(0)
	rows = append(rows, "4|d|NULL|newer")
	l.wantSpared(exitDiffers, "took another's name", rows...)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "took another's name")
	s.wantRows(l.table, rows...)
}

func TestVerifyComparesRowsFromBeforeADroppedColumn(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	l.produce(0, textShape("items", "name", "gone").Create(texts(1, "a", "x")), l.Create(item(2, "b")))
	s.drain(0)
	s.target.exec("ALTER TABLE %s DROP COLUMN gone", l.table)
	s.tamper(l.table, "name = 'wrong'", "id = 1")
	s.wantFixed("different 0@0 [name]")
	s.wantRows(l.table, "1|a", "2|b")
}

func TestPruneKeepsAMarkThatItsSnapshotGivesAgain(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	stock := shapeOf("items", events.IntegerColumn("stock").Nullable().Default(events.Int(7)))
	snapshot := func(second events.Value) (before string) {
		before = l.next()
		l.produce(0, stock.Snapshot(rowOf(1, events.Int(7)), rowOf(2, second))...)
		return before
	}
	snapshot(events.Int(7))
	before := snapshot(events.Int(7))
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0, `still suspect: column "stock"`)
	equal(t, "the suspect columns", s.suspectColumns(), "items.stock")

	before = snapshot(events.Null()) // the converter now keeps NULLs
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0)
	s.wantNoMark()
	s.wantRows(l.table, "1|7", "2|NULL")
}

func TestPruneKeepsAMarkThatNoSnapshotFixes(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	with := textShape("items", "name", "computed")
	l.produce(0, with.Read(texts(1, "a", "x")), l.Update(item(1, "b")))
	before := l.next()
	l.produce(0, with.Snapshot(texts(1, "b", "y"), texts(2, "c", "z"))...)
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0, "no longer suspect")
	s.wantMarks("only the snapshot had it")
}
