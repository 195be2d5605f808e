package debezium_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestFiftyAddedColumnsLoseNoValue(t *testing.T) {
	const rounds, rowsPerRound = 50, 6
	added := []struct{ sqlType, value string }{
		{"bigint", "id * 4294967296"},
		{"text", "'row ' || id"},
		{"numeric(10,2)", "id / 4.0"},
		{"timestamptz", "'2024-01-01 00:00+00'::timestamptz + id * interval '1.000001 s'"},
		{"boolean", "id % 2 = 0"},
	}
	source := pgtest.NewDatabase(t)
	source.Exec(t, "CREATE TABLE growing (id int PRIMARY KEY); INSERT INTO growing SELECT generate_series(-20, -1)")
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	topic := capture.Topic("public.growing")
	live := newReplicas(t, topic)
	var workers []*harness.Worker
	for _, r := range live {
		workers = append(workers, r.startPair(t)...)
	}

	// Each round's rows spread over the partitions, so that both workers want each column. An older row gets it too.
	for round := range rounds {
		column := added[round%len(added)]
		source.Exec(t, fmt.Sprintf(`ALTER TABLE growing ADD c%[1]d %[2]s;
			INSERT INTO growing (id, c%[1]d) SELECT id, %[3]s FROM generate_series(%[4]d, %[4]d + %[5]d - 1) id;
			UPDATE growing SET c%[1]d = %[3]s WHERE id = -1 - %[1]d %% 20`, round, column.sqlType, column.value, round*rowsPerRound, rowsPerRound))
	}
	capture.WaitCaughtUp(t)
	for _, r := range live {
		r.waitAtEnd(t, topic)
		capture.Eventually(t, func() error { return r.compare(t, source, "growing") })
	}
	for _, w := range workers {
		if rows, _ := w.Metric(t, "tailrace_flush_rows_total"); rows < rounds {
			t.Errorf("%s has written %v changes, too few to have raced for the columns", w, rows)
		}
		if strings.Contains(w.Log(t), "topic blocked") {
			t.Errorf("%s was blocked on the way", w)
		}
	}
	// From a backlog, one partition can be read to its newest columns before another's oldest.
	for _, r := range newReplicas(t, topic) {
		r.drainAndCompare(t, source, "growing")
	}
}

// The PostgreSQL target has the source's own DDL, and ClickHouse's tables are created.
const evolvingTables = `
	CREATE TABLE widened (id int PRIMARY KEY, small smallint, amount numeric(6,2));
	CREATE TABLE relaxed (id int PRIMARY KEY, label text NOT NULL);
	CREATE TABLE dropped (id int PRIMARY KEY, label text, old text);
	CREATE TABLE renamed (id int PRIMARY KEY, surname text);
	CREATE TABLE computed (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED)`

func TestSourceSchemaChanges(t *testing.T) {
	t.Parallel()
	source, dumped := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	dumped.Exec(t, evolvingTables)
	source.Exec(t, evolvingTables+`;
		INSERT INTO widened SELECT id, 32767, 9999.99 FROM generate_series(1, 9) id;
		INSERT INTO relaxed SELECT id, 'a' FROM generate_series(1, 9) id;
		INSERT INTO dropped SELECT id, 'a', 'b' FROM generate_series(1, 9) id;
		INSERT INTO renamed SELECT id, 'a' FROM generate_series(1, 9) id;
		INSERT INTO computed SELECT id, id FROM generate_series(1, 9) id`)
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	replicas := []replica{
		inPostgres(dumped).follow(harness.Kafka(t), capture.Topic("public.*")),
		newClickHouse(t).follow(harness.Kafka(t), capture.Topic("public.*")),
	}
	// The workers that meet the changes have not seen the earlier schemas.
	for _, r := range replicas {
		r.drainAndCompare(t, source, "widened", "relaxed", "dropped", "renamed", "computed")
	}
	source.Exec(t, `
		ALTER TABLE widened ALTER id TYPE bigint, ALTER small TYPE integer, ALTER amount TYPE numeric(12,4);
		INSERT INTO widened SELECT id, 2147483647, 99999999.9999 FROM generate_series(10, 19) id;
		ALTER TABLE relaxed ALTER label DROP NOT NULL; UPDATE relaxed SET label = NULL WHERE id > 4;
		ALTER TABLE dropped DROP old; INSERT INTO dropped SELECT id, 'new' FROM generate_series(10, 19) id;
		ALTER TABLE renamed RENAME surname TO family_name; INSERT INTO renamed SELECT id, 'new' FROM generate_series(10, 19) id;
		INSERT INTO computed SELECT id, id FROM generate_series(10, 19) id`)
	capture.WaitCaughtUp(t)

	for _, r := range replicas {
		t.Run(r.kind, func(t *testing.T) {
			harness.Command(t, r.config, "check").Want(t, 10, "surname", "family_name", "RENAME")
			worker := harness.Run(t, r.config)
			worker.WaitLog(t, "topic blocked", "surname", "family_name", "RENAME")
			harness.Eventually(t, func() error { return r.compare(t, source, "widened", "relaxed") })
			for _, rows := range []string{"dropped WHERE label = 'new' AND old IS NULL OR old = 'b'", "computed WHERE n = id"} {
				harness.Eventually(t, func() error {
					if count := r.count(t, rows); count != 19 {
						return fmt.Errorf("%s: %d rows, want 19", rows, count)
					}
					return nil
				})
			}
			worker.WaitLog(t, "WARN", "public.dropped", "old")
			if r.kind == postgres {
				r.wantEqual(t, source, "computed")
			} else {
				worker.WaitLog(t, "table suspect", "public.computed", "twice")
			}

			if count := r.count(t, "renamed"); count != 9 {
				t.Errorf("the blocked table has %d rows, want the 9 from before the rename", count)
			}
			r.exec(t, "ALTER TABLE renamed RENAME COLUMN surname TO family_name")
			harness.Eventually(t, func() error { return r.compare(t, source, "renamed") })
		})
	}
}

