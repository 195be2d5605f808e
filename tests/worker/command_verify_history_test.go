package worker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// These tests verify topics and tables that have a past: other partitions, other source topics, moved positions.

func TestVerifyATopicRecreatedWithFewerPartitions(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	i.insert(1, 0, 3)
	s.drain(0)
	s.recreate(i)
	i.insertAfresh(0, 10, 12)
	s.command("offsets", "accept", i.Topic()).Want(t, 0)
	s.command("dismiss", i.Topic()).Want(t, 0)
	s.drain(0)
	s.erase(i.table, "id = 11")
	s.wantFixed("missing 0@1")
	i.check()
}

func TestVerifyCallsNoMissingTableEqual(t *testing.T) {
	s := newScene(t)
	i, empty := s.items("items", 1), s.items("empty", 1)
	i.insert(0, 0, 3)
	s.produce(empty.Tombstone(item(1, "")))
	s.drain(0)
	s.target.exec("DROP TABLE %s", i.table)
	s.command("offsets", "accept", i.Topic()).Want(t, 0)
	s.command("dismiss", i.Topic()).Want(t, 0)
	result := s.command("verify", i.Topic()).Want(t, exitBlocked, "the table does not exist")
	equal(t, "the verdict on a topic without rows", s.verify(0, empty.Topic()).Verdict, "equal")
	s.paste(result.Stdout)
	s.drain(0)
	s.verify(0, i.Topic())
	i.check()
}

func TestVerifyCallsNoUnreadableTopicEqual(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.produce(i.Tombstone(item(7, "")))
	s.drain(0)
	s.config["events"] = "rows"
	s.command("verify").Want(t, exitBlocked, "cannot be verified")
}

func TestVerifyRepairsNothingOfAnotherGroup(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	former := s.config["kafka.group"]
	s.config["kafka.start_from"], s.config["kafka.group"] = "group:"+s.config.Group(), "successor"
	s.produce(i.Update(item(1, "newer")))
	i.want[1] = "newer"
	s.drain(0)
	s.erase(i.table, "id = 0")
	s.wantFixed("missing 0@0")

	s.config["kafka.start_from"], s.config["kafka.group"] = "earliest", former
	s.command("verify", "--repair")
	i.check()
}

// A partition can lose a key's newer record, to retention or compaction, while the key's former partition keeps an older.
func TestVerifyRevivesNoKeyThatHasChangedItsPartition(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(i.Topic())
	var ids [2]int64 // by the partition that they have today
	for id := range int64(20) {
		ids[partitioner.Partition(i.Create(item(id, "")), 2)] = id
	}
	stayed, moved := ids[0], ids[1]
	s.produce(i.createAt(stayed, time.Now().Add(-time.Hour)), i.createAt(moved, time.Now().Add(-time.Hour)))
	s.drain(0)
	i.remove(1, moved)
	s.drain(0)
	equal(t, "the keys", s.verify(0).Keys, 2)

	var before kadm.Offsets
	before.AddOffset(i.Topic(), 1, 1, -1)
	deleted, err := s.broker.Admin.DeleteRecords(t.Context(), before)
	must(t, err)
	must(t, deleted.Error())
	v := s.verify(exitBlocked, "--repair")
	equal(t, "the verdict, keys and uncompared keys", fmt.Sprint(v.Verdict, " ", v.Keys, v.Uncompared), "unverified 1 1")
	i.check()
}

func TestStatusAndVerifyMissNoNamedTopic(t *testing.T) {
	s := newScene(t)
	gone, other := s.items("gone", 1), s.items("other", 1)
	gone.insert(0, 0, 2)
	other.insert(0, 0, 2)
	s.drain(0)
	_, err := s.broker.Admin.DeleteTopic(t.Context(), gone.Topic())
	must(t, err)
	s.command("status").Want(t, 0)
	s.config["kafka.topics"] = fmt.Sprintf("[%s, %s]", gone.Topic(), other.Topic())
	s.command("status").Want(t, exitBlocked, gone.Topic()+": the topic does not exist", "up to date")
	s.command("verify").Want(t, exitBlocked, "the topic does not exist", "equal")
}

func TestAPauseHidesNoChangedLog(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	s.command("pause", i.Topic()).Want(t, 0)
	i.insert(0, 2, 5)
	s.expire(i, 4)
	s.command("status").Want(t, exitBlocked, "tailrace offsets accept "+i.Topic())
	s.command("verify").Want(t, exitBlocked, "tailrace offsets accept "+i.Topic())
	s.command("offsets", "accept", i.Topic()).Want(t, 0)
	s.command("status").Want(t, 0, "paused")
}

func TestVerifyFollowsRetentionBetweenReadings(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.loseHalfOfMoreThanFits(i, 1000, i.Tombstone(item(-1, "")))
	release := s.target.holdWrites(i.table)
	repair := harness.Start(t, nil, "verify", "--repair", "-c", s.config.Write(t))
	s.waitHeld(1)
	s.expire(i, 1)
	release()
	repair.Result(t).Want(t, 0, "500 repaired")
	i.check()
}

func TestVerifyNamesAnOpenTransaction(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	producer := s.broker.Client(t, kgo.TransactionalID("source"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), i.Update(item(1, "aborted"))).FirstErr())
	s.command("offsets", "reset", i.Topic(), "--to", "latest").Want(t, 0)
	s.command("dismiss", i.Topic()).Want(t, 0)
	s.command("verify").Want(t, exitBlocked, "still open")
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	s.broker.WaitStable(t, i.Topic())
	equal(t, "the keys", s.verify(0).Keys, 2)
}
