package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/oracle"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// The views have what the sink's tables should.
const migratedTables = `
	CREATE TABLE customers (id serial PRIMARY KEY, "fullName" text NOT NULL, card_number text, joined timestamptz NOT NULL DEFAULT now());
	INSERT INTO customers ("fullName", card_number) SELECT 'customer ' || n, '4111' FROM generate_series(1, 30) n;
	CREATE VIEW want_customers AS SELECT id, "fullName" AS fullname, joined FROM customers;

	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE "Kinds" (id int PRIMARY KEY, a boolean, b smallint, c bigint, d real, e float8, f numeric(12,2), unbounded numeric,
		g varchar(20), h bytea, i uuid, j jsonb, k xml, l inet, m bit(3), n mood, o date, p time, q time(3), r timetz,
		s timestamp, t timestamp(3), u timestamptz, v interval, w integer[], x text[]);
	INSERT INTO "Kinds" (id, unbounded, o, p, s, u)
		VALUES (1, 0.30000000000000004, '2024-02-29', '01:02:03', '2024-02-29 01:02', '2024-02-29 01:02+02');
	CREATE VIEW want_kinds AS TABLE "Kinds"`

const changesAfterTheSink = `
	UPDATE customers SET "fullName" = 'renamed' WHERE id BETWEEN 11 AND 20;
	DELETE FROM customers WHERE id BETWEEN 21 AND 25;
	INSERT INTO customers ("fullName", card_number) VALUES ('new', '4111');
	INSERT INTO "Kinds" VALUES (2, true, -32768, 9223372036854775807, 0.1, 0.1234567890123456, -9999999999.99, 12345678901234567890.123456789,
		'Zoë', '\x00ff', gen_random_uuid(), '{"b": [null]}', '<b/>', '10.0.0.0/8', '001', 'glad', '1969-12-31',
		'23:59:59.999999', '23:59:59.999', '23:59:59.999999+00', '1969-12-31 23:59:59.999999', '1969-12-31 23:59:59.999',
		'2024-02-29 01:02:03.000004+02', '01:02:03.25', '{3,NULL}', '{c,NULL}');
	CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1); CREATE VIEW want_later AS TABLE later`

// Both configurations are the guide's own.
func TestMigrationFromTheJDBCSink(t *testing.T) {
	t.Parallel()
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	source.Exec(t, migratedTables)
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	source.Exec(t, "DELETE FROM customers WHERE id = 30")
	capture.WaitCaughtUp(t)
	topics := []string{capture.Topic("public.customers"), capture.Topic("public.Kinds")}
	sinks := func(table string) string { return capture.Prefix + "_public_" + table }
	wantEqual := func(tables ...string) {
		t.Helper()
		for _, name := range tables {
			want, got := oracle.Table{URL: source.URL, Name: "want_" + name}, oracle.Table{URL: target.URL, Name: sinks(name)}
			if _, err := oracle.Compare(t.Context(), want, got); err != nil {
				t.Fatal(err)
			}
		}
	}

	page, database := readGuide(t), target.Pool.Config().ConnConfig
	local := []string{
		"kafka:9092", strings.Join(harness.Kafka(t).Addresses, ", "),
		"db:5432/replica", fmt.Sprintf("%s:%d/%s", database.Host, database.Port, database.Database),
		"app", database.User, "secret", cmp.Or(database.Password, "unused"),
		"shop-replica", harness.UniqueName("group"), "shop", capture.Prefix,
	}
	var sinkConfig map[string]string
	if err := json.Unmarshal([]byte(page.example(t, "json", local...)), &sinkConfig); err != nil {
		t.Fatal(err)
	}
	sink := harness.StartSink(t, sinkConfig)
	for _, key := range sink.Keys(t) {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("the guide lacks the sink's key %s", key)
		}
	}
	sink.WaitCaughtUp(t, topics...)
	wantEqual("customers", "kinds")

	configFile := filepath.Join(t.TempDir(), "tailrace.yaml")
	config := page.example(t, "yaml", slices.Concat([]string{"connect-shop-sink", sink.Group()}, local)...)
	if err := os.WriteFile(configFile, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	tailrace := func(args ...string) harness.Result {
		return harness.Start(t, []string{"TAILRACE_HTTP__LISTEN=127.0.0.1:0"}, append(args, "-c", configFile)...).Result(t)
	}
	tailrace("check").Want(t, 0, sinks("customers"), sinks("kinds"), sink.Group())

	sink.Stop(t)
	target.Exec(t, page.example(t, "sql", "shop_public_orders", sinks("kinds"), "weight", "unbounded"))
	source.Exec(t, changesAfterTheSink)
	capture.WaitCaughtUp(t)
	// A start before the sink's offsets would undo this, and one after them would miss the changes.
	target.Exec(t, "UPDATE "+sinks("customers")+" SET fullname = upper(fullname) WHERE id <= 10")
	source.Exec(t, `CREATE OR REPLACE VIEW want_customers AS
		SELECT id, CASE WHEN id <= 10 THEN upper("fullName") ELSE "fullName" END AS fullname, joined FROM customers`)
	tailrace("run", "--drain").Want(t, 0)
	wantEqual("customers", "kinds", "later")

	source.Exec(t, "DELETE FROM customers WHERE id = 11")
	capture.WaitCaughtUp(t)
	sink.Resume(t)
	sink.WaitCaughtUp(t, topics...)
	wantEqual("customers")
}

// A guide is the text of docs/migrating.md.
type guide string

func readGuide(t *testing.T) guide {
	t.Helper()
	text, err := os.ReadFile("../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	return guide(text)
}

// example returns the first block of code in a language, with its made-up names and addresses replaced.
func (g guide) example(t *testing.T, language string, oldNew ...string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(g))
	if block == nil {
		t.Fatalf("the guide has no %s", language)
	}
	return strings.NewReplacer(oldNew...).Replace(block[1])
}
