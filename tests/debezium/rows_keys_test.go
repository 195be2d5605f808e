package debezium_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A delete finds its row only if each of these types is the same key in the target as in the source.
func TestKeyOfManyTypesFindsItsRow(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, `
		CREATE TABLE keys (
			a text, b text, bytes bytea, amount numeric(8,2), free numeric, day date, moment timestamp, instant timestamptz,
			id uuid, flag boolean, i8 bigint, "Odd ""Name""" int, "select" int,
			PRIMARY KEY (a, b, bytes, amount, free, day, moment, instant, id, flag, i8));
		INSERT INTO keys
		SELECT a, b, '\x00ff', -1.50, 0.125, '1969-12-31', '2024-01-02 03:04:05.678901', '2024-01-02 03:04:05.1+02',
			'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, i8, 1, 1
		FROM (VALUES ('x', 'yz'), ('xy', 'z'), ('', 'xyz'), ('xyz', ''), ('\', '"')) AS texts (a, b),
			(VALUES (9007199254740992), (9007199254740993)) AS numbers (i8)`)
	// With tombstones, a lost delete event would not show.
	capture := harness.CapturePostgres(t, source, map[string]string{"tombstones.on.delete": "false"})
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	replicas := newReplicas(t, capture.Topic("public.*"))
	for _, r := range replicas {
		r.drainAndCompare(t, source, "keys")
	}

	source.Exec(t, `
		DELETE FROM keys WHERE a IN ('x', '\') AND i8 = 9007199254740993;
		UPDATE keys SET "select" = 2 WHERE a = 'xy';
		UPDATE keys SET amount = 1.50, instant = instant + '1 microsecond' WHERE a = ''`)
	capture.WaitCaughtUp(t)
	for _, r := range replicas {
		r.drainAndCompare(t, source, "keys")
	}
}

