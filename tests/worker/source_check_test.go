package worker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// checkScene starts from a source and a connector in which `check` finds nothing but that there is no slot.
type checkScene struct {
	*healScene
	version int
}

var losslessSettings = map[string]string{
	"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "topic.prefix": "shop", "plugin.name": "pgoutput",
	"database.password": private, "skipped.operations": "none", "heartbeat.interval.ms": "1000", "heartbeat.action.query": "SELECT 1",
}

func newCheckScene(t *testing.T) checkScene {
	s := checkScene{healScene: newHealScene(t)}
	s.config["source.url"] = strconv.Quote(harness.ReaderURL(t, s.upstream.Database))
	s.version = pgtest.Value[int](t, s.upstream.Database, "SELECT current_setting('server_version_num')::int / 10000")
	s.set(losslessSettings)
	s.upstream.exec("CREATE PUBLICATION dbz_publication")
	s.published("first")
	return s
}

func (s checkScene) set(settings map[string]string) {
	for name, value := range settings {
		s.settings.Store(name, value)
	}
}

// published makes a table with a row and a topic.
func (s checkScene) published(name string) {
	s.fill(s.documents(name, 1), 1, 1)
	s.upstream.exec("ALTER PUBLICATION dbz_publication ADD TABLE %s", name)
}

// topicOf makes the topic of a table that exists.
func (s checkScene) topicOf(name string) {
	table := s.source(events.NewTable("shop.public."+name, []string{"id"}, documentColumns...), 1)
	s.produce(s.commit("SELECT", table.Create(documentRow(1, 0)))...)
}

// want checks that each finding has one of the parts in its cause, and each part is in one finding.
func (s checkScene) want(exitCode int, parts ...string) []harness.Finding {
	s.t.Helper()
	findings := slices.DeleteFunc(harness.Check(s.t, s.config, exitCode), func(f harness.Finding) bool {
		return strings.Contains(f.Cause, "lacks the connector's replication slot") || strings.Contains(f.Cause, "no logical replication slot")
	})
	lacks(s.t, fmt.Sprint(findings), private)
	left := slices.Clone(findings)
	for _, part := range parts {
		at := slices.IndexFunc(left, func(f harness.Finding) bool { return strings.Contains(f.Cause, part) })
		if at < 0 {
			s.t.Fatalf("no finding has %q: %q", part, findings)
		}
		left = slices.Delete(left, at, at+1)
	}
	if len(left) > 0 {
		s.t.Fatalf("unexpected findings: %q", left)
	}
	return findings
}

var excludedTopic = regexp.MustCompile(`"![^"]+"`)

// apply follows each remedy's first way.
func (s checkScene) apply(findings []harness.Finding) {
	s.t.Helper()
	for _, finding := range findings {
		s.set(finding.Settings())
		if finding.SQL() != "" {
			s.upstream.exec("%s", finding.SQL())
		} else if len(finding.Settings()) == 0 {
			for _, entry := range excludedTopic.FindAllString(finding.Remedy, -1) {
				s.config["kafka.topics"] = strings.TrimSuffix(s.config["kafka.topics"], "]") + ", " + entry + "]"
			}
		}
	}
}

// wantFixable checks that findings appear, and go away with their remedies.
func (s checkScene) wantFixable(parts ...string) {
	s.t.Helper()
	s.apply(s.want(0, parts...))
	s.want(0)
}

