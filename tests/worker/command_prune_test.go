package worker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (l *timeline) prune(before string, flags ...string) harness.Result {
	l.scene.t.Helper()
	result := l.scene.command(append([]string{"prune", l.Topic(), "--before", before}, flags...)...)
	lacks(l.scene.t, result.Stdout+result.Stderr, private)
	return result
}

// loseDeletes applies the rows 1 to 4, and returns the time at which the source, with 1 and 2 deleted, is snapshotted.
func (l *timeline) loseDeletes() (before string, snapshot []*kgo.Record) {
	for id := int64(1); id <= 4; id++ {
		l.produce(0, l.Create(item(id, "old")))
	}
	l.scene.drain(0)
	return l.next(), l.Snapshot(item(3, "new"), item(4, "new"), item(5, "new"))
}

func TestPruneDeletesWhatASnapshotHasLeftOut(t *testing.T) {
	s := newScene(t)
	l := s.timeline(2)
	before, snapshot := l.loseDeletes()
	l.produce(0, snapshot[:2]...)
	l.produce(1, snapshot[2], l.Create(item(6, "later")))
	s.drain(0)
	l.produce(0, l.Create(item(2, "not yet applied")))
	equal(t, "the verdict", s.verify(exitDiffers).Verdict, "suspect")

	l.prune(before).Want(t, 0, "1 of 6 rows have no record", "--yes")
	s.wantRows(l.table, "1|old", "2|old", "3|new", "4|new", "5|new", "6|later")
	s.wantMark("over rows")
	positions := s.positions()
	l.prune(before, "--yes").Want(t, 0, "deleted: 1", "no longer suspect")
	equalOffsets(t, "positions", s.positions(), positions)
	s.drain(0)
	s.wantNoMark()
	l.wantSpared(0, "before a prune", "2|not yet applied", "3|new", "4|new", "5|new", "6|later")

	l.produce(1, l.Create(item(1, "again")))
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0, "deleted: 0")
	s.wantRows(l.table, "1|again", "2|not yet applied", "3|new", "4|new", "5|new", "6|later")
}

func TestPruneMarksSoftly(t *testing.T) {
	s := newScene(t)
	s.mapTables("items, deletes: soft")
	l := s.timeline(1)
	before, snapshot := l.loseDeletes()
	l.produce(0, snapshot...)
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0, "marked as deleted: 2")
	l.prune(before).Want(t, 0, "0 of 3 rows")
	s.verify(0, "--repair")
	s.wantSelected("items", "id, name, _deleted::int AS gone", "1|old|1", "2|old|1", "3|new|0", "4|new|0", "5|new|0")
}

func TestPruneClearsOnlyEarlierMarksAndNoLetterUndoesIt(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	l.produce(0, l.Create(item(1, "old")), l.truncated(8))
	s.paste(finalError(t, s.drain(exitBlocked)))
	s.config["dead_letter.enabled"] = "true"
	fix := s.target.refuse(l.table, refusedName)
	l.produce(0, l.refused(2))
	before := l.next()
	l.produce(0, l.Snapshot(item(1, "new"), item(3, "new"))...)
	s.drain(0)
	s.config["dead_letter.enabled"] = "false"
	l.produce(0, l.truncated(1))
	s.paste(finalError(t, s.drain(exitBlocked)))
	fix()

	l.prune(before, "--yes").Want(t, 0, "deleted: 0", "[0]@1 has been skipped")
	status := s.command("status").Want(t, 0, "[0]@5 has been skipped").Stdout
	lacks(t, status, "[0]@1 has been skipped", "over rows")
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "before a prune")
	s.wantRows(l.table, "1|new", "3|new")
}

