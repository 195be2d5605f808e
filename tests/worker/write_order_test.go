package worker_test

import (
	"fmt"
	"hash/crc32"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// partitioner says which of so many partitions a key goes to.
type partitioner func(record *kgo.Record, partitions int) int

func kafkasPartitioner(record *kgo.Record, partitions int) int {
	return kgo.StickyKeyPartitioner(nil).ForTopic(record.Topic).Partition(record, partitions)
}

func crcPartitioner(record *kgo.Record, partitions int) int {
	return int(crc32.ChecksumIEEE(record.Key)) % partitions
}

// placed produces records as a connector does: by their keys, and with timestamps that rise or stay.
type placed struct {
	*items
	place      partitioner
	partitions int
	clock      time.Time
	records    int
}

func (s *scene) placed(partitions int, place partitioner) *placed {
	return &placed{items: s.items("items", int32(partitions)), place: place, partitions: partitions, clock: time.Now().Add(-time.Hour)}
}

func (p *placed) produce(records ...*kgo.Record) {
	for _, record := range records {
		p.records++
		record.Partition, record.Timestamp = int32(p.place(record, p.partitions)), p.clock.Add(time.Duration(p.records/40)*time.Millisecond)
	}
	p.scene.produce(records...)
}

func (p *placed) grow(partitions int) {
	p.scene.grow(p.Topic(), partitions)
	p.partitions = partitions
}

func (s *scene) grow(topic string, partitions int) {
	s.t.Helper()
	grown, err := s.broker.Admin.UpdatePartitions(s.t.Context(), partitions, topic)
	must(s.t, err)
	must(s.t, grown.Error())
	s.broker = s.broker.Redial(s.t)
}

func (p *placed) insertAll(count int64) {
	var records []*kgo.Record
	for id := range count {
		records, p.want[id] = append(records, p.Create(item(id, itemName(id)))), itemName(id)
	}
	p.produce(records...)
}

// changeAll goes backwards, so that the newest of the earlier records are the first to be overtaken.
func (p *placed) changeAll(count int64, name string) {
	var records []*kgo.Record
	for id := count - 1; id >= 0; id-- {
		if id%2 == 0 {
			records, p.want[id] = append(records, p.Update(item(id, name))), name
		} else {
			records = append(records, p.Delete(item(id, "")), p.Tombstone(item(id, "")))
			delete(p.want, id)
		}
	}
	p.produce(records...)
}

func (p *placed) keyBy(key events.Column) {
	p.Table = p.Altered([]string{"id"}, key, events.TextColumn("name").Nullable())
}

func TestKeysKeepTheirOrderWhenPartitionsAreAdded(t *testing.T) {
	t.Parallel()
	const rows = 4000
	for _, c := range []struct {
		name     string
		from, to int
		place    partitioner
	}{{"Kafka's", 2, 4, kafkasPartitioner}, {"Kafka's", 2, 3, kafkasPartitioner},
		{"Kafka's", 3, 4, kafkasPartitioner}, {"another", 2, 3, crcPartitioner}} {
		t.Run(fmt.Sprintf("%s partitioner from %d to %d", c.name, c.from, c.to), func(t *testing.T) {
			s := newScene(t)
			p := s.placed(c.from, c.place)
			p.insertAll(rows)
			p.grow(c.to)
			p.changeAll(rows, "changed")
			s.command("check").Want(t, 0)
			first, second := s.run("--drain"), s.run("--drain")
			first.WantExit(t, 0)
			second.WantExit(t, 0)
			p.check()
		})
	}
}

func TestKeysKeepTheirOrderWhenTheirSchemaChanges(t *testing.T) {
	const rows = 4000
	s := newScene(t)
	p := s.placed(3, kafkasPartitioner)
	p.keyBy(events.IntegerColumn("id"))
	s.target.create(p.table, "name text")
	p.insertAll(rows)
	p.keyBy(events.BigintColumn("id"))
	p.changeAll(rows, "changed")
	s.drain(0)
	p.check()
}

// Partition 0 stays stopped for a whole run, so the later records of its keys get every chance to overtake.
func TestKeysKeepTheirOrderBehindAStoppedPartition(t *testing.T) {
	const rows = 200
	for name, move := range map[string]func(*placed){
		"key schema change": func(p *placed) { p.keyBy(events.BigintColumn("id")) },
		"added partitions":  func(p *placed) { p.grow(4) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			p := s.placed(2, kafkasPartitioner)
			p.keyBy(events.IntegerColumn("id"))
			s.target.create(p.table, "name text")
			garbage := p.garbage()
			garbage.Timestamp = p.clock
			s.produce(garbage)
			p.insertAll(rows)
			move(p)
			p.changeAll(rows, "changed")

			s.drain(exitBlocked)
			s.command("offsets", "skip", p.Topic()+":0:0").Want(t, 0)
			s.drain(0)
			p.check()
		})
	}
}

