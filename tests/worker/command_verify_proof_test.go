package worker_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// In these tests the table is right, and differs from the newest records that the log still has of some keys.

// timeline produces each record in a batch of its own, and a second later than the one before.
type timeline struct {
	*items
	clock time.Time
}

func (s *scene) timeline(partitions int32) *timeline {
	return &timeline{items: s.items("items", partitions), clock: time.Now().Add(-time.Hour).Truncate(time.Second)}
}

func (l *timeline) produce(partition int32, records ...*kgo.Record) {
	for _, record := range records {
		l.clock = l.clock.Add(time.Second)
		record.Partition, record.Timestamp = partition, l.clock
		l.scene.produce(record)
	}
}

// next is the time of the next record, as commands take it.
func (l *timeline) next() string { return l.clock.Add(time.Second).UTC().Format(time.RFC3339) }

// compact has tombstones expire at once.
func (l *timeline) compact() {
	l.scene.broker.Configure(l.scene.t, l.Topic(), map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1"})
	l.scene.broker.Embedded.Compact()
}

func (l *timeline) expire(partition int32, before int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(l.Topic(), partition, before, -1)
	deleted, err := l.scene.broker.Admin.DeleteRecords(l.scene.t.Context(), offsets)
	must(l.scene.t, err)
	must(l.scene.t, deleted.Error())
}

// narrow is the table as it was before its key was widened.
func (l *timeline) narrow() *events.Table {
	return l.Altered([]string{"id"}, events.IntegerColumn("id"), events.TextColumn("name").Nullable())
}

func deleteEvents(table *events.Table, id int64) []*kgo.Record {
	return []*kgo.Record{table.Delete(item(id, "")), table.Tombstone(item(id, ""))}
}

// wantSpared checks that a repair leaves these rows as they are, and that it says why it has not checked some keys.
func (l *timeline) wantSpared(exitCode int, why string, rows ...string) {
	s := l.scene
	s.t.Helper()
	s.wantRows(l.table, rows...)
	result := s.command("verify", "--repair")
	s.wantRows(l.table, rows...)
	result.Want(s.t, exitCode, "keys not compared", why)
}

func TestRepairDoesNotGoByTheLogBeforeAReset(t *testing.T) {
	t.Parallel()
	for name, keepsHistory := range map[string]bool{"with its history": true, "of an earlier release": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			l := s.timeline(1)
			l.produce(0, l.Create(item(1, "deleted unseen")), l.Create(item(2, "old")))
			snapshot := l.next()
			l.produce(0, l.Snapshot(item(2, "new"), item(3, "new"))...)
			s.drain(0)
			s.target.exec("TRUNCATE TABLE %s", l.table)
			s.command("offsets", "reset", l.Topic(), "--to", snapshot).Want(t, 0)
			s.drain(0)
			if !keepsHistory {
				s.target.exec("TRUNCATE TABLE %s", either("tailrace.notes", "tailrace_notes"))
			}
			l.wantSpared(0, "before `offsets reset`", "2|new", "3|new")

			l.produce(0, l.Create(item(4, "later")))
			s.drain(0)
			s.erase(l.table, "id = 4")
			s.wantFixed("missing 0@4")
		})
	}
}

func TestRepairBringsNoTruncatedRowBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		skips, expires bool
		exitCode       int
	}{"ignored": {}, "ignored and expired": {expires: true}, "skipped": {skips: true, exitCode: exitDiffers}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			l := s.timeline(3)
			for id := range int64(3) {
				l.produce(int32(id), l.Create(item(id, "truncated")))
			}
			s.drain(0)
			l.produce(1, l.unorderedTruncate(), l.Create(item(7, "after")))
			problem := finalError(t, s.drain(exitBlocked))
			s.target.exec("TRUNCATE TABLE %s", l.table)
			if c.skips {
				s.paste(problem)
			} else {
				s.mapTables("items, truncate: ignore")
			}
			s.drain(0)
			if c.expires {
				l.expire(1, 2)
			}
			l.wantSpared(c.exitCode, "truncate", "7|after")
		})
	}
}

