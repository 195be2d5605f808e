package worker_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// MODIFY COLUMN cuts values in silence.
func TestClickHouseRetypingKeepsStoredValues(t *testing.T) {
	s := newClickHouseScene(t)
	s.config["kafka.start_from"] = "earliest"
	cases := map[string]struct{ column, stored, declared, sent string }{
		"float":    {"Float64", "0.29", "decimal(30,2)", "12345678901234567890123.45"},
		"fraction": {"Decimal(5, 2)", "1.25", "int64", "100000"},
		"elements": {"Array(Decimal(10, 4))", "[1.2345]", "decimal(20,1)[]", "[1234567890123.5]"},
		"unsigned": {"UInt64", "18446744073709551615", "int64", "-1"},
	}
	var scenarios []scenario
	for name, c := range cases {
		scenarios = append(scenarios, scenario{
			name: name, definition: laidOut("id Int64, v "+c.column, "ORDER BY id"), records: []message{origin{}.create(2, `"v":`+c.sent)},
			settings: "columns: {v: {invalid: error, type: '" + c.declared + "'}}",
		})
	}
	steps := s.scenarioSet(scenarios).steps()
	for name, c := range cases {
		s.target.exec("INSERT INTO %s (id, v) VALUES (1, %s)", name, c.stored)
	}
	s.produce(steps[0]...)
	w := s.run()
	for name := range cases {
		retype, _, _ := strings.Cut(s.waitEvent(w, "partition paused", "shop.public."+name)["remedy"], "  or")
		s.pasteAll(retype)
	}
	s.catchUp()
	for name, c := range cases {
		equal(t, name, s.target.Text(t, "SELECT toString(v) FROM "+name+" FINAL ORDER BY id"), c.stored+"\n"+c.sent)
	}
}

func TestClickHouseColumnOfAnotherKindIsSetAside(t *testing.T) {
	s := newClickHouseScene(t)
	s.config["kafka.start_from"] = "earliest"
	cases := map[string]struct{ column, stored, kind, sent string }{
		"clock":    {"DateTime('UTC')", "2026-01-02 03:04:05", "boolean", "true"},
		"elements": {"Array(Date)", "['2026-01-02']", "[]boolean", "[true]"},
		"single":   {"UUID", "00000000-0000-0000-0000-000000000007", "[]int32", "[1]"},
	}
	var scenarios []scenario
	for name, c := range cases {
		scenarios = append(scenarios, scenario{
			name: name, definition: laidOut("id Int64, v "+c.column, "ORDER BY id"),
			records: []message{typedOrigin("postgresql", "v "+c.kind).create(2, `"v":`+c.sent)},
		})
	}
	s.produce(s.scenarioSet(scenarios).steps()[0]...)
	for name, c := range cases {
		s.target.exec("INSERT INTO %s (id, v) VALUES (1, $$%s$$)", name, c.stored)
	}
	lacks(t, s.command("check").Want(t, exitBlocked, "without a guess", "RENAME COLUMN").Stdout, "MODIFY COLUMN")
	w := s.run()
	for name := range cases {
		s.pasteAll(s.problemOf(w, name, "without a guess"))
	}
	s.catchUp()
	for name, c := range cases {
		equal(t, name, s.target.Text(t, "SELECT if(id = 1, toString(former_v), toString(v)) FROM "+name+" FINAL ORDER BY id FORMAT TSVRaw"),
			c.stored+"\n"+c.sent)
	}
}

// In a copy, rows that lack the key would all replace each other, and so would the events of one key.
func TestClickHouseOffersNoCopyThatMergesRows(t *testing.T) {
	s := newClickHouseScene(t)
	s.mapTables("log, mode: append")
	s.items("log", 1).insert(0, 0, 2)
	s.items("items", 1).insert(0, 0, 2)
	s.drain(0)

	s.mapTables("items, mode: append")
	report := harness.Command(t, s.config, "check").Want(t, exitBlocked).Stdout
	equal(t, "the number of remedies", strings.Count(report, "cannot be copied"), 2)
	lacks(t, report, "INSERT INTO")

	s.mapTables("items, mode: append, name: events", "log, name: latest")
	s.config["kafka.group"] = s.config.Group() + "-again"
	s.drain(0)
	s.wantRows("latest", "0|"+itemName(0), "1|"+itemName(1))
	s.wantSelected("events", "id, _offset", "0|0", "1|1")
}
