package worker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestUnchangedValuesSurviveAKeyChange(t *testing.T) {
	t.Parallel()
	const rows = 30
	for _, partitions := range []int{1, 3} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			s := newScene(t)
			p := s.placed(partitions, kafkasPartitioner)
			p.insertAll(rows)
			var changes []*kgo.Record
			move := func(from, to int64) {
				changes = append(changes, p.UpdateKey(item(from, ""), item(to, placeholderText))...)
				p.want[to] = p.want[from]
				delete(p.want, from)
			}
			for id := range int64(rows) {
				move(id, id+100)
			}
			// Two rows swap their keys, and an old key is used again.
			move(100, 1000)
			move(101, 100)
			move(1000, 101)
			changes, p.want[5] = append(changes, p.Create(item(5, "new"))), "new"
			var again []*kgo.Record
			for _, record := range changes {
				again = append(again, new(*record))
			}
			p.produce(changes...)
			first, second := s.run("--drain"), s.run("--drain")
			first.WantExit(t, 0)
			second.WantExit(t, 0)
			p.check()

			p.produce(again...) // as Debezium does after a crash
			s.drain(0)
			p.check()
			lacks(t, s.command("status").Want(t, 0).Stdout, "suspect")
		})
	}
}

func TestKeyChangeDoesNotInheritFromADeletedRow(t *testing.T) {
	t.Parallel()
	for _, deletes := range []string{"ignore", "soft"} {
		t.Run(deletes, func(t *testing.T) {
			s := newScene(t)
			s.mapTables("*, deletes: " + deletes)
			i, bare := s.items("items", 1), s.items("bare", 1)
			for table, change := range map[*items][]*kgo.Record{
				i: i.UpdateKey(item(2, ""), item(1, placeholderText)), bare: bare.ChangeKey(item(2, ""), item(1, placeholderText)),
			} {
				s.produce(slices.Concat([]*kgo.Record{table.Create(item(1, "deleted")), table.Create(item(2, "moved")),
					table.Delete(item(1, ""))}, change)...)
			}
			// Without the headers, nothing says where the value is.
			holds(t, finalError(t, s.drain(exitBlocked)), bare.Topic()+"[0]@5", "no row to take it from")
			s.wantSelected("items", "id, name", "1|moved", "2|moved")
			s.wantSelected("bare", "id, name", "1|deleted", "2|moved")
			s.command("verify", "--repair", i.Topic()).Want(t, 0)
			s.wantSelected("items", "id, name", "1|moved", "2|moved")
		})
	}
}

func TestKeyChangeWithoutItsCreateIsSuspect(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	change := i.UpdateKey(item(1, ""), item(2, placeholderText))
	again := []*kgo.Record{new(*change[0]), new(*change[1])}
	records := []*kgo.Record{i.Create(item(1, "moved")), change[0], change[1]}
	for _, record := range records {
		record.Timestamp = time.Now().Add(-time.Minute)
	}
	s.produce(records...)
	holds(t, s.drain(0), "table suspect")
	s.command("status").Want(t, 0, "suspect", i.Topic()+"[0]@1", "create of the new key has never come")

	s.produce(again[0], again[1], change[2]) // Debezium starts again before the delete
	s.drain(0)
	s.wantRows(i.table, "2|moved")
	lacks(t, s.command("status").Want(t, 0).Stdout, "suspect")
}

// A day has passed, so the old row is no longer kept, and its key belongs to another row.
func TestRewindOverAKeyChangeKeepsItsValue(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	first, later := i.createAt(1, time.Now().Add(-time.Hour)), time.Now().Add(-time.Minute)
	s.produce(slices.Concat([]*kgo.Record{first}, i.UpdateKey(item(1, ""), item(2, placeholderText)),
		[]*kgo.Record{i.Create(item(1, "new"))})...)
	s.drain(0)
	s.target.exec("DELETE FROM %s WHERE kind = 'old_row'", either("tailrace.notes", "tailrace_notes"))

	s.command("offsets", "reset", i.Topic(), "--to", later.Format(time.RFC3339)).Want(t, 0)
	s.drain(0)
	s.wantRows(i.table, "1|new", "2|"+itemName(1))
}

func TestSkippedValueThatAKeyChangeCarriesOnStaysSuspect(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	fix := s.target.refuse(i.table, "refused")
	s.produce(i.Create(item(1, "old")), i.Update(item(1, "refused")))
	s.paste(finalError(t, s.drain(exitBlocked)))
	fix()
	s.produce(i.UpdateKey(item(1, ""), item(2, placeholderText))...)
	s.drain(0)
	s.wantRows(i.table, "2|old")
	s.command("verify", "--repair").Want(t, 1, "suspect", "has been skipped")
}
