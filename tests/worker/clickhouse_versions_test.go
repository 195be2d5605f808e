package worker_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// send produces messages to the first partition of a scenario's topic.
func (s *scene) send(y scenario, messages ...message) {
	s.t.Helper()
	var records []*kgo.Record
	for _, m := range messages {
		records = append(records, m.record(y.topic()))
	}
	s.produce(records...)
}

// interrupted has a worker write four rows, and then take changes to them as far as the first request of a kind.
func (s clickHouseScene) interrupted(kind func(request) bool) (y scenario, w *harness.Worker, release func()) {
	y = scenario{name: "articles"}
	s.scenarioSet([]scenario{y})
	s.config["kafka.session_timeout"] = "6s"
	for id := range 4 {
		s.send(y, articles.create(id, `"body":"first","n":1`))
	}
	w = s.run()
	s.catchUp()
	release = s.target.gateway.holdFirst(kind)
	s.send(y, articles.update(0, `"body":"second","n":2`), articles.update(1, unchangedBody+`,"n":2`),
		articles.update(2, unchangedBody+`,"n":2`), articles.delete(3))
	s.waitHeld(1)
	return y, w, release
}

func TestClickHouseFrozenWorkerChangesNothing(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]func(clickHouseScene, request) bool{
		"reading back":         func(s clickHouseScene, r request) bool { return r.reads(s.target.table("articles")) },
		"writing rows":         func(s clickHouseScene, r request) bool { return r.insertsInto(s.target.table("articles")) },
		"storing its position": clickHouseScene.positionInsert,
	} {
		t.Run(name, func(t *testing.T) {
			s := newClickHouseScene(t)
			kind := func(r request) bool { return held(s, r) }
			y, frozen, release := s.interrupted(kind)
			frozen.Signal(t, syscall.SIGSTOP)

			s.send(y, articles.delete(0), articles.update(1, `"body":"third","n":3`), articles.delete(2),
				articles.create(3, `"body":"reborn","n":3`))
			successor := s.run()
			s.catchUp()
			s.stop(successor)
			s.target.exec("OPTIMIZE TABLE articles FINAL")
			want, answered := []string{"1|third|3", "3|reborn|3"}, len(s.target.gateway.requests(kind))
			s.wantRows(s.table(y), want...)

			release()
			harness.Eventually(t, func() error {
				if len(s.target.gateway.requests(kind)) == answered {
					return fmt.Errorf("the request of %s has not landed", frozen)
				}
				return nil
			})
			s.wantRows(s.table(y), want...)
			equalOffsets(t, "positions", s.positions(), s.broker.EndOffsets(t, y.topic()))

			frozen.Signal(t, syscall.SIGCONT)
			s.send(y, articles.create(4, `"body":"awake","n":4`))
			s.catchUp()
			s.stop(frozen)
			s.wantRows(s.table(y), append(want, "4|awake|4")...)
			equalOffsets(t, "positions", s.positions(), s.broker.EndOffsets(t, y.topic()))
		})
	}
}

func TestClickHouseCrashBetweenRowsAndPositionChangesNothing(t *testing.T) {
	s := newClickHouseScene(t)
	y, w, _ := s.interrupted(s.positionInsert)
	// Writing goes on without a position, so the replay finds a newer row, and a deleted one, under its unchanged cells.
	s.send(y, articles.update(1, `"body":"third","n":3`), articles.delete(2))
	want := []string{"0|second|2", "1|third|3"}
	harness.Eventually(t, func() error {
		if rows := s.target.rows(s.table(y)); !slices.Equal(slices.Sorted(slices.Values(rows)), want) {
			return fmt.Errorf("the rows are %q", rows)
		}
		return nil
	})
	w.Kill(t)
	stuck := harness.Offsets{{Topic: y.topic()}: 4}
	equalOffsets(t, "positions", s.positions(), stuck)
	equal(t, "Kafka's offset being no further", s.committed()[harness.Partition{Topic: y.topic()}] <= 4, true)
	const versions = "SELECT id, _version FROM articles FINAL ORDER BY id"
	before := s.target.Text(t, versions)

	s.drain(0)
	s.wantRows(s.table(y), want...)
	equal(t, "the versions", s.target.Text(t, versions), before)
	equalOffsets(t, "positions", s.positions(), s.broker.EndOffsets(t, y.topic()))
}

// Of equal versions the later insert would win too, so the versions themselves must be seen to rise.
func TestClickHouseNewestChangeWins(t *testing.T) {
	t.Parallel()
	now := time.Now().UnixMilli()
	for name, millis := range map[string][]int64{
		"one millisecond":   {now, now, now, now, now},
		"falling":           {now, now - 1, now - 1000, now - 2000, now - 3000},
		"without":           {-1, -1, -1, -1, -1},
		"partly without":    {now, -1, now + 1, -1, -1},
		"a clock far ahead": {now, 1<<43 - 1000, now, now + 1, now + 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newClickHouseScene(t)
			i := s.items("items", 1)
			s.target.create(i.table, "name text")
			s.target.exec("SYSTEM STOP MERGES items")
			life := func(id int64) []*kgo.Record {
				records := []*kgo.Record{
					i.Read(item(id, "snapshot")), i.Update(item(id, "updated")), i.Delete(item(id, "")),
					i.Create(item(id, "inserted again")), i.Read(item(id, "second snapshot")),
				}
				for n, record := range records {
					record.Timestamp = time.UnixMilli(millis[n])
				}
				return records
			}
			for _, record := range life(1) {
				s.produce(record)
				s.drain(0)
			}
			s.produce(life(2)[:4]...)
			s.drain(0)
			s.wantRows(i.table, "1|second snapshot", "2|inserted again")
			equal(t, "the rows by version",
				s.target.Text(t, "SELECT any(if(_deleted, 'deleted', name)) FROM items WHERE id = 1 GROUP BY _version ORDER BY _version"),
				"snapshot\nupdated\ndeleted\ninserted again\nsecond snapshot")
		})
	}
}

func TestClickHouseKeyMovesToAnAddedPartition(t *testing.T) {
	t.Parallel()
	for name, writtenBefore := range map[string]bool{"after its old rows": true, "along with its old rows": false} {
		t.Run(name, func(t *testing.T) {
			s := newClickHouseScene(t)
			i := s.items("items", 1)
			s.drain(0)
			i.insert(0, 0, 100)
			if writtenBefore {
				s.drain(0)
			}
			grown, err := s.broker.Admin.UpdatePartitions(t.Context(), 2, i.Topic())
			must(t, err)
			must(t, grown.Error())
			moved := []*kgo.Record{i.Update(item(99, "moved")), i.Delete(item(98, ""))}
			for _, record := range moved {
				record.Partition, record.Timestamp = 1, time.Now().Add(time.Millisecond)
			}
			must(t, s.broker.Client(t).ProduceSync(t.Context(), moved...).FirstErr())
			s.drain(0)
			i.want[99] = "moved"
			i.without(98, 99).check()
		})
	}
}

// A blocked worker stores its position again and again, with the problem.
func TestClickHouseForgottenPositionIsNotStoredAgain(t *testing.T) {
	s := newClickHouseScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	w := s.run()
	s.catchUp()
	release := s.target.gateway.holdFirst(s.positionInsert)
	s.target.exec("DROP TABLE items")
	i.insert(0, 5, 10)
	s.waitHeld(1)
	s.paste(s.waitEvent(w, "topic blocked", "vanished")["remedy"])
	release()
	s.catchUp()
	i.check()
}