func TestRepairOfACompactedTopic(t *testing.T) {
	t.Parallel()
	t.Run("the key was widened", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(1)
		l.produce(0, l.narrow().Create(item(1, "deleted")), l.narrow().Create(item(2, "old")))
		l.produce(0, deleteEvents(l.Table, 1)...)
		l.produce(0, l.Update(item(2, "new")), l.Update(item(2, placeholderText)), l.Create(item(3, "last")))
		s.drain(0)
		l.compact()
		l.wantSpared(exitBlocked, "compaction", "2|new", "3|last")
	})
	t.Run("no record is left of the other key", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(1)
		l.produce(0, l.Create(item(1, "deleted")))
		l.produce(0, append(deleteEvents(l.narrow(), 1), l.Create(item(2, "last")))...)
		s.drain(0)
		s.command("dismiss", l.Topic()).Want(t, 0) // the mark for a narrowed type
		l.compact()
		l.wantSpared(exitBlocked, "compaction", "2|last")
	})
	t.Run("another partitioner has moved the key", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(1)
		id := int64(1)
		for kafkasPartitioner(l.Create(item(id, "")), 2) != 0 { // so that Kafka's would not have
			id++
		}
		l.produce(0, l.Create(item(id, "deleted")), l.Create(item(-1, "tampered with")))
		s.drain(0)
		s.grow(l.Topic(), 2)
		l.produce(1, l.Create(item(-2, "first")))
		l.produce(1, append(deleteEvents(l.Table, id), l.Create(item(-3, "last")))...)
		s.drain(0)
		l.compact()
		l.wantSpared(exitBlocked, "compaction", "-1|tampered with", "-2|first", "-3|last")
		s.tamper(l.table, "name = 'x'", "id = -1")
		equal(t, "what is repaired", s.verify(exitBlocked, "--repair").found(), "different 0@1 [name]")
		s.wantRows(l.table, "-1|tampered with", "-2|first", "-3|last")
	})
	t.Run("the keys have stayed", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(1)
		l.produce(0, l.Create(item(1, "kept")), l.Create(item(2, "deleted")), l.Create(item(3, "old")))
		l.produce(0, append(deleteEvents(l.Table, 2), l.Update(item(3, "new")), l.Create(item(4, "last")))...)
		s.drain(0)
		l.compact()
		s.erase(l.table, "true")
		s.wantFixed("missing 0@0, missing 0@5, missing 0@6")
		s.wantRows(l.table, "1|kept", "3|new", "4|last")
	})
}

func TestRepairBesideCompaction(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	s.config["memory"] = "64MiB"
	l.produce(0, l.Create(item(0, "first")), l.Create(item(1, "deleted")))
	rows := []string{"0|first", "2|last"}
	for id := int64(10); id < 22; id++ { // more than one fetch takes
		name := randomText(id, 900_000)
		l.produce(0, l.Create(item(id, name)))
		rows = append(rows, fmt.Sprintf("%d|%s", id, name))
	}
	l.produce(0, append(deleteEvents(l.Table, 1), l.Create(item(2, "last")))...)
	s.drain(0)

	var compacted atomic.Bool
	s.broker.Configure(t, l.Topic(), map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1"})
	cluster := s.broker.Embedded
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			if topic.Partitions[0].FetchOffset > 1 && !compacted.Swap(true) {
				cluster.SleepControl(cluster.Compact)
			}
		}
		return nil, nil, false
	})
	l.wantSpared(exitBlocked, "compaction", rows...)
}

// randomText does not compress.
func randomText(seed int64, size int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	text := make([]byte, size)
	for i := range text {
		text[i] = 'A' + byte(random.IntN(26))
	}
	return string(text)
}

