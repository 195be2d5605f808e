package worker_test

import "testing"

// newPartialScene has rows that leave the columns which they lack as they are.
func newPartialScene(t *testing.T) (s *scene, l *timeline, send func(id int, members string)) {
	s = newScene(t)
	s.config["events"], s.config["absent"], s.config["dead_letter.enabled"] = "rows", "keep", "true"
	l = s.timeline(1)
	s.target.create(l.table, "name text", "b text", "c text")
	return s, l, func(id int, members string) { l.produce(0, plainRow(l.Topic(), 0, id, members)) }
}

func TestReplayOfAPartialRowThatOthersFollow(t *testing.T) {
	s, l, send := newPartialScene(t)
	fix := s.target.refuse(l.table, refusedName)
	for id := range 2 {
		send(id, `"name":"`+refusedName+`"`)
		s.drain(0)
		send(id, `"b":"b"`)
		s.drain(0)
	}
	fix()
	l.expire(0, 1)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "[0]@0", "rows are partial")
	s.wantRows(l.table, "0|NULL|b|NULL", "1|"+refusedName+"|b|NULL")
}

func TestRepairPutsPartialRowsTogether(t *testing.T) {
	s, l, send := newPartialScene(t)
	send(1, `"name":"a","c":"old"`)
	send(1, `"b":"b"`)
	send(1, `"c":"c"`)
	send(2, `"name":"deleted"`)
	l.produce(0, origin{}.tombstone(2).record(l.Topic()))
	send(2, `"b":"b"`)
	send(2, `"c":"c"`)
	s.drain(0)
	s.tamper(l.table, "name = 'wrong'", "id = 1")
	s.wantFixed("different 0@2 [name]")
	s.erase(l.table, "true")
	s.wantFixed("missing 0@2, missing 0@6")
	s.wantRows(l.table, "1|a|b|c", "2|NULL|b|c")

	s.erase(l.table, "true")
	l.expire(0, 1)
	s.command("verify", "--repair").Want(t, exitDiffers, "@2: missing; not repaired", "rows are partial")
	s.wantRows(l.table, "2|NULL|b|c")
}

func TestRepairPutsSoftlyDeletedPartialRowsTogether(t *testing.T) {
	s := newScene(t)
	s.mapTables("items, deletes: soft, " + partialRows)
	l := s.timeline(1)
	l.produce(0, plainRow(l.Topic(), 0, 1, `"a":"a"`), plainRow(l.Topic(), 0, 1, `"b":"b"`), origin{}.tombstone(1).record(l.Topic()))
	s.drain(0)
	s.erase(l.table, "true")
	s.wantFixed("missing 0@2")
	s.wantSelected("items", "id, a, b, _deleted::int AS gone", "1|a|b|1")
}
