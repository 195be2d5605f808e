package worker_test

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/localch"
)

// clickHouseScene is a scene on ClickHouse, whichever target the shared tests have.
type clickHouseScene struct {
	*scene
	target *clickHouseTarget
}

func newClickHouseScene(t *testing.T) clickHouseScene {
	t.Parallel()
	return clickHouseSceneOn(t, newClickHouse(t))
}

func clickHouseSceneOn(t *testing.T, target *clickHouseTarget) clickHouseScene {
	return clickHouseScene{newSceneOn(t, target), target}
}

func (s clickHouseScene) useURL(address *url.URL) {
	s.config["target.url"] = strconv.Quote(address.String())
}

func (s clickHouseScene) insertInto(table string) func(request) bool {
	return func(r request) bool { return r.insertsInto(table) }
}

func (s clickHouseScene) positionInsert(r request) bool {
	return r.insertsInto(s.target.table("tailrace_positions"))
}

// laidOut is the definition of a table that has the usual engine and its columns, beside these.
func laidOut(columns, clauses string) string {
	return fmt.Sprintf("(%s, %s) %s %s", columns, versionColumns, replacing, clauses)
}

func TestClickHouseNativePortNamesTheHTTPPort(t *testing.T) {
	t.Parallel()
	server := chtest.NewServer(t, localch.Options{})
	s := clickHouseSceneOn(t, clickHouseAt(t, chtest.NewDatabaseOn(t, server)))
	s.items("items", 1).insert(0, 0, 1)
	address := parseURL(t, s.target.URL)
	address.Host = net.JoinHostPort(address.Hostname(), strconv.Itoa(server.NativePort))
	s.useURL(address)
	holds(t, finalError(t, s.drain(exitBlocked)), "native port", "use its HTTP port")
}

func TestClickHouseMissingDatabaseIsCreated(t *testing.T) {
	s := newClickHouseScene(t)
	s.target.exec("DROP DATABASE %s SYNC", s.target.Name)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.check()
	equalOffsets(t, "positions", s.positions(), harness.Offsets{i.partition(0): 5})
}

func TestClickHouseOverTLS(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scheme, ca string
		exitCode   int
		complaint  string
	}{
		"clickhouses":        {"clickhouses", "known", 0, ""},
		"https":              {"https", "known", 0, ""},
		"the system's roots": {"clickhouses", "", exitBlocked, "ca_file"},
		"another authority":  {"clickhouses", "strange", exitBlocked, "ca_file"},
		"no such file":       {"clickhouses", "missing", exitUsage, "target.url"},
		"a file without TLS": {"clickhouse", "known", exitUsage, "clickhouses://"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newClickHouseScene(t)
			known := harness.NewIdentity(t)
			address := newGateway(t, s.target.URL, known.ServerConfig(false)).address
			address.Scheme = c.scheme
			if c.ca != "" {
				files := map[string]string{"known": known.CertFile, "strange": harness.NewIdentity(t).CertFile, "missing": known.CertFile + ".not"}
				address.RawQuery = url.Values{"ca_file": {files[c.ca]}}.Encode()
			}
			s.useURL(address)
			i := s.items("items", 1)
			i.insert(0, 0, 5)
			w := s.run("--drain", "--patience", "20s")
			w.WantExit(t, c.exitCode)
			holds(t, w.Log(t), c.complaint)
			if c.exitCode != 0 {
				clear(i.want)
			}
			i.check()
		})
	}
}

func TestClickHouseOverridesAHarmfulProfile(t *testing.T) {
	t.Parallel()
	var profile string
	sound := url.Values{}
	for _, setting := range []struct{ name, harmful, sound string }{
		{"async_insert", "1", "0"}, {"wait_for_async_insert", "0", "1"},
		{"async_insert_use_adaptive_busy_timeout", "0", "0"}, {"async_insert_busy_timeout_max_ms", "600000", "1"},
		{"data_type_default_nullable", "1", "0"}, {"limit", "1", "0"}, {"offset", "1", "0"},
		{"use_query_cache", "1", "0"},
		{"do_not_merge_across_partitions_select_final", "1", "0"}, {"apply_deleted_mask", "0", "1"},

		{"output_format_json_quote_64bit_integers", "1", "0"}, {"output_format_json_array_of_rows", "1", "0"},
		{"input_format_defaults_for_omitted_fields", "0", "1"}, {"session_timezone", "Asia/Tokyo", "UTC"},
	} {
		profile += fmt.Sprintf("<%s>%s</%[1]s>", setting.name, setting.harmful)
		sound.Set(setting.name, setting.sound)
	}
	target := clickHouseAt(t, chtest.NewDatabaseOn(t, chtest.NewServer(t, localch.Options{Profile: profile})))
	target.URL += "?" + sound.Encode()

	o := articles
	var records []message
	for _, members := range []string{`"body":"a","n":1`, unchangedBody + `,"n":2`, `"body":"b","n":3`, unchangedBody + `,"n":null`} {
		records = append(records, o.update(1, members), o.update(2, members))
	}
	s := clickHouseSceneOn(t, target).scenarioSet([]scenario{
		{name: "created", records: records, rows: []string{"1|b|NULL", "2|b|NULL"}},
		{
			name: "existing", records: records, rows: []string{"1|b|NULL|here", "2|b|NULL|here"},
			definition: laidOut("id Int64, body String, n Nullable(Int32) DEFAULT 7, origin String DEFAULT 'here'",
				"ORDER BY id SETTINGS non_replicated_deduplication_window = 100"),
		},
	})
	for pair := range slices.Chunk(s.steps(), 2) {
		s.produce(slices.Concat(pair...)...)
		s.drain(0)
	}
	s.conclude()

	// The same rows are sent again, which must not be taken for duplicates.
	for range 2 {
		target.exec("ALTER TABLE existing DELETE WHERE true SETTINGS mutations_sync = 1")
		target.exec("DELETE FROM tailrace_positions WHERE topic = 'shop.public.existing'")
		s.conclude()
	}
}

func TestClickHouseRequestsPinTheirSettings(t *testing.T) {
	s := newClickHouseScene(t)
	s.scenarioSet([]scenario{{name: "items", records: []message{articles.create(1, `"body":"a","n":1`)}, rows: []string{"1|a|1"}}}).together()
	inserts := s.target.gateway.requests(func(r request) bool { return strings.HasPrefix(r.sql, "INSERT") })
	equal(t, "having inserted rows and positions", slices.ContainsFunc(inserts, s.insertInto(s.target.table("items"))) &&
		slices.ContainsFunc(inserts, s.positionInsert), true)
	for _, insert := range inserts {
		for _, name := range []string{
			"async_insert", "insert_deduplicate", "input_format_null_as_default", "input_format_skip_unknown_fields",
			"input_format_allow_errors_num", "materialized_views_ignore_errors",
		} {
			equal(t, name+" in "+insert.sql, insert.settings.Get(name), "0")
		}
	}
}