// A BOOLEAN is a boolean in events if the connector has seen its DDL go by, and an int8 if a snapshot has described it.
func TestMariaDBBooleanFlips(t *testing.T) {
	t.Parallel()
	source, prefix := harness.NewMariaDB(t), harness.UniqueName("source")
	const columns = "(id int PRIMARY KEY, flag boolean)"
	insert := func(table string, first int) string {
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, true), (%[2]d + 1, false), (%[2]d + 2, NULL);", table, first)
	}
	source.Exec(t, "CREATE TABLE early "+columns+";"+insert("early", 0))
	replicas := newReplicas(t, prefix+".shop.early", prefix+".shop.late")
	// The connector lasts as long as the subtest.
	snapshotAndRun := func(t *testing.T, statements string, rows int) {
		capture := harness.CaptureMariaDB(t, source, map[string]string{"topic.prefix": prefix, "skipped.operations": "none"})
		capture.WaitStreaming(t)
		source.Exec(t, statements)
		capture.WaitCaughtUp(t)
		for _, r := range replicas {
			r.config["target.table"] = "'{table}'"
			harness.Drain(t, r.config)
			for _, table := range []string{"early", "late"} {
				const right = " WHERE CASE WHEN flag IS NULL THEN -1 ELSE CAST(coalesce(flag, '0') AS int) END = 1 - id % 3"
				if all, good := r.count(t, table), r.count(t, table+right); all != rows || good != rows {
					t.Errorf("%s: %s has %d rows, of which %d are right, want %d", r.kind, table, all, good, rows)
				}
			}
		}
	}
	t.Run("early turns boolean", func(t *testing.T) {
		// The truncate is ordered against three partitions by its place in the binlog, since all of this has one time.
		snapshotAndRun(t, "ALTER TABLE early MODIFY flag boolean;"+insert("early", 3)+"CREATE TABLE late "+columns+";"+
			insert("late", 3)+insert("late", 30)+insert("late", 60)+"TRUNCATE late;"+insert("late", 0)+insert("late", 3), 6)
	})
	t.Run("both turn int8", func(t *testing.T) { snapshotAndRun(t, insert("early", 6)+insert("late", 6), 9) })

	wantBothFlagTypes(t, prefix+".shop.early")
	wantBothFlagTypes(t, prefix+".shop.late")
}

// wantBothFlagTypes shows that the events did flip.
func wantBothFlagTypes(t *testing.T, topic string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	client := harness.Kafka(t).Client(t, kgo.ConsumeTopics(topic))
	flagType, seen := regexp.MustCompile(`"type":"(boolean|int8)"[^{]*"field":"flag"`), map[string]bool{}
	for len(seen) < 2 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%s has flags of the types %v only: %v", topic, seen, err)
		}
		for record := range fetches.RecordsAll() {
			if match := flagType.FindSubmatch(record.Value); match != nil {
				seen[string(match[1])] = true
			}
		}
	}
}
