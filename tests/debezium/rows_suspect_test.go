package debezium_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// wantSuspect drains, and checks that the marks are on just these columns.
func (r replica) wantSuspect(t *testing.T, columns ...string) {
	t.Helper()
	harness.Drain(t, r.config)
	status := harness.Command(t, r.config, "status").Want(t, 0).Stdout
	for _, column := range columns {
		if !strings.Contains(status, `is suspect: column "`+column+`"`) {
			t.Errorf("%s: %s is not suspect:\n%s", r.kind, column, status)
		}
	}
	if count := strings.Count(status, "is suspect: "); count != len(columns) {
		t.Errorf("%s: there are %d marks, want %d:\n%s", r.kind, count, len(columns), status)
	}
}

const defaultedTables = `
	CREATE TABLE items (id int PRIMARY KEY, stock int DEFAULT 7, price numeric(6,2) DEFAULT 12.34,
		made timestamp DEFAULT now(), n int NOT NULL DEFAULT 0);
	CREATE TABLE other (id int PRIMARY KEY)`

func TestNullsThatBecomeDefaultsAreSuspect(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"JSON": nullToDefault, "Avro": apicurioFraming} {
		t.Run(name, func(t *testing.T) {
			source := pgtest.NewDatabase(t)
			source.Exec(t, defaultedTables+"; INSERT INTO items VALUES (1, NULL, 1, now())")
			settings, registryURL := withConverter(t, []string{setting})
			capture := harness.CapturePostgres(t, source, settings)
			capture.WaitStreaming(t)
			capture.WaitCaughtUp(t)
			replicas := newReplicas(t, capture.Topic("public.*"))
			for _, r := range replicas {
				r.config["schema_registry.url"] = registryURL
				r.wantSuspect(t, "stock")
			}
			source.Exec(t, "INSERT INTO other VALUES (1); INSERT INTO items VALUES (2, 1, NULL, NULL)")
			capture.WaitCaughtUp(t)
			for _, r := range replicas {
				r.wantSuspect(t, "stock", "price", "made")
			}
		})
	}
}

func TestConnectorThatKeepsNullsDoesNotStaySuspect(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, defaultedTables+"; INSERT INTO items (id, price) VALUES (1, 1)")
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	replicas := newReplicas(t, capture.Topic("public.*"))
	for _, r := range replicas {
		r.wantSuspect(t, "stock")
	}
	for _, insert := range []string{"INSERT INTO other VALUES (1)", "INSERT INTO items VALUES (2)"} {
		source.Exec(t, insert)
		capture.WaitCaughtUp(t)
		for _, r := range replicas {
			r.wantSuspect(t)
			r.wantEqual(t, source, "items")
		}
	}
}

func TestToastValueWithoutAPlaceholderIsSuspect(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, `
		CREATE TABLE lossy (id int PRIMARY KEY, n int, lost float8[]);
		CREATE TABLE whole (id int PRIMARY KEY, n int, kept float8[]);
		ALTER TABLE whole REPLICA IDENTITY FULL;
		INSERT INTO lossy SELECT 1, 0, array_agg(random()) FROM generate_series(1, 2000);
		INSERT INTO whole SELECT * FROM lossy UNION ALL SELECT 2, 0, NULL`)
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	source.Exec(t, "UPDATE lossy SET n = 1; UPDATE whole SET n = 1")
	capture.WaitCaughtUp(t)
	for _, r := range newReplicas(t, capture.Topic("public.*")) {
		if r.kind == clickHouse {
			r.config["tables"] = `[{topic: "*", columns: {"*t": {invalid: clamp}}}]` // its arrays cannot be NULL
		}
		r.wantSuspect(t, "lost")
		r.wantEqual(t, source, "whole")
	}
}

func TestEnvelopesWithoutSchemasCreateNoTable(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, price numeric(6,2), made timestamp); INSERT INTO items VALUES (1, 19.99, now())")
	capture := harness.CapturePostgres(t, source, connectorSettings(noKeySchema, noValueSchema))
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	for _, r := range newReplicas(t, capture.Topic("public.*")) {
		r.drainUntilStopped(t).WaitLog(t, "infer_types: true")
		r.config["tables"] = `[{topic: "*", columns: {id: {type: int32}, price: {type: "decimal(6,2)"}, made: {type: timestamp_us}}}]`
		r.drainAndCompare(t, source, "items")
	}
}