func TestPostgresSourceTablesAreChecked(t *testing.T) {
	s := newCheckScene(t)
	delete(s.config, "source.connector")
	s.upstream.exec(`CREATE TABLE empty (id int PRIMARY KEY); ALTER PUBLICATION dbz_publication ADD TABLE empty;
		CREATE SCHEMA other; CREATE TABLE other.unwanted AS SELECT 1`)
	s.config["kafka.topics"] = `["shop.public.*"]`
	s.want(0)

	for _, name := range []string{"renamed", "indexed", "anonymous", "vectors"} {
		s.published(name)
	}
	s.upstream.exec(`ALTER TABLE renamed RENAME TO "New ""name""";
		CREATE UNIQUE INDEX by_n ON indexed (n); ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_n;
		ALTER TABLE anonymous REPLICA IDENTITY NOTHING; ALTER TABLE vectors ADD weights float8[], ADD tags text[];
		CREATE TABLE "key; less" (n int);
		ALTER PUBLICATION dbz_publication SET (publish = 'insert, update')`)
	s.wantFixable(`no table "public.renamed"`, `rows and no topic: "public.New \"name\""`, `"public.indexed" is not its primary key`,
		`"public.anonymous" has no replica identity`, `arrives as NULL, in "public.vectors.weights"`, `lacks "public.key; less"`,
		`"public.key; less" has no replica identity`, "leaves out deletes and truncates")
	s.upstream.exec(`UPDATE "key; less" SET n = 1; UPDATE anonymous SET n = 1; DELETE FROM indexed`)

	s.upstream.exec(`CREATE TABLE parted (id int PRIMARY KEY, weights float8[]) PARTITION BY RANGE (id);
		CREATE TABLE part PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (1); ALTER PUBLICATION dbz_publication ADD TABLE parted`)
	s.topicOf("parted")
	s.topicOf("part")
	s.apply(s.want(0, `"public.parted" to its partitions' topics`, "public.parted.weights"))
	s.wantFixable("those of its partitions get none")
	equal(t, "the partition's identity", pgtest.Value[string](t, s.upstream.Database,
		"SELECT relreplident::text FROM pg_class WHERE relname = 'part'"), "f")

	s.upstream.exec("CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)")
	s.apply(s.want(0, `"public.scratch" is unlogged`))
	s.wantFixable(`lacks "public.scratch"`)

	s.upstream.exec("CREATE PUBLICATION another FOR TABLE first")
	s.want(0, "several publications")
	s.upstream.exec("DROP PUBLICATION another; ALTER TABLE first ADD twice int GENERATED ALWAYS AS (n * 2) STORED")
	findings := s.want(0, `outdated or NULL, in "public.first.twice"`)
	if s.version < 18 {
		s.config["tables"] = "[{topic: shop.public.first, include: [id, n, body]}]"
	}
	s.apply(findings)
	s.want(0)
	if s.version >= 18 { // The usual remedy would make the source refuse updates.
		s.upstream.exec("ALTER TABLE first ADD weights float8[], ADD thrice int GENERATED ALWAYS AS (n * 3) VIRTUAL")
		s.apply(s.want(0, "public.first.thrice", "public.first.weights"))
		s.upstream.exec("UPDATE first SET n = 1; ALTER TABLE first DROP weights, DROP thrice")
	}
	if s.version >= 15 {
		s.upstream.exec("ALTER PUBLICATION dbz_publication DROP TABLE anonymous; " +
			"ALTER PUBLICATION dbz_publication ADD TABLE anonymous WHERE (id > 0)")
		s.wantFixable(`only some rows or columns of "public.anonymous"`)
	}
	s.upstream.exec("ALTER TABLE vectors DROP CONSTRAINT vectors_pkey, ADD PRIMARY KEY (id) DEFERRABLE, ADD prices money[]")
	s.want(0, `"public.vectors" is deferrable`, `no values of these array types, in "public.vectors.prices"`)
}

