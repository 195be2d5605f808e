package worker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

type topicStatus struct {
	Topic, Table, State string
	LagRecords          int64   `json:"lag_records"`
	LagSeconds          float64 `json:"lag_seconds"`
	Problem             struct{ Cause, Remedy string }
	Partitions          []struct {
		NextOffset int64 `json:"next_offset"`
	}
}

// statusIn reads what `status --json` and /status have in common.
func statusIn(t *testing.T, text string) map[string]topicStatus {
	t.Helper()
	lacks(t, text, private)
	var status struct{ Topics []topicStatus }
	must(t, json.Unmarshal([]byte(text), &status))
	topics := map[string]topicStatus{}
	for _, topic := range status.Topics {
		topics[topic.Topic] = topic
	}
	return topics
}

func (i *items) garbage() *kgo.Record {
	return &kgo.Record{Topic: i.Topic(), Key: []byte(`{"id":1}`), Value: []byte(`{"op":"` + private)}
}

func (i *items) createAt(id int64, at time.Time) *kgo.Record {
	record := i.Create(item(id, itemName(id)))
	record.Timestamp, i.want[id] = at, itemName(id)
	return record
}

func TestStatusShowsLagAndBlocks(t *testing.T) {
	s := newScene(t)
	fine, stuck := s.items("fine", 2), s.items("stuck", 1)
	fine.insert(1, 0, 4)
	hourAgo := time.Now().Add(-time.Hour)
	garbage := stuck.garbage()
	garbage.Timestamp = hourAgo
	s.produce(stuck.createAt(1, hourAgo.Add(-time.Hour)), garbage, stuck.createAt(2, time.Now()))

	before := statusIn(t, s.command("status", "--json").Want(t, 0, `"workers": 0`).Stdout)
	equal(t, "the state", before[fine.Topic()].State, "behind")
	equal(t, "the lag", before[fine.Topic()].LagRecords, 4)
	equal(t, "the hours of lag", int(before[stuck.Topic()].LagSeconds/3600), 2)
	equal(t, "the state's existence", s.stateExists(), false)

	w := s.run()
	s.waitPositions(harness.Offsets{fine.partition(0): 0, fine.partition(1): 4, stuck.partition(0): 1})
	s.waitProblem(stuck.partition(0), true)
	skip := "tailrace offsets skip " + stuck.Topic() + ":0:1"
	s.command("status").Want(t, exitBlocked, "running workers: 1", "up to date", stuck.Topic()+"[0]@1", "hint:", skip)
	compare := func(topics map[string]topicStatus) error {
		f, b := topics[fine.Topic()], topics[stuck.Topic()]
		got := fmt.Sprint(f.Table, " ", f.State, " ", f.LagRecords, f.LagSeconds, f.Partitions, " ", b.State,
			" ", b.LagRecords, int(b.LagSeconds/3600), strings.Contains(b.Problem.Remedy, skip))
		if want := label("fine") + " up_to_date 0 0 [{0} {4}] blocked 2 1 true"; got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	}
	must(t, compare(statusIn(t, s.command("status", "--json").Want(t, exitBlocked).Stdout)))
	harness.Eventually(t, func() error {
		code, body := w.Get(t, "/status")
		equal(t, "the answer to /status", code, http.StatusOK)
		return compare(statusIn(t, body))
	})

	s.proxyTarget(relayAll).Away.Store(true)
	s.command("status").Want(t, exitUnreachable)
}

func TestPauseHoldsOneTopicAcrossRestarts(t *testing.T) {
	s := newScene(t)
	i, other := s.items("items", 2), s.items("other", 1)
	s.command("pause", i.Topic()).Want(t, exitUsage, "no stored position")
	i.insert(0, 0, 5)
	w := s.run()
	s.catchUp()

	s.command("pause", i.Topic()).Want(t, 0, "is paused")
	s.command("pause", i.Topic()).Want(t, 0, "already")
	s.waitEvent(w, "topic paused", i.Topic())
	i.insert(0, 5, 8)
	i.insert(1, 8, 10)
	other.insert(0, 0, 3)
	s.waitPositions(harness.Offsets{i.partition(0): 5, i.partition(1): 0, other.partition(0): 3})
	status := statusIn(t, s.command("status", "--json").Want(t, 0).Stdout)[i.Topic()]
	equal(t, "the state and lag", fmt.Sprint(status.State, status.LagRecords), "paused5")
	s.stop(w)
	holds(t, finalError(t, s.drain(exitBlocked)), "paused", "tailrace resume "+i.Topic())
	i.without(5, 10).check()

	w = s.run()
	s.paste(s.waitEvent(w, "topic paused", i.Topic())["remedy"])
	s.catchUp()
	i.check()
	s.command("resume", i.Topic()).Want(t, 0, "was not paused")
}

