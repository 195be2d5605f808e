package debezium_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A smallChange replaces a part of a column's first value that has it.
type smallChange struct{ from, to string }

// smallestChanges has one for each column. That of an array is its elements', unless it has its own.
var smallestChanges = map[string]smallChange{
	"flag": {"t", "f"}, "i2": {"32767", "32766"}, "i4": {"2147483647", "2147483646"}, "i8": {"740993", "740992"},
	"object": {"295", "294"}, "defaulted": {"1", "0"}, "f4": {"0.1", "0.10000001"}, "f8": {"0.30000000000000004", "0.3"},
	"amount": {"0.01", "0.02"}, "wide": {"1e-20", "2e-20"}, "whole": {"0", "1"}, "free": {"-1.5", "-1.500000000001"}, "cash": {".89", ".88"},

	"words": {"🐟", "🐞"}, "short": {"!", " "}, "padded": {"a", "A"}, "letter": {"a", "A"}, "caseless": {"X", "x"}, "bytes": {"ff", "fe"},
	"id": {"a11", "a10"}, "doc": {"1, 2.50", "1,  2.50"}, "doc_list": {"1,  ", "1, "}, "docb": {"2.50", "2.51"}, "markup": {`"c"`, `"C"`},
	"pairs": {"b=>NULL", `b=>"NULL"`}, "pairs_list": {"1", "0"}, "tree": {"top", "toq"}, "lexemes": {"a:1", "a:3"},
	"feeling": {"ok", "NULL"}, "feeling_list": {`"NULL"`, "ok"}, "counted": {"647", "646"}, "priced": {"1.5", "1.501"}, "coded": {"e", "d"},
	"bit1": {"0", "1"}, "bit11": {"110", "111"}, "bits": {"100000001", "100000000"}, "bits9": {"001", "000"},

	"day": {"12-31", "12-30"}, "clock": {"00:00", "00:00:00.000001"}, "clock_ms": {".999", ".998"}, "clock_tz": {"999+", "998+"},
	"clock_tz_list": {"789+", "789001+"}, "moment": {"02:30", "02:30:00.000001"}, "moment_list": {".999", ".999001"},
	"moment_ms": {".999", ".998"}, "instant": {"999+", "998+"}, "instant_list": {"456+", "457+"}, "span": {"06.5", "06.500001"},

	"host": {"/24", "/25"}, "network": {"/24", "/25"}, "mac": {":03", ":02"}, "mac8": {":05", ":04"}, "i4_range": {"5)", "5]"},
	"i8_range": {"807)", "806)"}, "i8_range_list": {"5)", "5]"}, "num_range": {"5]", "5)"}, "day_range": {"04)", "04]"},
	"moment_range": {"901", "900"}, "instant_range": {"901", "900"},

	"spot": {"0.30000000000000004", "0.3"}, "rectangle": {"0.1,", "0.10000000000000002,"}, "segment": {"2.5", "2.5000000000000004"},
	"route": {"[(0,0),(1,1),(0,0)]", "((0,0),(1,1),(0,0))"}, "area": {"2.5", "2.5000000000000004"}, "ring": {"0.1", "0.10000000000000002"},
	"straight": {"0.30000000000000004", "0.3"},

	"shape": {"0.30000000000000004", "0.3"}, "shape_list": {"3857", "3395"}, "place": {"4269", "4326"},
	"place_list": {" 2)", " 2.0000000000000004)"}, "embedding": {"0.1", "0.10000001"}, "halves": {"0.333", "0.3333"},
	"sparse": {"0.1", "0.10000001"},

	"hundreds": {"100", "200"}, "tiny": {"99", "98"}, "endless": {"infinity", "00:00:00.000001"}, "label": {"me", "md"},
	"composite": {"1", "0"}, "ranges": {"9)", "8)"}, "query": {"b", "c"}, "lsn": {"848", "849"}, "json_path": {"1", "0"},
	"transaction_id": {"615", "614"}, "rectangle_list": {"4", "5"},
}

// A pgSource is a source table whose changes no longer reach Debezium.
type pgSource struct {
	pgTable
	db         *pgtest.Database
	mode       pgMode
	topic, url string
}

// detach makes the table unlogged, and keeps a copy of its rows.
func (p pgTable) detach(t *testing.T, db *pgtest.Database, mode pgMode, topic string) pgSource {
	t.Helper()
	db.Exec(t, fmt.Sprintf("ALTER TABLE %s SET UNLOGGED; CREATE UNLOGGED TABLE original AS TABLE %[1]s", p.name))
	return pgSource{p, db, mode, topic, harness.ReaderURL(t, db)}
}