// lostChanges are those that Debezium does not send as they happened. %[1]s is the table.
var lostChanges = []struct {
	name, create, change string
	// arrives lists the target's rows.
	arrives string
	// avoid alters the table so that nothing is lost.
	avoid string
	// mark is part of the suspect mark that the loss raises, if the events show it.
	mark string
}{
	{
		name: "deferrable_key",
		create: "CREATE TABLE %[1]s (id int, CONSTRAINT %[1]s_key PRIMARY KEY (id) DEFERRABLE); ALTER TABLE %[1]s REPLICA IDENTITY FULL; " +
			"INSERT INTO %[1]s VALUES (1), (2)",
		change:  "UPDATE %[1]s SET id = id + 1",
		arrives: "(3)",
	},
	{
		name: "identity_on_another_index",
		create: `CREATE TABLE %[1]s (id int PRIMARY KEY, code int NOT NULL CONSTRAINT %[1]s_code UNIQUE);
			ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX %[1]s_code; INSERT INTO %[1]s VALUES (1, 10), (2, 20)`,
		change:  "DELETE FROM %[1]s WHERE id = 1; UPDATE %[1]s SET id = 3",
		arrives: "(1,10) (2,20) (3,20)",
		avoid:   "REPLICA IDENTITY DEFAULT",
	},
	{
		name: "toast_without_placeholder",
		create: `CREATE TABLE %[1]s (id int PRIMARY KEY, version int, readings float8[]); ALTER TABLE %[1]s ALTER readings SET STORAGE EXTERNAL;
			INSERT INTO %[1]s VALUES (1, 1, array_fill(0.5, '{1000}'))`,
		change:  "UPDATE %[1]s SET version = 2",
		arrives: "(1,2,)",
		avoid:   "REPLICA IDENTITY FULL",
		mark:    "REPLICA IDENTITY FULL",
	},
	{
		name:    "null_with_default",
		create:  "CREATE TABLE %[1]s (id int PRIMARY KEY, n int DEFAULT 7); INSERT INTO %[1]s VALUES (1, 1)",
		change:  "UPDATE %[1]s SET n = NULL",
		arrives: "(1,7)",
		avoid:   "ALTER n DROP DEFAULT",
		mark:    "replace.null.with.default",
	},
	{
		name: "toast_in_base64",
		create: `CREATE TABLE %[1]s (id int PRIMARY KEY, version int, bytes bytea); ALTER TABLE %[1]s ALTER bytes SET STORAGE EXTERNAL;
			INSERT INTO %[1]s VALUES (1, 1, repeat('long', 1000)::bytea)`,
		change:  "UPDATE %[1]s SET version = 2",
		arrives: "(1,2,)",
		avoid:   "REPLICA IDENTITY FULL",
	},
	{
		name:    "truncated",
		create:  "CREATE TABLE %[1]s (id int PRIMARY KEY); INSERT INTO %[1]s VALUES (1)",
		change:  "TRUNCATE %[1]s",
		arrives: "(1)",
	},
	{
		name:    "streamed_name",
		create:  "CREATE TABLE %[1]s (id int PRIMARY KEY, label name); INSERT INTO %[1]s VALUES (1, 'a')",
		change:  "INSERT INTO %[1]s VALUES (2, 'b')",
		arrives: "(1,a) (2,)",
	},
	{
		name:    "generated_column",
		create:  "CREATE TABLE %[1]s (id int PRIMARY KEY, a int, twice int GENERATED ALWAYS AS (2 * a) STORED); INSERT INTO %[1]s VALUES (1, 1)",
		change:  "UPDATE %[1]s SET a = 5; INSERT INTO %[1]s VALUES (2, 2)",
		arrives: "(1,5,2) (2,2,)",
	},
	{
		name:    "array_of_bits",
		create:  "CREATE TABLE %[1]s (id int PRIMARY KEY, bits bit(3)[]); INSERT INTO %[1]s VALUES (1, '{101}')",
		change:  "INSERT INTO %[1]s VALUES (2, '{101}')",
		arrives: "(1,) (2,)",
	},
	{
		name: "unsent_types",
		create: `CREATE DOMAIN number AS int;
			CREATE TABLE %[1]s (id int PRIMARY KEY, a money[], b interval[], c xml[], d point[], e varbit[], f name[],
				g number[], h tsquery, i int4multirange);
			INSERT INTO %[1]s (id) VALUES (1)`,
		change:  "UPDATE %[1]s SET id = 2",
		arrives: "(2)",
	},
}

func TestChangesThatDebeziumLoses(t *testing.T) {
	t.Parallel()
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	for _, c := range lostChanges {
		source.Exec(t, fmt.Sprintf(c.create, c.name))
		if c.avoid != "" {
			source.Exec(t, fmt.Sprintf(c.create+"; ALTER TABLE %[1]s "+c.avoid, c.name+"_avoided"))
		}
	}
	capture := harness.CapturePostgres(t, source, connectorSettings(binaryBase64, nullToDefault))
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	config := harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("public.*"))
	declare(config, map[string]string{"bytes": "base64"})
	harness.Drain(t, config)
	for _, c := range lostChanges {
		source.Exec(t, fmt.Sprintf(c.change, c.name))
		if c.avoid != "" {
			source.Exec(t, fmt.Sprintf(c.change, c.name+"_avoided"))
		}
	}
	capture.WaitCaughtUp(t)
	harness.Drain(t, config)
	for _, c := range lostChanges {
		if got := pgtest.Value[string](t, target, "SELECT string_agg(r::text, ' ' ORDER BY id) FROM "+c.name+" r"); got != c.arrives {
			t.Errorf("%s holds %.80s, want %s", c.name, got, c.arrives)
		}
		if c.mark != "" {
			alone := maps.Clone(config)
			alone["kafka.topics"] = "[" + capture.Topic("public."+c.name) + "]"
			harness.Command(t, alone, "check").Want(t, 0, "suspect: ", c.mark)
		}
		if c.avoid != "" {
			wantEqualTables(t, source, target, c.name+"_avoided")
		}
	}
}