func TestSkipDropsOneRecordAndNoOther(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.produce(i.garbage())
	i.insert(0, 3, 6)
	record := func(offset int) string { return fmt.Sprintf("%s:0:%d", i.Topic(), offset) }
	s.command("offsets", "skip", record(3)).Want(t, exitUsage, "no stored position")
	w := s.run()
	s.waitPositions(harness.Offsets{i.partition(0): 3})

	s.command("offsets", "skip", record(5)).Want(t, exitUsage, "@3 comes before")
	s.command("offsets", "skip", record(7)).Want(t, exitUsage, "there is no record")
	s.command("offsets", "skip", i.Topic()+":1:3").Want(t, exitUsage, "there is no record")
	s.command("offsets", "skip", "elsewhere:0:3").Want(t, exitUsage, "kafka.topics")
	s.command("offsets", "skip", i.Topic()).Want(t, exitUsage, "name one record")
	s.command("offsets", "drop").Want(t, exitUsage, "drop")
	s.command("offsets", "skip", record(3)).Want(t, 0, "[0]: 3 -> 4")
	s.command("offsets", "skip", record(3)).Want(t, 0, "nothing to do")
	s.catchUp()
	s.waitEvent(w, "resumed", i.Topic())
	i.check()
}

func TestResetActsOnALiveWorker(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	for id := range int64(6) {
		s.produce(i.createAt(id, noon.Add(time.Duration(id)*time.Minute)))
	}
	s.command("offsets", "reset", i.Topic(), "--to", "yesterday").Want(t, exitUsage, "--to takes")
	s.command("offsets", "reset", i.Topic(), "--to", "LATEST").Want(t, 0, "no position -> 6")
	i.insert(0, 6, 8)
	s.run()
	s.catchUp()
	i.without(0, 6).check()

	s.command("offsets", "reset", i.Topic(), "--to", noon.Add(150*time.Second).Format(time.RFC3339)).Want(t, 0, "8 -> 3")
	s.catchUp()
	i.without(0, 3).check()
	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0, "8 -> 0")
	s.catchUp()
	i.check()
	s.command("offsets", "accept", i.Topic()).Want(t, 0, "nothing to do")
	s.command("offsets", "reset", i.Topic(), "--to", "2999-01-01T00:00:00Z").Want(t, 0, "8 -> 8")
}

// With clocks that go back, versions run ahead of timestamps, and a replay must neither fall below them nor rise above.
func TestClickHouseRewindKeepsNewerRows(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, newClickHouse(t))
	i := s.items("items", 1)
	at := func(name string, hours int) *kgo.Record {
		record := i.Update(item(1, name))
		record.Timestamp = time.Now().Add(time.Duration(hours) * time.Hour).Truncate(time.Hour)
		return record
	}
	s.produce(at("first", 0), at("second", -2), i.garbage(), at("third", -3))
	s.paste(finalError(t, s.drain(exitBlocked)))
	s.drain(0)

	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	problem := finalError(t, s.drain(exitBlocked))
	s.wantRows(i.table, "1|third")
	s.paste(problem)
	s.drain(0)
	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	s.command("offsets", "reset", i.Topic(), "--to", "latest").Want(t, 0)
	s.produce(at("fourth", -4))
	s.drain(0)
	s.wantRows(i.table, "1|fourth")
}

func (s *scene) recreate(i *items) {
	s.t.Helper()
	_, err := s.broker.Admin.DeleteTopic(s.t.Context(), i.Topic())
	must(s.t, err)
	s.broker.CreateTopic(s.t, i.Topic(), 1)
}

func TestAcceptGoesOnInARecreatedTopic(t *testing.T) {
	inScenes(t, map[string]int64{"shorter": 2, "longer": 9}, func(s *scene, length int64) {
		i := s.items("items", 1)
		s.produce(i.createAt(0, time.Now().Add(time.Hour)))
		i.insert(0, 1, 5)
		s.drain(0)
		s.recreate(i)
		i.insertAfresh(0, 100, 99+length)
		must(s.t, s.broker.Client(s.t).ProduceSync(s.t.Context(), i.Update(item(0, "newer"))).FirstErr())
		i.want[0] = "newer"

		s.command("status").Want(s.t, exitBlocked, "created again", "tailrace offsets accept "+i.Topic())
		w := s.run()
		s.waitEvent(w, "topic blocked", "created again")
		s.command("offsets", "accept", i.Topic()).Want(s.t, 0, "5 -> 0")
		s.waitPositions(harness.Offsets{i.partition(0): length})
		i.check()
	})
}

func TestAcceptGoesOnWithoutAVanishedTable(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	s.target.exec("DROP TABLE %s", i.table)
	i.insert(0, 5, 8)
	s.command("status").Want(t, exitBlocked, "vanished")
	s.command("offsets", "accept", i.Topic()).Want(t, 0, "5 -> 5")
	s.drain(0)
	i.without(0, 5).check()
}

func TestAnAppendTableTakesNoSecondLog(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.mapTables("items, mode: append")
	i.insert(0, 0, 2)
	s.drain(0)
	s.recreate(i)
	i.insertAfresh(0, 7, 8)
	s.command("offsets", "accept", i.Topic()).Want(t, exitUsage, "keyed by offsets")
	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, exitUsage, "keyed by offsets")
	s.target.exec("TRUNCATE TABLE %s", i.table)
	s.command("offsets", "accept", i.Topic()).Want(t, 0)
	s.drain(0)
	s.wantSelected("items", "id", "7")
}