func TestPruneRefuses(t *testing.T) {
	t.Parallel()
	applied := func(then func(*scene, *timeline)) func(*scene, *timeline, []*kgo.Record) {
		return func(s *scene, l *timeline, snapshot []*kgo.Record) {
			l.produce(0, snapshot...)
			s.drain(0)
			then(s, l)
		}
	}
	for name, c := range map[string]struct {
		change func(s *scene, l *timeline, snapshot []*kgo.Record)
		says   string
	}{
		"no snapshot": {func(*scene, *timeline, []*kgo.Record) {}, "no snapshot since"},
		"an unfinished snapshot": {func(s *scene, l *timeline, snapshot []*kgo.Record) {
			l.produce(0, snapshot[:2]...)
			s.drain(0)
		}, "both began and ended"},
		"the end of one and the beginning of another": {func(s *scene, l *timeline, snapshot []*kgo.Record) {
			l.produce(0, snapshot[2], snapshot[0])
			s.drain(0)
		}, "both began and ended"},
		"an incremental snapshot": {func(s *scene, l *timeline, snapshot []*kgo.Record) {
			snapshot[1].Value = []byte(strings.Replace(string(snapshot[1].Value), `"snapshot":"true"`, `"snapshot":"incremental"`, 1))
			l.produce(0, snapshot[1])
			s.drain(0)
		}, "incremental"},
		"positions behind": {func(_ *scene, l *timeline, snapshot []*kgo.Record) {
			l.produce(0, snapshot...)
		}, "has not passed the snapshot"},
		"retention": {applied(func(_ *scene, l *timeline) { l.expire(0, 5) }), "may not be whole"},
		"compaction": {applied(func(s *scene, l *timeline) {
			l.produce(0, l.Update(item(4, "newer")), l.Create(item(6, "last")))
			s.drain(0)
			l.compact()
		}), "is not whole"},
		"a record without a key": {applied(func(_ *scene, l *timeline) {
			l.produce(0, &kgo.Record{Topic: l.Topic(), Key: []byte("{"), Value: []byte("{")})
		}), "does not tell which row"},
		"deletes: ignore": {applied(func(s *scene, _ *timeline) { s.mapTables("items, deletes: ignore") }), "tailrace dismiss shop.public.items"},
		"append":          {applied(func(s *scene, _ *timeline) { s.mapTables("items, mode: append") }), "tailrace dismiss shop.public.items"},
		"another feeder": {applied(func(s *scene, l *timeline) {
			s.mapTables("*, name: " + l.table)
			s.config["kafka.start_from"] = "earliest"
			s.items("other", 1).insert(0, 9, 10)
			s.drain(0)
		}), "feed the table too"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			l := s.timeline(1)
			before, snapshot := l.loseDeletes()
			c.change(s, l, snapshot)
			rows := s.target.rows(l.table)
			l.prune(before, "--yes").Want(t, exitUsage, c.says, "hint: ")
			s.wantRows(l.table, rows...)
		})
	}
}

func TestPruneNeedsASnapshotOfEveryRoutedTable(t *testing.T) {
	s := newScene(t)
	l := s.timeline(1)
	one, two := sourceTable("orders_1", events.TextColumn("name").Nullable()), sourceTable("orders_2", events.TextColumn("name").Nullable())
	l.produce(0, one.Route(l.Topic(), one.Create(item(9, "stale"))), two.Route(l.Topic(), two.Create(item(1, "old"))))
	before := l.next()
	snapshot := func(table *events.Table) {
		for _, record := range table.Snapshot(item(1, "a"), item(2, "b")) {
			l.produce(0, table.Route(l.Topic(), record))
		}
		s.drain(0)
	}
	snapshot(one)
	l.prune(before, "--yes").Want(t, exitUsage, "orders_2")
	snapshot(two)
	l.prune(before, "--yes").Want(t, 0, "deleted: 1")
	s.wantSelected("items", "id, name", "1|a", "2|b", "1|a", "2|b")
}

func TestPruneNeedsNoRoomForAllKeys(t *testing.T) {
	s := newScene(t)
	texts := s.source(events.NewTable("shop.public.texts", []string{"id"}, events.TextColumn("id")), 1)
	var old []*kgo.Record
	var live []events.Row
	var want []string
	for n := range 1500 {
		id := randomText(int64(n), 1000)
		old = append(old, texts.Create(events.Row{events.Text(id)}))
		old[n].Timestamp = time.Now().Add(-time.Hour)
		if n%3 > 0 {
			live, want = append(live, events.Row{events.Text(id)}), append(want, id)
		}
	}
	s.produce(append(old, texts.Snapshot(live...)...)...)
	s.drain(0)
	s.config["memory"], s.config["spill.limit"], s.config["spill.threshold"] = "64MiB", "1MiB", "0"
	// The keys pass a tenth of the memory only with the repeats of later records.
	for range 5 {
		var updates []*kgo.Record
		for _, row := range live {
			updates = append(updates, texts.Update(row))
		}
		s.produce(updates...)
	}
	before := time.Now().Add(-time.Minute).Format(time.RFC3339)
	s.command("prune", texts.Topic(), "--before", before, "--yes").Want(t, 0, "500 of 1500 rows", "deleted: 500")
	s.wantRows(s.target.table("texts"), want...)
}

