package worker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func offsetsAt(i *items, offset int64) kadm.Offsets {
	var offsets kadm.Offsets
	offsets.AddOffset(i.Topic(), 0, offset, -1)
	return offsets
}

// expire does what retention does to the first partition's records before an offset.
func (s *scene) expire(i *items, before int64) {
	s.t.Helper()
	deleted, err := s.broker.Admin.DeleteRecords(s.t.Context(), offsetsAt(i, before))
	must(s.t, err)
	must(s.t, deleted.Error())
}

func TestFirstStartAsksUnlessPlainlyRight(t *testing.T) {
	t.Parallel()
	t.Run("the table has rows", func(t *testing.T) {
		s := newScene(t)
		i := s.items("items", 1)
		s.target.create(i.table, "name text")
		s.target.insertItem(i.table, 100, "by hand")
		i.insert(0, 0, 5)
		s.blocked(i.Topic(), "start_from")
		s.wantRows(i.table, "100|by hand")

		s.config["kafka.start_from"] = "earliest"
		s.drain(0)
		i.want[100] = "by hand"
		i.check()
	})
	t.Run("the log has lost its beginning", func(t *testing.T) {
		s := newScene(t)
		i := s.items("items", 1)
		i.insert(0, 0, 5)
		s.expire(i, 2)
		s.blocked(i.Topic(), "start_from")
		s.wantRows(i.table)

		s.config["kafka.start_from"] = "earliest"
		s.drain(0)
		i.without(0, 2).check()
	})
}

func TestStartFrom(t *testing.T) {
	t.Parallel()
	for startFrom, first := range map[string]int64{"earliest": 0, "group:old": 3, "LATEST": 5} {
		t.Run(startFrom, func(t *testing.T) {
			s := newScene(t)
			i := s.items("items", 1)
			i.insert(0, 0, 5)
			must(t, s.broker.Admin.CommitAllOffsets(t.Context(), "old", offsetsAt(i, 3)))
			s.config["kafka.start_from"] = startFrom
			s.drain(0)
			// From here on the stored position counts.
			i.insert(0, 5, 8)
			s.drain(0)
			i.without(0, first).check()
		})
	}
}

func TestStartFromAGroupWithoutOffsetsIsAFirstStart(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.target.create(i.table, "name text")
	s.target.insertItem(i.table, 1, "written by the old group")
	s.config["kafka.start_from"] = "group:mistyped"
	s.blocked(i.Topic(), "start_from")
	s.wantRows(i.table, "1|written by the old group")
}

func TestStartFromAGroupWhoseOffsetHasExpiredBlocks(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	must(t, s.broker.Admin.CommitAllOffsets(t.Context(), "old", offsetsAt(i, 1)))
	s.expire(i, 3)
	s.config["kafka.start_from"] = "group:old"
	s.blocked("gives offset 1", "runs from 3 to 5", "start_from: earliest")

	s.config["kafka.start_from"] = "earliest"
	s.drain(0)
	i.without(0, 3).check()
}

func TestTheTargetsPositionOutranksKafkas(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.insert(0, 5, 10)
	must(t, s.broker.Admin.CommitAllOffsets(t.Context(), s.config.Group(), offsetsAt(i, 10)))
	s.drain(0)
	i.check()
}

func TestExpiredPositionBlocks(t *testing.T) {
	s := newScene(t)
	i, other := s.items("items", 1), s.items("other", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.insert(0, 5, 10)
	other.insert(0, 0, 3)
	s.expire(i, 7)

	s.blocked(i.Topic(), "retention", "tailrace offsets")
	i.without(5, 10).check()
	other.check()
	equal(t, "the position", s.positions()[i.partition(0)], 5)

	s.paste(s.problemOf(s.run(), "items", "retention"))
	s.catchUp()
	i.without(5, 7).check()
}

func TestVanishedTableBlocks(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	w := s.run()
	s.catchUp()
	s.target.exec("DROP TABLE %s", i.table)
	i.insert(0, 5, 10)
	blocked := s.waitEvent(w, "topic blocked", i.Topic(), "vanished")
	s.command("check").Want(t, exitBlocked, "vanished", blocked["remedy"])
	equal(t, "the table's existence", s.target.exists(i.table), false)

	s.paste(blocked["remedy"])
	s.catchUp()
	i.check()
}

func TestRecreatedTopicBlocks(t *testing.T) {
	t.Parallel()
	for name, live := range map[string]bool{"between runs": false, "under a live worker": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			i := s.items("items", 1)
			i.insert(0, 0, 5)
			w := s.run()
			s.catchUp()
			if !live {
				s.stop(w)
			}

			_, err := s.broker.Admin.DeleteTopic(t.Context(), i.Topic())
			must(t, err)
			s.broker.CreateTopic(t, i.Topic(), 1)
			// The new log outgrows the old position, so that only the topic's id tells them apart. The old client would
			// go on using the old id.
			producer, successor := s.broker.Client(t), i.without(0, 5)
			for id := int64(100); id < 108; id++ {
				must(t, producer.ProduceSync(t.Context(), i.Create(item(id, private))).FirstErr())
				successor.want[id] = private
			}

			if !live {
				s.blocked(i.Topic(), "created again", "tailrace offsets")
				w = s.run()
			}
			blocked := s.waitEvent(w, "topic blocked", i.Topic(), "created again")
			i.check()
			equalOffsets(t, "positions", s.positions(), harness.Offsets{i.partition(0): 5})

			s.target.exec("TRUNCATE TABLE %s", i.table)
			s.paste(blocked["remedy"])
			s.waitPositions(harness.Offsets{i.partition(0): 8})
			successor.check()
		})
	}
}
