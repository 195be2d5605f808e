package worker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func (v visit) snapshot(id int) message {
	return visits.event("r", id, "null", rowJSON(id, v.members()))
}

func (v visit) becomes(id int, now visit) message {
	return visits.event("u", id, rowJSON(id, v.members()), rowJSON(id, now.members()))
}

func (v visit) deleted(id int) message {
	return visits.event("d", id, rowJSON(id, v.members()), "null")
}

// oldRowScenarios have events that do not say where their key's old row is, in each kind of layout.
func oldRowScenarios() (scenarios []scenario) {
	first, second, third := visit{0, 0, 0, "a"}, visit{2, 1, 1, "b"}, visit{1, 1, 2, "c"}
	created, edited := visits.create(1, first.members()), visit{2, 1, 1, "edited"}
	for layout, clauses := range map[string]string{
		"sorted": "ORDER BY (customer, id)", "by month": "ORDER BY (toStartOfMonth(day), id)", "partitioned": "PARTITION BY day ORDER BY id",
	} {
		for _, y := range []scenario{
			{name: "two snapshots", records: []message{first.snapshot(1), second.snapshot(1), third.snapshot(1)}, rows: []string{third.row(1)}},
			{name: "missed then deleted", records: []message{created, second.deleted(1), visits.tombstone(1)}},
			{name: "missed then edited", records: []message{created, second.becomes(1, edited)}, rows: []string{edited.row(1)}},
			{name: "missed then moved", records: []message{created, second.becomes(1, third)}, rows: []string{third.row(1)}},
			{name: "lone tombstone", records: []message{visits.create(1, second.members()), visits.tombstone(1)}},
			{
				name: "ignored delete", settings: "deletes: ignore", rows: []string{second.row(1)},
				records: []message{created, first.deleted(1), visits.create(1, second.members())},
			},
		} {
			y.name, y.definition = y.name+" "+layout, laidOut(visitColumns, clauses+" SETTINGS allow_nullable_key = 1")
			y.records, y.rows = slices.Insert(y.records, 0, visits.create(2, first.members())), append(y.rows, first.row(2))
			scenarios = append(scenarios, y)
		}
	}
	return scenarios
}

func TestClickHouseKeyKeepsOneRowWhereverItWas(t *testing.T) {
	t.Parallel()
	check := func(s scenarioSet, target *clickHouseTarget) {
		for _, y := range s.scenarios {
			// No row may be left that only a newer one in another partition hides.
			rows := target.Text(s.t, "SELECT count() FROM "+s.table(y)+" FINAL SETTINGS do_not_merge_across_partitions_select_final = 1")
			equal(s.t, "the rows of "+y.name, rows, fmt.Sprint(len(y.rows)))
		}
	}
	t.Run("together", func(t *testing.T) {
		s := newClickHouseScene(t)
		set := s.scenarioSet(oldRowScenarios())
		s.produce(slices.Concat(set.steps()...)...)
		set.conclude()
		check(set, s.target)
	})
	t.Run("with restarts", func(t *testing.T) {
		s := newClickHouseScene(t)
		set := s.scenarioSet(oldRowScenarios())
		set.withRestarts()
		check(set, s.target)
	})
}

func TestClickHouseDeleteAfterALostMoveLeavesNoRow(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"skipped", "dead letter"} {
		t.Run(way, func(t *testing.T) {
			s := newClickHouseScene(t)
			y := scenario{name: "visits", definition: laidOut(visitColumns+", CONSTRAINT c CHECK note != 'bad'", "ORDER BY (day, id)")}
			s.scenarioSet([]scenario{y})
			first, second := visit{1, 0, 0, "a"}, visit{1, 1, 0, "bad"}
			s.send(y, visits.create(1, first.members()), visits.create(2, first.members()), first.becomes(1, second))
			if way == "skipped" {
				s.drain(exitBlocked)
				s.command("offsets", "skip", y.topic()+":0:2").Want(t, 0)
			} else {
				s.config["dead_letter.enabled"] = "true"
				s.drain(0)
			}
			s.send(y, second.deleted(1), visits.tombstone(1))
			holds(t, s.drain(0), "not where its event's before-image says", "skipped", "dead letter")
			s.wantRows(s.table(y), first.row(2))
		})
	}
}

func TestClickHouseRowKeepsItsOwnColumnsThroughASecondSnapshot(t *testing.T) {
	s := newClickHouseScene(t)
	y := scenario{name: "visits", definition: laidOut(visitColumns+", own String", "ORDER BY (day, id)")}
	s.scenarioSet([]scenario{y})
	first, second := visit{1, 0, 0, "a"}, visit{1, 1, 0, "b"}
	s.send(y, first.snapshot(1))
	s.drain(0)
	s.target.exec("ALTER TABLE visits UPDATE own = 'mine' WHERE true SETTINGS mutations_sync = 1")
	s.send(y, second.snapshot(1))
	lacks(t, s.drain(0), "before-image")
	s.wantRows(s.table(y), second.row(1)+"|mine")
}

func TestClickHouseOrdinaryChangesAreNotLookedUpByKeyAlone(t *testing.T) {
	s := newClickHouseScene(t)
	y := scenario{name: "visits", definition: laidOut(visitColumns, "ORDER BY (day, id)")}
	s.scenarioSet([]scenario{y})
	first, second := visit{1, 0, 0, "a"}, visit{1, 1, 0, "b"}
	byKey := func() int {
		return len(s.target.gateway.requests(func(r request) bool { return strings.Contains(r.sql, "WHERE (`id`) IN") }))
	}
	for id := range 3 {
		s.send(y, visits.create(id, first.members()))
	}
	s.drain(0)
	s.send(y, first.becomes(0, first), first.becomes(1, second), first.deleted(2), visits.tombstone(2), visits.create(3, first.members()))
	s.drain(0)
	equal(t, "the lookups by key", byKey(), 0)
	s.send(y, second.snapshot(0))
	s.drain(0)
	equal(t, "the lookups by key after a snapshot", byKey(), 1)
	s.wantRows(s.table(y), second.row(0), second.row(1), first.row(3))
}