func TestPostgresConnectorIsChecked(t *testing.T) {
	s := newCheckScene(t)
	s.set(map[string]string{"decimal.handling.mode": "double", "time.precision.mode": "connect"})
	s.want(0) // No column is affected.

	role := harness.UniqueName("capturer")
	s.upstream.exec(`CREATE ROLE %s LOGIN; CREATE DOMAIN price AS numeric; CREATE TYPE pair AS (a int, b int);
		ALTER TABLE first ADD total price, ADD span interval, ADD at timestamp, ADD coarse timestamp(3), ADD country text DEFAULT 'NL',
			ADD two pair, ADD scan bytea, ENABLE ROW LEVEL SECURITY;
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
		ALTER PUBLICATION dbz_publication ADD TABLE parent`, role)
	t.Cleanup(func() { s.upstream.Exec(t, "DROP ROLE "+role) })
	s.set(map[string]string{
		"database.user": role, "skipped.operations": "", "heartbeat.interval.ms": "", "errors.tolerance": "ALL", "slot.drop.on.stop": "true",
		"event.processing.failure.handling.mode": "skip", "snapshot.mode": "no_data", "binary.handling.mode": "base64",
		"unavailable.value.placeholder": private, "transforms": "flat", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.flat.delete.tombstone.handling.mode": "drop",
	})
	findings := s.want(0, `rounded, in "public.first.total"`, `hours, in "public.first.span"`, `cut off, in "public.first.at"`,
		"names no value.converter", `left out, in "public.first.two"`, "public.first.scan", "row security", `snapshot of "public.parent"`,
		"does not send truncates", "heartbeats", "errors.tolerance", "slot.drop.on.stop", "event.processing", "snapshot.mode",
		"unavailable.value.placeholder", "drops deletes", `transform "flat" can send the default`, "drops truncates")
	s.config["tables"] = "[{topic: '*', truncate: ignore}]"
	s.apply(findings)
	s.want(0)
	delete(s.config, "tables")

	s.set(map[string]string{
		"decimal.handling.mode": "", "time.precision.mode": "nanoseconds", "value.converter": "io.confluent.connect.avro.AvroConverter",
		"skipped.operations": "u, d", "publication.name": "Gone", "transforms": "",
	})
	s.wantFixable("NaN", "1677", "default in place of NULL", "updates or deletes", `lacks the connector's publication "Gone"`)

	s.upstream.exec("DROP PUBLICATION dbz_publication")
	s.set(map[string]string{"table.include.list": "public.parent"})
	s.want(0, `leaves out "public.first"`, `include lists: "shop.public.child"`)
	s.set(map[string]string{"table.include.list": "", "table.exclude.list": "public.child"})
	s.want(0)

	for state, exitCode := range map[string]int{"FAILED": exitBlocked, "PAUSED": 0, "UNASSIGNED": 0} {
		s.task.Store(new(fmt.Sprintf(`{"state":%q,"trace":%q}`, state, private)))
		s.want(exitCode, "the connector")
	}
	s.task.Store(nil)
	for setting, cause := range map[string]string{"topic.prefix": "topic.prefix", "database.dbname": "reads the database"} {
		s.set(map[string]string{setting: "other"})
		s.want(exitBlocked, cause)
		s.set(map[string]string{setting: losslessSettings[setting]})
	}

	// Without the source, only the rules that need no columns are left. No finding stops a worker.
	s.set(map[string]string{"skipped.operations": "t"})
	s.config["source.url"] = strconv.Quote(newPostgres(t).URL)
	s.want(exitBlocked, "the events come from the database", "truncates")
	s.drain(0)
	delete(s.config, "source.url")
	s.wantFixable("truncates")
}

func TestPostgresPublicationThatHidesDataWithholdsConsent(t *testing.T) {
	for name, hasConnector := range map[string]bool{"with a connector": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			s := newCheckScene(t)
			if !hasConnector {
				delete(s.config, "source.connector")
			}
			hiding := map[string]string{"with a row filter": "filtered WHERE (id > 0)", "with a column list": "listed (id, n)"}
			if s.version < 15 || !hasConnector {
				hiding = map[string]string{"without deletes": "undeleted"}
				s.upstream.exec("ALTER PUBLICATION dbz_publication SET (publish = 'insert, update')")
			}
			for _, entry := range hiding {
				table := s.documents(strings.Fields(entry)[0], 1)
				s.upstream.exec("ALTER PUBLICATION dbz_publication ADD TABLE %s", entry)
				s.produce(s.touchUnsent(table, 1, 1)...)
			}
			w := s.run()
			for how, entry := range hiding {
				table := strings.Fields(entry)[0]
				s.waitEvent(w, "partition paused", "shop.public."+table, "("+how+") may hide values")
				s.wantRows(s.target.table(table))
			}
		})
	}
}