// The producer's clock is set back too, so timestamps and the versions made of them are of no help.
func TestAddingPartitionsToALiveTopicNeedsNoOperator(t *testing.T) {
	const rows = 200
	s := newScene(t)
	p := s.placed(2, kafkasPartitioner)
	w := s.run()
	p.insertAll(rows)
	s.catchUp()
	p.grow(3)
	p.clock = p.clock.Add(-time.Minute)
	p.changeAll(rows, "changed")
	s.catchUp()
	p.check()
	lacks(t, w.Log(t), "topic blocked")
}

func TestMovedKeyWaitsForAStoppedPartitionAndSaysSo(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.produce(i.Create(item(2, "other")), i.garbage(), i.Create(item(1, "old")))
	s.grow(i.Topic(), 2)
	unrelated, moved := i.Create(item(3, "unrelated")), i.Update(item(1, "new"))
	unrelated.Partition, moved.Partition = 1, 1
	s.produce(unrelated, moved)

	for range 2 { // the second worker starts past the barrier, and must still know what to wait for
		holds(t, finalError(t, s.drain(exitBlocked)), i.Topic()+"[1]@1", "waits for earlier records of partition 0")
		s.wantRows(i.table, "2|other", "3|unrelated")
	}
	s.command("offsets", "skip", i.Topic()+":0:1").Want(t, 0)
	s.drain(0)
	s.wantRows(i.table, "1|new", "2|other", "3|unrelated")
}

// The worker is frozen, so it cannot have heard of the new partition when it meets the truncate.
func TestTruncateGoesByThePresentNumberOfPartitions(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	w := s.run()
	s.catchUp()
	w.Signal(t, syscall.SIGSTOP)
	s.grow(i.Topic(), 2)
	i.insert(1, 2, 3)
	truncate := sentTo(0, i.Truncate())
	i.insert(1, 3, 4)
	s.produce(truncate)
	w.Signal(t, syscall.SIGCONT)

	s.catchUp()
	i.without(0, 3).check()
}

// Partition 1 begins when partition 2 is far ahead. If it took that one's versions, its old record would outrank the new.
func TestLatePartitionDoesNotOutrankAMovedKey(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 3)
	narrow := i.Altered([]string{"id"}, events.IntegerColumn("id"), events.TextColumn("name").Nullable())
	s.target.create(i.table, "name text")
	first, old := placeAt(0, 9, narrow.Create(item(1, "first"))), placeAt(1, 8, narrow.Create(item(2, "old")))
	between, moved, ahead := placeAt(0, 7, i.Create(item(3, "between"))), placeAt(0, 6, i.Update(item(2, "new"))),
		placeAt(2, 1, i.Create(item(4, "ahead")))
	for _, step := range [][]*kgo.Record{{first, between, ahead}, {old}, {moved}} {
		s.produce(step...)
		s.drain(0)
	}
	s.wantRows(i.table, "1|first", "2|new", "3|between", "4|ahead")
}

// Partition 1 has run ahead, and ends in a tombstone, which has no source position. Taking its versions at the first move
// would put partition 0's record above that of the second.
func TestKeyThatMovesTwiceKeepsItsOrder(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	narrow := i.Altered([]string{"id"}, events.IntegerColumn("id"), events.TextColumn("name").Nullable())
	s.target.create(i.table, "name text")
	s.produce(placeAt(0, 9, narrow.Create(item(1, "first"))))
	old, moved := placeAt(0, 8, i.Create(item(2, "old"))), placeAt(2, 7, i.Update(item(2, "new")))
	s.produce(placeAt(1, 1, i.Delete(item(3, ""))), placeAt(1, 1, i.Tombstone(item(3, ""))))
	s.drain(0)
	s.produce(old, placeAt(0, 0, i.Create(item(4, "later"))))
	s.drain(0)
	s.grow(i.Topic(), 3)
	s.produce(moved)
	s.drain(0)
	s.wantRows(i.table, "1|first", "2|new", "4|later")
}

func placeAt(partition int32, minutesAgo int, record *kgo.Record) *kgo.Record {
	record.Partition, record.Timestamp = partition, time.Now().Add(-time.Duration(minutesAgo)*time.Minute)
	return record
}

// A partition that is far behind cannot be read ahead to its end. Once it is near its end it can, even if it stops there.
func TestPartitionLooksAgainAtOneThatHasStoppedFurtherOn(t *testing.T) {
	const firstBad, secondBad, end = 100, 700, 1300
	s := newScene(t)
	i := s.items("items", 2)
	s.target.create(i.table, "name text")
	unreadable := func(id int64) *kgo.Record { return i.Create(events.Row{events.Int(id), events.Raw(`[1]`)}) }
	i.insert(0, 0, firstBad)
	s.produce(unreadable(firstBad))
	i.insert(0, firstBad+1, secondBad)
	s.produce(unreadable(secondBad))
	i.insert(0, secondBad+1, end)
	i.insert(1, end, end+10)

	w := s.run()
	s.waitEvent(w, "partition paused", "its keys may have moved here")
	s.paste(s.waitEvent(w, "partition paused", fmt.Sprint(`"offset":`, firstBad))["remedy"])
	s.waitPositions(harness.Offsets{i.partition(0): secondBad, i.partition(1): 10})
}
