package worker_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// wantMark checks that status and check show a suspect mark with these parts, and that neither fails for it.
func (s *scene) wantMark(parts ...string) {
	s.t.Helper()
	s.command("status").Want(s.t, 0, append(parts, "suspect", "tailrace dismiss")...)
	s.command("check").Want(s.t, 0, append(parts, "suspect: ")...)
}

func (s *scene) wantNoMark() {
	s.t.Helper()
	lacks(s.t, s.command("status", "--json").Want(s.t, 0).Stdout, `"suspect"`)
}

func TestSkippedRecordIsSuspectUntilDismissed(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 2, 4)
	s.produce(i.garbage())
	w := s.run()
	s.waitPositions(harness.Offsets{i.partition(0): 2})
	s.waitMetric(w, 0, "tailrace_table_suspect")
	s.command("offsets", "skip", i.Topic()+":0:2").Want(t, 0)

	i.insert(0, 4, 5)
	s.catchUp()
	s.wantMark(i.Topic() + "[0]@2 has been skipped")
	s.waitMetric(w, 1, "tailrace_table_suspect")
	_, view := w.Get(t, "/status")
	holds(t, view, `"suspect"`, "has been skipped")
	s.command("verify").Want(t, 1, "suspect")

	s.command("dismiss", i.Topic()).Want(t, 0, "dismissed", "has been skipped")
	s.command("dismiss", i.Topic()).Want(t, 0, "has no suspect mark")
	s.command("dismiss", "shop.public.missing").Want(t, exitUsage, "does not exist")
	s.wantNoMark()
	s.waitMetric(w, 0, "tailrace_table_suspect")
	i.check()
}

func TestChosenLossesAreSuspect(t *testing.T) {
	t.Parallel()
	for cause, lose := range map[string]func(*scene, *items){
		"retention had removed records": func(s *scene, i *items) {
			s.drain(0)
			i.insert(0, 3, 6)
			s.expire(i, 5)
			s.command("offsets", "accept", i.Topic()).Want(s.t, 0)
		},
		"has passed over offsets 3 to 5": func(s *scene, i *items) {
			s.drain(0)
			i.insert(0, 3, 6)
			s.command("offsets", "reset", i.Topic(), "--to", "latest").Want(s.t, 0)
		},
		"without the rows that had been written": func(s *scene, i *items) {
			s.drain(0)
			s.target.exec("DROP TABLE %s", i.table)
			s.command("offsets", "accept", i.Topic()).Want(s.t, 0)
		},
		"past the topic's first records": func(s *scene, _ *items) {
			s.config["kafka.start_from"] = "latest"
			s.drain(0)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newScene(t)
			i := s.items("items", 1)
			i.insert(0, 0, 3)
			lose(s, i)
			s.wantMark(cause)
		})
	}
}

func TestSnapshotIntoAnEmptyTableClearsALoss(t *testing.T) {
	s := newScene(t)
	s.config["kafka.start_from"] = "latest"
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	s.wantMark("may lack rows")
	s.produce(i.Snapshot(item(1, "a"), item(2, "b"))...)
	s.drain(0)
	s.wantNoMark()
	s.wantRows(i.table, "1|a", "2|b")
}

var pruneRemedy = regexp.MustCompile("tailrace (prune [^`]+)`")

func TestSnapshotOverRowsIsSuspect(t *testing.T) {
	t.Parallel()
	for name, drainsBetween := range map[string]bool{"over the table": true, "behind a backlog": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			p := s.placed(3, kafkasPartitioner)
			var rows []events.Row
			for id := range int64(60) {
				rows, p.want[id] = append(rows, item(id, itemName(id))), itemName(id)
			}
			p.produce(p.Snapshot(rows...)...)
			if drainsBetween {
				s.drain(0)
				s.wantNoMark()
			}
			p.clock = p.clock.Add(time.Minute)
			p.produce(p.Snapshot(rows[20:]...)...)
			s.drain(0)
			s.wantMark("over rows that were there already")
			p.check()

			remedy := pruneRemedy.FindStringSubmatch(s.command("status").Stdout)
			s.command(append(strings.Fields(remedy[1]), "--yes")...).Want(t, 0)
			p.without(0, 20).check()
			s.wantNoMark()
		})
	}
}

// Only one partition gets a snapshot's last record, and only one gets the next snapshot's first.
func TestSecondSnapshotIsSeenWithoutItsFirstRecord(t *testing.T) {
	s := newScene(t)
	p := s.placed(1, kafkasPartitioner)
	rows := []events.Row{item(1, "a"), item(2, "b"), item(3, "c"), item(4, "d")}
	p.produce(p.Snapshot(rows...)[:3]...)
	p.clock = p.clock.Add(time.Minute)
	p.produce(p.Snapshot(rows[1:]...)[1:]...)
	s.drain(0)
	s.wantMark("over rows that were there already")
}