func TestRepairOfAKeyThatHasMoved(t *testing.T) {
	t.Parallel()
	t.Run("its delete has expired", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(2)
		id := int64(1)
		for kafkasPartitioner(l.Create(item(id, "")), 2) != 1 {
			id++
		}
		l.produce(1, l.Create(item(id, "deleted")))
		s.drain(0)
		l.produce(0, l.Delete(item(id, "")), l.Create(item(-1, "last")))
		s.drain(0)
		l.expire(0, 1)
		l.wantSpared(exitBlocked, "retention", "-1|last")
	})
	t.Run("it has come back", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(2)
		for step, record := range []*kgo.Record{l.Create(item(1, "old")), l.Update(item(1, "new")), l.Update(item(1, placeholderText))} {
			l.produce(int32(step%2), record)
			s.drain(0)
		}
		l.produce(0, l.Create(item(2, "last")))
		s.drain(0)
		l.wantSpared(exitBlocked, "order is not certain", "1|new", "2|last")
	})
	t.Run("within one millisecond", func(t *testing.T) {
		s := newScene(t)
		i := s.items("items", 2)
		i.insert(0, 5, 8) // so that the earlier record has the higher offset
		earlier, later := i.Create(item(1, "old")), i.Update(item(1, "new"))
		later.Partition, earlier.Timestamp = 1, time.Now().Add(time.Second)
		later.Timestamp, i.want[1] = earlier.Timestamp, "new"
		s.produce(earlier, later)
		s.drain(0)
		equal(t, "the verdict", s.verify(0, "--repair").Verdict, "equal")
		i.check()
		s.erase(i.table, "id = 1")
		s.wantFixed("missing 1@0")
	})
	t.Run("the clock went back", func(t *testing.T) {
		s := newScene(t)
		l := s.timeline(2)
		l.produce(0, l.Create(item(1, "old")), l.Create(item(2, "stays")))
		s.drain(0)
		l.clock = l.clock.Add(-time.Minute)
		l.produce(1, l.Update(item(1, "new")))
		s.drain(0)
		l.wantSpared(exitBlocked, "order is not certain", "1|new", "2|stays")
	})
}

// setPosition leaves the only position as a worker would that had applied the records before an offset.
func (s *scene) setPosition(nextOffset int64) {
	s.target.exec(either("UPDATE tailrace.positions SET next_offset = %d",
		"INSERT INTO tailrace_positions SELECT * REPLACE (%d AS next_offset) FROM tailrace_positions FINAL"), nextOffset)
}

func TestRepairAfterAnAcceptedTruncationOfTheLog(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	l.produce(0, l.Create(item(1, "old")), l.Create(item(2, "applied")))
	s.drain(0)
	// The table has a change that the log has lost, and the position is beyond the log's end.
	s.tamper(l.table, "name = 'new'", "id = 1")
	s.setPosition(3)
	s.command("offsets", "accept", l.Topic()).Want(t, 0)
	l.wantSpared(exitDiffers, "before `offsets accept`", "1|new", "2|applied")
}

func TestRepairDoesNotGoBackBeforeRecordsThatItCannotRead(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	l.produce(0, l.Create(item(1, "old")), l.Create(item(2, "stays")))
	s.drain(0)
	// A worker with another config has applied this one.
	unreadable := l.Update(item(1, "new"))
	unreadable.Key, unreadable.Value = []byte{0, 0, 0, 0, 1, 2}, []byte{0, 0, 0, 0, 2, 2}
	l.produce(0, unreadable)
	s.tamper(l.table, "name = 'new'", "id = 1")
	s.setPosition(3)
	l.wantSpared(exitBlocked, "later records cannot be read", "1|new", "2|stays")
}

func TestReplayDoesNotGoByALetterFromBeforeAReset(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.produce(i.refused(1))
	i.insert(0, 2, 3)
	s.drain(0)
	fix()
	s.command("offsets", "reset", i.Topic(), "--to", "latest").Want(t, 0)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "before `offsets reset`")
	i.check()
}
