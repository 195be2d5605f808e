package debezium_test

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// printedSetup has the config of a replica whose connector `tailrace source` sets up.
func printedSetup(t *testing.T, sourceURL, schema string) (*pgtest.Database, harness.Config, harness.Printed) {
	target := pgtest.NewDatabase(t)
	config := harness.NewConfig(harness.Kafka(t), target.URL, harness.UniqueName("printed")+"."+schema+".*")
	config["source.url"], config["target.table"] = strconv.Quote(sourceURL), "public.{table}"
	return target, config, harness.PrintSource(t, config)
}

// waitForHeartbeat returns once the snapshot is over, and a heartbeat has passed through the source's log into a topic.
func waitForHeartbeat(t *testing.T, connector *harness.PrintedConnector, topic string) {
	t.Helper()
	config := harness.NewConfig(harness.Kafka(t), pgtest.NewDatabase(t).URL, connector.Topic(topic))
	connector.Eventually(t, func() error {
		if result := harness.Command(t, config, "check"); result.Code != 0 {
			return errors.New(result.Stdout)
		}
		return nil
	})
}

func wantNoFindings(t *testing.T, config harness.Config) {
	t.Helper()
	if findings := harness.Check(t, config, 0); findings != nil {
		t.Errorf("check finds %q", findings)
	}
}

// Stock Debezium loses something of each of these tables.
func TestPrintedSetupOfPostgres(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, partitionedOrders+`; INSERT INTO orders VALUES (1, 'old'), (101, 'old');
		CREATE TABLE kinds (id int PRIMARY KEY, country text DEFAULT 'NL', total numeric, span interval, weights float8[], n int,
			twice int GENERATED ALWAYS AS (n * 2) STORED);
		INSERT INTO kinds VALUES (1, NULL, 'NaN', '1 month 2 days', ARRAY(SELECT random() FROM generate_series(1, 2000)), 1);
		CREATE TABLE indexed (id int PRIMARY KEY, code int NOT NULL UNIQUE); INSERT INTO indexed VALUES (1, 1), (2, 2);
		ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_code_key, ENABLE ROW LEVEL SECURITY;
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2), (3)`)
	if pgtest.Value[int](t, source, "SELECT current_setting('server_version_num')::int") < 180000 {
		source.Exec(t, "ALTER TABLE kinds DROP twice")
	}
	target, config, printed := printedSetup(t, harness.ReaderURL(t, source), "public")
	source.Exec(t, printed.SQL)
	connector := printed.Start(t, source)
	waitForHeartbeat(t, connector, "message")
	source.Exec(t, `UPDATE orders SET v = 'new'; UPDATE kinds SET n = 2; DELETE FROM indexed WHERE id = 1;
		TRUNCATE child; INSERT INTO child VALUES (4)`)

	// Only the heartbeats can take the slot past the last change.
	now := pgtest.Value[string](t, source, "SELECT pg_current_wal_insert_lsn()::text")
	connector.Eventually(t, func() error {
		const passed = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn > $2::text::pg_lsn"
		return source.Pool.QueryRow(t.Context(), passed, printed.Settings["slot.name"], now).Scan()
	})
	harness.Drain(t, config)
	wantNoFindings(t, config)
	config["source.connector"] = connector.URL()
	wantNoFindings(t, config)
	harness.Command(t, config, "verify", "--source", connector.Topic("public.kinds")).Want(t, 0)
	source.Exec(t, "ALTER TABLE child NO INHERIT parent") // or the oracle would read its rows with the parent's
	wantEqualTables(t, source, target, "orders", "kinds", "indexed", "parent", "child")
}

func TestPrintedSetupOfMySQL(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *harness.MySQL{"MySQL": harness.NewMySQL, "MariaDB": harness.NewMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := start(t, "--binlog-row-image=MINIMAL")
			source.Exec(t, `CREATE TABLE kinds (id int PRIMARY KEY, country varchar(2) DEFAULT 'NL', big bigint unsigned, day date);
				INSERT INTO kinds VALUES (9, 'DE', 1, '2000-01-01'); CREATE TABLE `+"`odd ``name`"+` (id int PRIMARY KEY)`)
			target, config, printed := printedSetup(t, source.ReaderURL(t), harness.MySQLDatabase)
			source.Exec(t, printed.SQL)
			connector := printed.Start(t, nil)
			waitForHeartbeat(t, connector, "debezium.heartbeat")
			source.Exec(t, `SET binlog_row_image = DEFAULT; TRUNCATE kinds;
				INSERT INTO kinds VALUES (1, NULL, 18446744073709551615, '0044-03-15'), (2, 'DE', 0, NULL); UPDATE kinds SET big = 7 WHERE id = 2`)
			connector.Eventually(t, func() error {
				harness.Drain(t, config)
				const want = "(1,,18446744073709551615,0044-03-15)(2,DE,7,)"
				if got := pgtest.Value[string](t, target, "SELECT coalesce(string_agg(k::text, '' ORDER BY id), '') FROM kinds k"); got != want {
					return fmt.Errorf("the rows are %s, want %s", got, want)
				}
				return nil
			})
			config["source.connector"] = connector.URL()
			wantNoFindings(t, config)
			harness.Command(t, config, "verify", "--source").Want(t, 0)
			wantBinlogFindings(t, source, config, printed)
		})
	}
}

// wantBinlogFindings spoils the server and a copy of the connector's settings, and follows the remedies.
func wantBinlogFindings(t *testing.T, source *harness.MySQL, config harness.Config, printed harness.Printed) {
	settings := printed.Settings
	for _, setting := range []string{"bigint.unsigned.handling.mode", "column.propagate.source.type", "enable.time.adjuster"} {
		delete(settings, setting)
	}
	settings["time.precision.mode"], settings["decimal.handling.mode"] = "connect", "double"
	config["source.connector"] = harness.MockConnector(t, settings)
	source.Exec(t, `CREATE TABLE later (id serial PRIMARY KEY, kind int, took time(6), total decimal(30,2));
		SET GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_format = MIXED`)
	findings := harness.Check(t, config, 0)
	for _, part := range []string{`negative, in "shop.later.id"`, "1970", "over 24 hours", "cut off", "rounded", "MINIMAL", "MIXED"} {
		if !strings.Contains(fmt.Sprint(findings), part) {
			t.Errorf("no finding has %q: %q", part, findings)
		}
	}
	for _, finding := range findings {
		if finding.SQL() != "" {
			source.Exec(t, finding.SQL())
		}
		maps.Copy(settings, finding.Settings())
	}
	config["source.connector"] = harness.MockConnector(t, settings)
	wantNoFindings(t, config)

	source.Exec(t, `SET binlog_format = ROW, sql_log_bin = 0; ALTER TABLE later ADD FOREIGN KEY (kind) REFERENCES kinds (id) ON DELETE CASCADE;
		INSERT INTO later (id) VALUES (1)`)
	output := harness.Command(t, config, "check").Want(t, 0, `rows and no topic: "shop.later"`).Stdout
	if strings.Contains(output, "CASCADE") != source.IsMariaDB { // MySQL logs cascades from 9.6 on.
		t.Errorf("check is wrong about the foreign key:\n%s", output)
	}
	source.Exec(t, "SET sql_log_bin = 0; CREATE DATABASE other")
	config["source.url"] = strconv.Quote(strings.TrimSuffix(source.CreateUser(t, "stranger", "SELECT ON other.*"), harness.MySQLDatabase))
	harness.Command(t, config, "check").Want(t, exitBlocked, "of which source.url shows no table")
}