func TestDeletedTopicIsShownUntilDismissed(t *testing.T) {
	s := newScene(t)
	gone, other := s.items("gone", 1), s.items("other", 1)
	gone.insert(0, 0, 2)
	other.insert(0, 0, 2)
	s.drain(0)
	gone.insert(0, 2, 3)
	_, err := s.broker.Admin.DeleteTopic(t.Context(), gone.Topic())
	must(t, err)

	s.wantMark(gone.Topic(), "the topic has been deleted")
	s.waitMetric(s.run(), 1, "tailrace_table_suspect", `topic="`+gone.Topic()+`"`)
	s.command("dismiss", gone.Topic()).Want(t, 0, "dismissed")
	lacks(t, s.command("status").Want(t, 0).Stdout, gone.Topic())
}

func TestPositionsOfPartitionsThatAreGoneGoToo(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 3)
	for partition := range int32(3) {
		i.insert(partition, int64(partition), int64(partition)+1)
	}
	s.drain(0)
	_, err := s.broker.Admin.DeleteTopic(t.Context(), i.Topic())
	must(t, err)
	s.broker = s.broker.Redial(t)
	s.broker.CreateTopic(t, i.Topic(), 1)
	s.target.exec("DROP TABLE %s", i.table)
	clear(i.want)
	i.insert(0, 10, 12)

	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0, i.Topic()+"[2]: 1 -> no position")
	s.drain(0)
	i.check()
	s.grow(i.Topic(), 2)
	i.insert(1, 12, 13)
	s.drain(0)
	i.check()
}

// compacted is a topic whose records are an hour old, and whose tombstones last as long as the test says.
func (s *scene) compacted(deleteRetention string) (i *items, compact func(...*kgo.Record)) {
	i = s.items("items", 1)
	s.broker.Configure(s.t, i.Topic(), map[string]string{"cleanup.policy": "compact", "delete.retention.ms": deleteRetention})
	return i, func(records ...*kgo.Record) {
		// The last batch stands for the active segment, which is never compacted.
		for _, record := range append(slices.Clone(records), i.Create(item(9, "last"))) {
			record.Timestamp = time.Now().Add(-time.Hour)
			s.produce(record)
		}
		s.broker.Embedded.Compact()
	}
}

func TestCompactionThatCanHaveCostSomethingBlocks(t *testing.T) {
	t.Parallel()
	const day = "86400000"
	deletes := func(i *items) []*kgo.Record { return []*kgo.Record{i.Delete(item(1, "")), i.Tombstone(item(1, ""))} }
	for name, c := range map[string]struct {
		deleteRetention string
		changes         func(*items) []*kgo.Record
		blocks          string
		rows            []string
	}{
		"an expired tombstone":    {"1", deletes, "a delete", nil},
		"a tombstone that stayed": {day, deletes, "", []string{"2|old", "9|last"}},
		"a large value": {day, func(i *items) []*kgo.Record {
			return []*kgo.Record{i.Update(item(2, "new")), i.Update(item(2, placeholderText))}
		}, "a large value", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			i, compact := s.compacted(c.deleteRetention)
			s.produce(i.Create(item(1, "old")), i.Create(item(2, "old")))
			s.drain(0)
			compact(c.changes(i)...)
			if c.blocks == "" {
				s.drain(0)
				s.wantRows(i.table, c.rows...)
				s.wantNoMark()
				return
			}
			problem := finalError(t, s.drain(exitBlocked))
			holds(t, problem, "compaction has passed the position", c.blocks)
			s.command("status").Want(t, exitBlocked, "compaction")
			s.paste(problem)
			s.drain(0)
			s.wantRows(i.table, "1|old", "2|old", "9|last")
			s.wantMark("compaction had removed records")
		})
	}
}

func TestFirstLoadOfACompactedTopicDoesNotBlock(t *testing.T) {
	s := newScene(t)
	i, compact := s.compacted("1")
	compact(i.Create(item(3, "kept")), i.Create(item(2, "old")), i.Create(item(1, "deleted")),
		i.Tombstone(item(1, "")), i.Update(item(2, "new")))
	s.drain(0)
	s.wantRows(i.table, "2|new", "3|kept", "9|last")
	s.wantNoMark()
	equalOffsets(t, "positions", s.positions(), harness.Offsets{i.partition(0): 6})
}

func TestFirstLoadOfACompactedTopicWhoseKeysChangedIsSuspect(t *testing.T) {
	s := newScene(t)
	i, compact := s.compacted("1")
	narrow := i.Altered([]string{"id"}, events.IntegerColumn("id"), events.TextColumn("name").Nullable())
	s.target.create(i.table, "name text")
	compact(narrow.Create(item(1, "deleted")), i.Delete(item(1, "")), i.Tombstone(item(1, "")), i.Create(item(2, "kept")))
	s.drain(0)
	s.wantMark("outdated records of deleted rows")
}
