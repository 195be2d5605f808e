package debezium_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestColumnsThatChangeWithoutAnEvent(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, `
		CREATE TABLE asked (id int PRIMARY KEY); CREATE TABLE trusted (id int PRIMARY KEY);
		CREATE TABLE swapped (id int PRIMARY KEY, qty int, v text); CREATE TABLE zoned (id int PRIMARY KEY, at timestamp);
		INSERT INTO asked SELECT generate_series(1, 9); INSERT INTO trusted SELECT generate_series(1, 9);
		INSERT INTO swapped SELECT id, id, 'v' FROM generate_series(1, 100) id;
		INSERT INTO zoned SELECT id, '2024-01-01 12:00' FROM generate_series(1, 9) id`)
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	replicas := newReplicas(t, capture.Topic("public.*"))
	for _, r := range replicas {
		r.config["tables"] = "[{topic: " + capture.Topic("public.trusted") + ", backfill: default}]"
		r.drainAndCompare(t, source, "asked", "trusted", "swapped", "zoned")
	}

	// The schema's default for asked is 'USD', and its older rows have 'EUR'.
	source.Exec(t, `
		ALTER TABLE asked ADD currency text NOT NULL DEFAULT 'EUR'; ALTER TABLE asked ALTER currency SET DEFAULT 'USD';
		INSERT INTO asked VALUES (10);
		ALTER TABLE trusted ADD currency text NOT NULL DEFAULT 'EUR', ADD fee numeric(6,2) DEFAULT 1.5;
		INSERT INTO trusted VALUES (10, 'USD', 2);
		ALTER TABLE swapped ADD qty_new int; UPDATE swapped SET qty_new = qty * 1000;
		ALTER TABLE swapped DROP qty; ALTER TABLE swapped RENAME qty_new TO qty; INSERT INTO swapped VALUES (101, 'v', 7);
		SET LOCAL timezone = 'Europe/Berlin'; ALTER TABLE zoned ALTER at TYPE timestamptz; INSERT INTO zoned VALUES (10, now())`)
	capture.WaitCaughtUp(t)

	renames := regexp.MustCompile(`if it has: (ALTER[^;]+); (ALTER[^;]+);`)
	for _, r := range replicas {
		t.Run(r.kind, func(t *testing.T) {
			log := r.drainUntilStopped(t).Log(t)
			_, verdict, _ := strings.Cut(log, "\nerror: ")
			remedy := renames.FindStringSubmatch(verdict)
			if remedy == nil || !strings.Contains(verdict, "tailrace backfill "+capture.Topic("public.asked")+" currency") {
				t.Fatalf("the swap and the added column have not both blocked:\n%s", log)
			}
			if asked, swapped := r.count(t, "asked"), r.count(t, "swapped WHERE qty_new = qty * 1000"); asked != 9 || swapped != 100 {
				t.Errorf("the blocked tables have %d and %d rows from before the change, want 9 and 100", asked, swapped)
			}
			r.exec(t, remedy[1])
			r.exec(t, remedy[2])
			r.exec(t, "ALTER TABLE swapped DROP COLUMN former_qty")
			harness.Command(t, r.config, "backfill", capture.Topic("public.asked"), "currency", "--value", "EUR").Want(t, 0)
			r.drainAndCompare(t, source, "asked", "trusted", "swapped")

			if r.compare(t, source, "zoned") == nil {
				t.Error("the change of type has left the older rows as they were")
			}
			report := harness.Command(t, r.config, "check").Want(t, 0, `suspect: column "at": its type at the source has changed`).Stdout
			if marks := strings.Count(report, "suspect:"); marks != 1 {
				t.Errorf("there are %d marks, want 1:\n%s", marks, report)
			}
		})
	}
}
