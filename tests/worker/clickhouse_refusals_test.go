package worker_test

import (
	"strings"
	"testing"
)

// hungryView needs eight bytes for each row of an insert, times a given number.
const hungryView = `CREATE MATERIALIZED VIEW hungry ENGINE = Null AS
	SELECT id, cityHash64(range(id, id + %d)) AS n FROM items SETTINGS function_range_max_elements_in_block = 10000000000`

func TestClickHouseMemoryLimitMakesInsertsSmaller(t *testing.T) {
	t.Parallel()
	s := clickHouseSceneOn(t, clickHouseWithProfile(t, "<max_memory_usage>100000000</max_memory_usage>"))
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	s.target.exec(hungryView, 125_000)
	i.insert(0, 0, 200)
	w := s.run("--drain", "--patience", "20s")
	w.WantExit(t, 0)
	lacks(t, w.Log(t), "ERROR", private)
	i.check()

	s.target.exec("DROP VIEW hungry")
	s.target.exec(hungryView, 25_000_000)
	i.insert(0, 200, 201)
	holds(t, s.drain(exitBlocked), "runs out of memory", "raise the target's limit")
}

func TestClickHouseCheckUnderSoftDeletesNamesTheMark(t *testing.T) {
	o := typedOrigin("postgresql", "n int32")
	s := newClickHouseScene(t).scenarioSet([]scenario{{
		name: "soft", settings: "deletes: soft", records: []message{o.create(1, `"n":-1`)}, pauses: []string{"positive", "OR `_deleted`"},
		definition: "(id Int64, n Int32, _deleted Bool, _version UInt64, CONSTRAINT positive CHECK n > 0) " +
			"ENGINE = ReplacingMergeTree(_version) ORDER BY id",
	}})
	s.produce(s.steps()[0]...)
	lacks(t, s.conclude(), "``")
}

func TestClickHouseSetupGivesASharedTableEveryTopicsColumns(t *testing.T) {
	s := newClickHouseScene(t)
	plain, more := scenario{name: "plain", settings: "name: both"}, scenario{name: "more", settings: "name: both"}
	s.scenarioSet([]scenario{plain, more})
	s.send(plain, typedOrigin("postgresql", "a int32", "b int32").create(1, `"a":1,"b":2`))
	s.send(more, typedOrigin("postgresql", "a int32", "c string").create(2, `"a":1,"c":"x"`))
	equal(t, "the tables to create", strings.Count(s.command("setup", "--print").Want(t, 0).Stdout, "`both` ("), 1)
	s.command("setup").Want(t, 0)
	s.config["target.evolve"], s.config["target.create"] = "false", "false"
	s.drain(0)
	equal(t, "the rows", s.target.Text(t, "SELECT id, a, b, c FROM `both` FINAL ORDER BY id FORMAT CSV"), "1,1,2,\\N\n2,1,\\N,\"x\"")
}

func TestClickHouseSetupLeavesADroppedTableAlone(t *testing.T) {
	s := newClickHouseScene(t)
	dropped := s.items("dropped", 1)
	dropped.insert(0, 0, 2)
	s.drain(0)
	s.target.exec("DROP TABLE dropped")
	s.command("setup").Want(t, exitBlocked, "vanished", "offsets accept")
	equal(t, "the table existing", s.target.exists(dropped.table), false)
}
