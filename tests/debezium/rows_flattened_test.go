package debezium_test

import (
	"fmt"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func flattening(deleteMode string) []string {
	return []string{
		"transforms=flatten", "transforms.flatten.type=io.debezium.transforms.ExtractNewRecordState",
		"transforms.flatten.delete.tombstone.handling.mode=" + deleteMode, "transforms.flatten.replace.null.with.default=false",
	}
}

// In each form of event, a glob takes in every topic of the connector, and only the table's rows arrive.
func TestFlattenedEventsAndSideTopics(t *testing.T) {
	t.Parallel()
	const envelopes = "not flattened"
	for _, deleteMode := range []string{envelopes, "tombstone", "delete-to-tombstone", "rewrite", "rewrite-with-tombstone", "drop"} {
		for _, schemas := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, schemas %t", deleteMode, schemas), func(t *testing.T) {
				// Globs pass over the heartbeats' usual topic, whose name starts with two underscores.
				settings := []string{"provide.transaction.metadata=true", "heartbeat.interval.ms=100", "topic.heartbeat.prefix=heartbeat"}
				if deleteMode != envelopes {
					settings = append(settings, flattening(deleteMode)...)
				}
				if !schemas {
					settings = append(settings, noKeySchema, noValueSchema)
				}
				source, target, broker := pgtest.NewDatabase(t), pgtest.NewDatabase(t), harness.Kafka(t)
				// A delete's old row has invented values in the NOT NULL columns, such as an empty UUID.
				source.Exec(t, `
					CREATE TABLE items (id int PRIMARY KEY, token uuid NOT NULL, stock int DEFAULT 7, note text);
					INSERT INTO items SELECT n, gen_random_uuid(), n, 'first' FROM generate_series(1, 6) n`)
				capture := harness.CapturePostgres(t, source, connectorSettings(settings...))
				capture.WaitStreaming(t)
				capture.WaitCaughtUp(t)
				config := harness.NewConfig(broker, target.URL, "*"+capture.Prefix+"*")
				if deleteMode != envelopes {
					config["events"] = "rows"
				}
				if !schemas {
					harness.Command(t, config, "run", "--drain").Want(t, 10, "a decimal looks like text", "infer_types: true")
					config["infer_types"] = "true"
				}
				harness.Drain(t, config)
				wantEqualTables(t, source, target, "items")

				source.Exec(t, `
					INSERT INTO items VALUES (7, gen_random_uuid(), NULL, 'inserted'), (8, gen_random_uuid(), 8, 'brief');
					UPDATE items SET stock = NULL, note = NULL WHERE id = 1;
					UPDATE items SET id = 20 WHERE id = 2;
					DELETE FROM items WHERE id IN (3, 4, 8);
					INSERT INTO items VALUES (4, gen_random_uuid(), 4, 'again')`)
				capture.WaitCaughtUp(t)
				harness.Drain(t, config)
				if deleteMode == "drop" { // which loses deletes
					const removeDeleted = "WITH gone AS (DELETE FROM items WHERE id IN (2, 3, 8) RETURNING id) SELECT count(*) FROM gone"
					if kept := pgtest.Value[int](t, target, removeDeleted); kept != 3 {
						t.Errorf("%d deleted rows remain, want 3", kept)
					}
				}
				wantEqualTables(t, source, target, "items")

				harness.Command(t, config, "status", "--json").Want(t, 0, `"connector": "`+capture.Prefix+`"`, `"heartbeats": true`)

				const tables = `SELECT string_agg(schemaname || '.' || tablename, ' ') FROM pg_tables
					WHERE schemaname NOT IN ('pg_catalog', 'information_schema', 'tailrace')`
				if got := pgtest.Value[string](t, target, tables); got != "public.items" {
					t.Errorf("the target has the tables %s, want only public.items", got)
				}
				passed := map[string]int64{}
				for partition, nextOffset := range harness.Positions(t, target, config.Group()) {
					passed[partition.Topic] += nextOffset
				}
				for _, topic := range []string{"heartbeat." + capture.Prefix, capture.Topic("transaction"), capture.Topic("message")} {
					if passed[topic] == 0 {
						t.Errorf("no record of %s was passed", topic)
					}
				}
			})
		}
	}
}
