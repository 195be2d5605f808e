package worker_test

import (
	"testing"
)

func TestClickHouseColumnsThatEventsLackKeepTheirValues(t *testing.T) {
	s := newClickHouseScene(t)
	const own = ", note String DEFAULT 'new', twice Int64 DEFAULT 2 * n"
	scenarios := []scenario{
		{name: "keyed", definition: laidOut("id Int64, body String, n Int32"+own, "ORDER BY id")},
		{name: "placed", definition: laidOut("id Int64, body String, n Int32"+own, "ORDER BY (n, id)")},
	}
	s.scenarioSet(scenarios)
	const first, second = `"body":"a","n":1`, `"body":"b","n":2`
	update := func(id int, members string) message {
		return articles.event("u", id, rowJSON(id, first), rowJSON(id, members))
	}
	remove := func(id int) message { return articles.event("d", id, rowJSON(id, first), "null") }
	for _, y := range scenarios {
		for id := range 5 {
			s.send(y, articles.create(id, first))
		}
	}
	s.drain(0)
	for _, y := range scenarios {
		s.target.exec("ALTER TABLE %s UPDATE note = 'mine' WHERE true SETTINGS mutations_sync = 1", y.name)
		s.send(y, update(0, second), update(1, unchangedBody+`,"n":1`), remove(2), remove(3),
			articles.create(3, second), articles.create(5, second))
	}
	for range 2 { // the second time is a replay
		s.drain(0)
		for _, y := range scenarios {
			s.wantRows(y.name, "0|b|2|mine|4", "1|a|1|mine|2", "3|b|2|new|4", "4|a|1|mine|2", "5|b|2|new|4")
		}
		s.config["kafka.start_from"] = "earliest"
		s.target.exec("TRUNCATE tailrace_positions")
	}
}

func TestClickHouseColumnAddedUnderAWorkerKeepsItsValues(t *testing.T) {
	s := newClickHouseScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.run()
	s.catchUp()
	s.produce(i.Update(item(0, "plain")))
	s.catchUp()
	equal(t, "the reads of a plain table", len(s.target.gateway.requests(func(r request) bool { return r.reads(i.table) })), 0)

	s.target.exec("ALTER TABLE items ADD COLUMN note String")
	s.target.exec("ALTER TABLE items UPDATE note = 'mine' WHERE true SETTINGS mutations_sync = 1")
	s.produce(i.Update(item(1, "later")))
	s.catchUp()
	s.wantRows(i.table, "0|plain|mine", "1|later|mine")
}