func (s pgSource) restore(t *testing.T) {
	t.Helper()
	s.db.Exec(t, fmt.Sprintf("TRUNCATE %s; INSERT INTO %[1]s TABLE original", s.name))
}

type comparison struct {
	Verdict                   string
	Problem                   map[string]string
	SourceRows                int `json:"source_rows"`
	Missing, Different, Extra int
	DifferentColumns          map[string]int `json:"different_columns"`
}

func (s pgSource) verify(t *testing.T, config harness.Config, flags ...string) comparison {
	t.Helper()
	config = maps.Clone(config)
	config["source.url"] = s.url
	result := harness.Command(t, config, append([]string{"verify", "--source", "--idle", "--json"}, flags...)...)
	var report struct{ Topics []comparison }
	if json.Unmarshal([]byte(result.Stdout), &report) != nil || len(report.Topics) != 1 || report.Topics[0].SourceRows == 0 {
		t.Fatalf("verify has compared nothing:\n%s%s", result.Stdout, result.Stderr)
	}
	return report.Topics[0]
}

// wantVerified checks that `verify --source` finds no difference but what Debezium has lost, and then the smallest in each column.
func (s pgSource) wantVerified(t *testing.T, config harness.Config) {
	t.Helper()
	if s.mode.backlog > 0 {
		return // it has the default mode's values
	}
	defer s.restore(t)
	s.db.Exec(t, s.lossesSQL(func(string) bool { return true }))
	if got := s.verify(t, config); got.Verdict != "equal" {
		t.Errorf("with Debezium's losses made at the source too, verify reports %+v", got)
	}
	s.db.Exec(t, s.smallestChangesSQL(t))
	found := s.verify(t, config).DifferentColumns
	for _, column := range s.columns {
		if found[column.name] != 1 {
			t.Errorf("column %s has changed in one row, and verify finds %d", column.name, found[column.name])
		}
	}
}

// unrestored are the losses that the source's reader shares with Debezium, or that a cell cannot hold, or that leave a number equal.
var unrestored = []string{"((0,0),(1,1),(2,0),(0,0))", "[0:1]={1,2}", "{{1,2},{3,4}}", "1.500"}

// wantRepaired checks that a repair writes every value exactly, also those that Debezium has lost. It reads through PgBouncer.
func (s pgSource) wantRepaired(t *testing.T, config harness.Config, target *pgtest.Database) {
	t.Helper()
	defer s.restore(t)
	s.db.Exec(t, s.lossesSQL(func(value string) bool { return slices.Contains(unrestored, value) })+s.smallestChangesSQL(t))
	address, err := url.Parse(s.url)
	harness.Must(t, err)
	password, _ := address.User.Password()
	s.url = harness.NewPgBouncer(t, s.db, address.User.Username(), password).URL
	target.Exec(t, "DELETE FROM "+s.name+" WHERE batch = 'moved'")
	if got := s.verify(t, config, "--repair"); got.Verdict != "repaired" {
		t.Errorf("the repair reports %+v", got)
	}
	harness.Must(t, harness.Compare(t, s.db, target, s.name))
}

// lossesSQL gives the source the values that Debezium has made of some of its own.
func (s pgSource) lossesSQL(isWanted func(value string) bool) string {
	var sql strings.Builder
	for _, column := range s.columns {
		for n, value := range append(slices.Clone(column.values), null) {
			if arrives, changed := s.mode.arrival(column.name, value); changed && isWanted(value) {
				fmt.Fprintf(&sql, "UPDATE %s SET %s = %s WHERE least(n, %d) = %d;", s.name, column.name, pgLiteral(arrives), len(column.values), n)
			}
		}
	}
	return sql.String()
}

func (s pgSource) smallestChangesSQL(t *testing.T) string {
	t.Helper()
	var sql strings.Builder
	for _, column := range s.columns {
		small, found := smallestChanges[column.name]
		if !found {
			small, found = smallestChanges[strings.TrimSuffix(column.name, "_list")]
		}
		n := slices.IndexFunc(column.values, func(value string) bool { return strings.Contains(value, small.from) })
		if !found || n < 0 {
			t.Fatalf("smallestChanges has none for column %s", column.name)
		}
		fmt.Fprintf(&sql, "UPDATE %s SET %s = %s WHERE batch = 'inserted' AND n = %d;",
			s.name, column.name, pgLiteral(strings.Replace(column.values[n], small.from, small.to, 1)), n)
	}
	return sql.String()
}
