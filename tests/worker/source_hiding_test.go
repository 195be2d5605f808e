package worker_test

import "testing"

func TestSourceRepairWritesNothingUnderAMisspeltHidingRule(t *testing.T) {
	s := newHealScene(t)
	table := s.documents("docs", 1)
	s.fill(table, 1, 3)
	s.expire(&items{Table: table}, 3)
	s.mapTables("docs, columns: {bodyy: {drop: true}}")
	s.command("verify", "--source", "--idle", "--repair").Want(t, exitBlocked, "matches no column")
	lacks(t, s.everythingStored(), private)

	s.mapTables("docs, columns: {body: {drop: true}}")
	s.compare(0, "repaired: 3 missing, 0 different, 0 extra, 0 unconfirmed, 3 repaired", "--repair")
	lacks(t, s.everythingStored(), private)
}

func TestSourceRepairDoesNotCopyARenamedHiddenColumn(t *testing.T) {
	s := newHealScene(t)
	s.mapTables("docs, columns: {body: {drop: true}}")
	s.replicated(3, 1)
	s.upstream.exec("ALTER TABLE docs RENAME body TO content")
	s.command("verify", "--source", "--idle", "--repair").Want(t, exitBlocked, "content")
	lacks(t, s.everythingStored(), private)
}

func TestConsentDoesNotCoverAFilterThatComesLater(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(10, 1)
	s.compare(0, allEqual, "--repair")
	s.settings.Store("transforms", "filter")
	s.loseSlot(table, damage(table))
	before := s.target.rows(s.target.table("docs"))
	holds(t, s.drain(0), "transforms is new")
	s.wantRows(s.target.table("docs"), before...)

	s.command("verify", "--source", "--idle", "--repair", "--yes").Want(t, 0)
	s.produce(s.touchUnsent(table, 11, 11)...)
	s.drain(0)
	s.wantSource("docs")
}

func TestConsentDoesNotCoverAValueThatTheConnectorCuts(t *testing.T) {
	s := newHealScene(t)
	s.settings.Store("column.truncate.to.40.chars", "public.docs.body")
	table := s.replicated(1, 1)
	s.compare(0, allEqual, "--repair")
	s.produce(s.touchUnsent(table, 2, 2)...)
	holds(t, s.drain(exitBlocked), "column.truncate.to.40.chars applies to the column")
	s.wantSelected("docs", "id", "1")
}

func TestSourceRepairKeepsTheColumnsThatItDoesNotRead(t *testing.T) {
	s := newHealScene(t)
	s.settings.Store("column.truncate.to.40.chars", "public.docs.body")
	s.replicated(3, 1)
	s.upstream.exec("UPDATE docs SET n = 1 WHERE id = 2")
	s.compare(0, "repaired: 0 missing, 1 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair")
	s.wantSource("docs")
}
