package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// repaired stands, among a mode's settings, for a repair from the source.
const repaired = "repaired"

// These give a column's first value the smallest change, by the column's name or else by its family. The column is @.
var (
	smallestMariaChanges = map[string]string{
		"amount": "0.01", "price": "999.98", "wide": "@ * 2", "f4": "1.4e-45", "f4_scaled": "0.11", "f8": "5e-324",
		"padded": "'a'", "doc": "'[null]'", "mood": "'so, so'", "tags": "'a'", "id": "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a10'",
		"fixed": "x'00ff5c00'", "day": "@ + INTERVAL 1 DAY", "moment_ms": "@ - INTERVAL 1000 MICROSECOND",
		"moment_us": "@ - INTERVAL 1 MICROSECOND", "instant_us": "@ - INTERVAL 1 MICROSECOND",
		"clock": "'00:00:01'", "clock_ms": "'12:34:56.788'", "clock_us": "'12:34:56.789013'",
		"shape": wkt("POINT(1 2)", 3857), "spot": wkt("POINT(-1.5 0.3)", 0),
	}
	smallestFamilyChanges = map[family]string{
		numbers: "@ + 1", bitStrings: "@ ^ 1", texts: "CONCAT(@, ' ')", binaries: "CONCAT(@, x'00')", moments: "@ + INTERVAL 1 SECOND",
		shapes: "ST_GeomFromText(REPLACE(ST_AsText(@), '1 ', '1.0000000000000002 '), ST_SRID(@))",
	}
)

type mariaComparison struct {
	SourceTable                 string `json:"source_table"`
	SourceRows                  int    `json:"source_rows"`
	Missing, Extra, Unconfirmed int
	Columns                     []string
	DifferentColumns            map[string]int `json:"different_columns"`
}

// verifyMaria runs `verify --source` on both tables. A value that a column cannot hold counts as NULL, and so hides no other.
func verifyMaria(t *testing.T, source *harness.MySQL, config harness.Config, mode pgMode, flags ...string) map[string]mariaComparison {
	t.Helper()
	rules := columnRules{}
	rules.declare(mode.declared)
	for _, column := range typesOf(source) {
		rules.add(column.name, "invalid: set_null")
	}
	config = maps.Clone(config)
	config["source.url"], config["tables"] = source.ReaderURL(t), rules.String()
	result := harness.Command(t, config, append([]string{"verify", "--source", "--idle", "--json"}, flags...)...)
	var report struct{ Topics []mariaComparison }
	harness.Must(t, json.Unmarshal([]byte(result.Stdout), &report))
	tables := map[string]mariaComparison{}
	for _, found := range report.Topics {
		tables[strings.TrimPrefix(found.SourceTable, "shop.")] = found
	}
	for table := range mariaTables {
		if c := tables[table]; c.SourceRows == 0 || c.Missing+c.Extra+c.Unconfirmed > 0 || len(c.Columns) != len(typesOf(source))+2 {
			t.Fatalf("verify has not compared each cell of %s:\n%s%s", table, result.Stdout, result.Stderr)
		}
	}
	return tables
}

// wantMariaVerified checks that `verify --source` finds just the cells that Debezium has changed. Under the default modes it then
// changes each column at the source, unseen by Debezium.
func wantMariaVerified(t *testing.T, source *harness.MySQL, config harness.Config, mode pgMode) {
	t.Helper()
	before := verifyMaria(t, source, config, mode)
	for table := range mariaTables {
		for _, column := range typesOf(source) {
			var changed, nulled int
			for row := range column.read(t, source, table) {
				switch loss := column.lossIn(source, table, row, mode); {
				case loss == nil || loss.isSpelling(source):
				case loss.arrives == null: // it differs unless the column cannot hold the value
					nulled++
				default:
					changed++
				}
			}
			if found := before[table].DifferentColumns[column.name]; found < changed || found > changed+nulled {
				t.Errorf("%s.%s: verify finds %d differences, want %d to %d", table, column.name, found, changed, changed+nulled)
			}
		}
	}
	if mode.settings != nil {
		return
	}

	var changes []string
	for _, column := range typesOf(source) {
		change := cmp.Or(smallestMariaChanges[column.name], smallestFamilyChanges[column.family])
		changes = append(changes, strings.ReplaceAll("@ = "+change, "@", "`"+column.name+"`"))
	}
	const row, unlogged = " WHERE batch = 'inserted' AND n = 0", "SET sql_log_bin = 0, sql_mode = ''; %s; SET sql_log_bin = 1"
	source.Exec(t, fmt.Sprintf(unlogged, "CREATE TABLE original LIKE early; INSERT INTO original SELECT * FROM early"+row+
		"; UPDATE early SET "+strings.Join(changes, ", ")+row))
	defer source.Exec(t, fmt.Sprintf(unlogged, "REPLACE INTO early SELECT * FROM original; DROP TABLE original"))
	after := verifyMaria(t, source, config, mode)
	for _, column := range typesOf(source) {
		if more := after["early"].DifferentColumns[column.name] - before["early"].DifferentColumns[column.name]; more != 1 {
			t.Errorf("%s: verify finds %d more differences after one change", column.name, more)
		}
	}
}