func TestPostgresSourceLogIsChecked(t *testing.T) {
	s := newScene(t)
	version, err := pgtest.Version()
	must(t, err)
	// The suite's own servers have wal_level on their command line, which overrides ALTER SYSTEM.
	server, err := localpg.Start(t.Context(), localpg.Options{
		Version: version, Settings: map[string]string{"fsync": "off", "max_slot_wal_keep_size": "0"},
	})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	upstream := pgtest.Connect(t, server.URL("postgres"))
	s.items("items", 1)
	s.config["source.url"] = strconv.Quote(upstream.URL)
	only := func(exitCode int, part string) harness.Finding {
		t.Helper()
		findings := harness.Check(t, s.config, exitCode)
		if len(findings) != 1 || !strings.Contains(findings[0].Cause, part) {
			t.Fatalf("the findings are %q, want one with %q", findings, part)
		}
		return findings[0]
	}
	upstream.Exec(t, only(exitBlocked, "wal_level").SQL())
	server.Stop()
	s.command("check").Want(t, exitUnreachable, "could not ask the source", "shop.public.items ->")
	s.command("source").Want(t, exitUnreachable, "could not ask the source")
	must(t, server.Restart(t.Context()))
	only(0, "no logical replication slot")
	upstream.Exec(t, "SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")
	only(0, `nothing reads the replication slot "debezium"`)
	harness.Eventually(t, func() error {
		upstream.Exec(t, "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
		upstream.Exec(t, "CHECKPOINT")
		return upstream.Pool.QueryRow(context.Background(), "SELECT FROM pg_replication_slots WHERE wal_status = 'lost'").Scan()
	})
	upstream.Exec(t, only(exitBlocked, "is lost").SQL())
	only(0, "no logical replication slot")
}

func TestPostgresSourceCommand(t *testing.T) {
	t.Parallel()
	upstream, prefix := newPostgres(t), harness.UniqueName("shop")
	upstream.exec(`CREATE TABLE "a ""b"", c" (n int); CREATE TABLE plain (id int PRIMARY KEY); CREATE TABLE secrets (n int);
		CREATE UNLOGGED TABLE scratch (n int)`)
	address := parseURL(t, harness.ReaderURL(t, upstream.Database))
	password, _ := address.User.Password()
	config := harness.Config{"source.url": strconv.Quote(address.String()), "target.password": "${NOT_SET_YET}"}

	var whole struct {
		SQL, Notes []string
		Config     map[string]string
	}
	output := harness.Command(t, config, "source", "--json").Want(t, 0).Stdout
	lacks(t, output, password)
	must(t, json.Unmarshal([]byte(output), &whole))
	equal(t, "the prefix", "/"+whole.Config["topic.prefix"], address.Path)
	holds(t, strings.Join(whole.SQL, ";"), "FOR ALL TABLES")
	holds(t, strings.Join(whole.Notes, ";"), `"public.scratch" is left out`, `"public.secrets" has no primary key`)
	if _, err := upstream.Pool.Exec(t.Context(), whole.SQL[0]); err == nil {
		t.Error("the role was created with a placeholder for its password")
	}

	config["kafka.topics"] = fmt.Sprintf(`["%s.public.*", "!*.secrets"]`, prefix)
	printed := harness.PrintSource(t, config)
	upstream.exec("%s", printed.SQL)
	t.Cleanup(func() { upstream.Exec(t, "DROP ROLE "+printed.Settings["database.user"]) })
	upstream.exec(`UPDATE "a ""b"", c" SET n = 1; UPDATE secrets SET n = 1`)
	equal(t, "the published tables", pgtest.Value[string](t, upstream.Database,
		"SELECT string_agg(tablename, '|' ORDER BY tablename) FROM pg_publication_tables"), `a "b", c|plain`)
	again := harness.PrintSource(t, config)
	lacks(t, again.SQL, "CREATE", "ALTER")
	equal(t, "the config is the same", maps.Equal(again.Settings, printed.Settings), true)

	harness.Command(t, config, "source", "--prefix", "other").Want(t, exitUsage, "none of the source's tables")
	harness.Command(t, config, "source", "--prefix", "a b").Want(t, exitUsage, "--prefix")
	harness.Command(t, harness.Config{"memory": "1GiB"}, "source").Want(t, exitUsage, "source.url: required")
}