// The worker writes a stale key again after the prune has found it, and before it deletes.
func TestPruneSparesARowThatIsWrittenMeanwhile(t *testing.T) {
	s := newScene(t)
	l := s.timeline(2)
	before, snapshot := l.loseDeletes()
	l.produce(0, snapshot...)
	s.drain(0)

	var release func()
	switch d := s.target.(type) {
	case *postgresTarget:
		// The prune's write, which leaves the first partition's position as it is, waits before it has locked the second's.
		d.exec(`CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
			CREATE TRIGGER wait AFTER UPDATE ON tailrace.positions FOR EACH ROW
			WHEN (NEW.partition = 0 AND NEW.generation = OLD.generation AND NEW.updated_at > OLD.updated_at) EXECUTE FUNCTION wait()`)
		release = d.begin("SELECT pg_advisory_xact_lock(1)")
	case *clickHouseTarget:
		release = d.gateway.holdFirst(func(r request) bool { return r.insertsInto(l.table) })
	}
	prune := harness.Start(t, nil, "prune", l.Topic(), "--before", before, "--yes", "-c", s.config.Write(t))
	s.waitHeld(1)
	l.produce(1, l.Create(item(1, "again")))
	s.run()
	s.catchUp()
	release()
	prune.Result(t).Want(t, 0)
	s.wantRows(l.table, "1|again", "3|new", "4|new", "5|new")
}

func TestPruneBesideABusyWorker(t *testing.T) {
	s := newScene(t)
	l := s.timeline(2)
	for id := range int64(40) {
		l.produce(int32(id%2), l.Create(item(id, "stale")))
	}
	before := l.next()
	l.produce(0, l.Snapshot(item(100, "a"), item(102, "b"))...)
	l.want[100], l.want[102] = "a", "b"
	s.run()
	s.catchUp()
	stop := l.churn(0, 20)
	l.prune(before, "--yes").Want(t, 0, "deleted: ")
	stop()
	s.catchUp()
	l.check()
	s.command("status").Want(t, 0, "up to date")
}

func TestPostgresPruneKnowsTheServersSpellingOfAKey(t *testing.T) {
	s := newPostgresScene(t)
	keys := s.source(events.NewTable("shop.public.keys", []string{"n", "c", "name"},
		events.BigintColumn("n"), events.TextColumn("c"), events.TextColumn("name")), 1)
	s.target.exec("CREATE EXTENSION citext; CREATE TABLE keys (n numeric(9,2), c char(4), name citext, PRIMARY KEY (n, c, name))")
	s.target.exec("INSERT INTO keys VALUES (1, 'a', 'ANN'), (2, 'b', 'bob'), (3, 'c', 'stale')")
	s.config["kafka.start_from"] = "earliest"
	row := func(n int64, c, name string) events.Row {
		return events.Row{events.Int(n), events.Text(c), events.Text(name)}
	}
	s.produce(keys.Snapshot(row(1, "a", "ann"), row(2, "b   ", "bob"))...)
	s.drain(0)
	s.command("prune", keys.Topic(), "--before", "2000-01-01T00:00:00Z", "--yes").Want(t, 0, "1 of 3 rows")
	s.wantSelected("keys", "n, c::text, name", "1.00|a|ANN", "2.00|b|bob")
}

func TestPostgresPruneFreesAUniqueValueThatASnapshotWaitsFor(t *testing.T) {
	s := newPostgresScene(t)
	l := s.timeline(1)
	s.target.exec("CREATE TABLE items (id bigint PRIMARY KEY, name text UNIQUE)")
	for id := range int64(4) {
		l.produce(0, l.Create(item(id, fmt.Sprint("email ", id))))
	}
	s.drain(0)
	before := l.next()
	l.produce(0, l.Snapshot(item(1, "email 1"), item(7, "email 0"), item(3, "email 3"))...)
	s.run()
	holds(t, s.waitProblem(l.partition(0), true), "unique index")
	l.prune(before, "--yes").Want(t, 0, "deleted: 2")
	s.catchUp()
	s.wantRows(l.table, "1|email 1", "7|email 0", "3|email 3")
	equal(t, "the verdict", s.verify(0, "--repair").Verdict, "equal")
}

func TestClickHousePruneFindsRowsInTheirPlaces(t *testing.T) {
	s := newClickHouseScene(t)
	l := s.timeline(1)
	s.target.exec(`CREATE TABLE %s (id Int64, name String, _version UInt64, _deleted UInt8)
		ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY (name, id)`, l.table)
	before, snapshot := l.loseDeletes()
	l.produce(0, snapshot...)
	s.drain(0)
	l.prune(before, "--yes").Want(t, 0, "deleted: 2")
	s.wantRows(l.table, "3|new", "4|new", "5|new")
}
