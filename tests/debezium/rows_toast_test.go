package debezium_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A toastedColumn's value is an aggregate over a number of words, each of 32 characters.
type toastedColumn struct {
	name, sqlType, clickHouseType, value string
	words                                int
}

// toastedColumns are those for which Debezium has a placeholder.
var toastedColumns = []toastedColumn{
	{"body", "text", "Nullable(String)", "string_agg(word, '')", 3200},
	{"bytes", "bytea", "Nullable(String)", "string_agg(word, '')::bytea", 3200},
	{"docb", "jsonb", "Nullable(String)", "jsonb_agg(word)", 3200},
	{"lines", "text[]", "Array(String)", "array_agg(word)", 3200},
	{"doc", "json", "Nullable(String)", "json_agg(word)", 100},
	{"markup", "xml", "Nullable(String)", "string_agg(word, '')::xml", 100},
	{"pairs", "hstore", "Nullable(String)", "hstore(array_agg(word), array_agg(word))", 100},
	{"short_list", "varchar(40)[]", "Array(String)", "array_agg(word)", 100},
	{"padded_list", "char(40)[]", "Array(String)", "array_agg(word)", 100},
	{"doc_list", "json[]", "Array(String)", "array_agg(to_json(word))", 100},
	{"docb_list", "jsonb[]", "Array(String)", "array_agg(to_jsonb(word))", 100},
	{"bytes_list", "bytea[]", "Array(String)", "array_agg(word::bytea)", 100},
	{"id_list", "uuid[]", "Array(UUID)", "array_agg(word::uuid)", 200},
	{"i4_list", "integer[]", "Array(Int32)", "array_agg(hashtext(word))", 800},
	{"i8_list", "bigint[]", "Array(Int64)", "array_agg(hashtextextended(word, 0))", 400},
	{"day_list", "date[]", "Array(Date32)", "array_agg(current_date + hashtext(word) % 9999)", 800},
}

// toasted is a table whose large values are all stored out of line, under the default replica identity.
type toasted struct {
	source  *pgtest.Database
	columns []toastedColumn
	random  *rand.Rand
}

func (d toasted) create(t *testing.T, db target) {
	t.Helper()
	var columns []string
	for _, c := range d.columns {
		columns = append(columns, map[string]string{
			postgres:   fmt.Sprintf("ADD %s %s, ALTER %[1]s SET STORAGE EXTERNAL", c.name, c.sqlType),
			clickHouse: c.name + " " + c.clickHouseType,
		}[db.kind])
	}
	db.exec(t, fmt.Sprintf(map[string]string{
		postgres: "CREATE EXTENSION hstore; CREATE TABLE toasted (id int PRIMARY KEY, version int); ALTER TABLE toasted %s",
		clickHouse: `CREATE TABLE toasted (id Int32, version Nullable(Int32), %s, _version UInt64, _deleted UInt8)
			ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id`,
	}[db.kind], strings.Join(columns, ", ")))
}

// rules gives columns their declared types, and lets ClickHouse store a NULL array as an empty one.
func (d toasted) rules(kind string, declared map[string]string) string {
	columns := columnRules{}
	columns.declare(declared)
	for _, c := range d.columns {
		if kind == clickHouse && strings.HasSuffix(c.sqlType, "[]") {
			columns.add(c.name, "invalid: clamp")
		}
	}
	return columns.String()
}

func (d toasted) newValue(column int) string {
	c := d.columns[column]
	return fmt.Sprintf("(SELECT %s FROM generate_series(1, %d) i, md5(i || ' %d') word)", c.value, c.words, d.random.Int())
}

func (d toasted) insert(t *testing.T, id int) {
	t.Helper()
	values := make([]string, len(d.columns))
	for column := range values {
		values[column] = d.newValue(column)
	}
	d.source.Exec(t, fmt.Sprintf("INSERT INTO toasted VALUES (%d, 0, %s)", id, strings.Join(values, ", ")))
}

// churn changes each large column of some row and sets it to NULL in another, among updates that leave them all alone.
func (d toasted) churn(t *testing.T, rows int) {
	t.Helper()
	const touch = "UPDATE toasted SET version = version + 1"
	for _, column := range d.random.Perm(len(d.columns)) {
		for _, value := range []string{"NULL", d.newValue(column)} {
			d.source.Exec(t, fmt.Sprintf("UPDATE toasted SET %s = %s WHERE id = %d", d.columns[column].name, value, d.random.IntN(rows)))
			d.source.Exec(t, touch+" WHERE id = $1", d.random.IntN(rows))
		}
	}
	reborn := d.random.IntN(rows)
	d.source.Exec(t, "DELETE FROM toasted WHERE id = $1", reborn)
	d.insert(t, reborn)
	d.source.Exec(t, touch)
}

func TestUnchangedToastValuesAreKept(t *testing.T) {
	t.Parallel()
	const rows, rounds = 5, 2
	const placeholder = "unavailable.value.placeholder="
	for _, c := range []struct {
		name     string
		settings []string
		config   harness.Config
		declared map[string]string
	}{
		{name: "default"},
		{"custom placeholder", []string{placeholder + "«the same»", hstoreMap},
			harness.Config{"unavailable_value_placeholder": "«the same»"}, nil},
		{"placeholder in hex", []string{placeholder + "hex:7eff80e2827e"},
			harness.Config{"unavailable_value_placeholder": "'hex:7eff80e2827e'"}, nil},
		{"bytes in hex", []string{binaryHex}, nil, map[string]string{"bytes": "hex"}},
		{"no schemas", []string{noKeySchema, noValueSchema}, nil, encodedAs("base64")},
		{"flattened", flattening("tombstone"), harness.Config{"events": "rows"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := toasted{pgtest.NewDatabase(t), slices.Clone(toastedColumns), rand.New(rand.NewPCG(1, uint64(len(c.name))))}
			if slices.Contains(c.settings, binaryHex) { // under which a bytea[] has no placeholder
				d.columns = slices.DeleteFunc(d.columns, func(c toastedColumn) bool { return c.sqlType == "bytea[]" })
			}
			d.create(t, inPostgres(d.source))
			for id := range rows {
				d.insert(t, id)
			}
			if c.config["unavailable_value_placeholder"] != "" { // Debezium's own is then text like any other.
				d.source.Exec(t, "INSERT INTO toasted (id, body) VALUES (-1, '__debezium_unavailable_value')")
			}
			capture := harness.CapturePostgres(t, d.source, connectorSettings(c.settings...))
			capture.WaitStreaming(t)
			follow := func() []replica {
				replicas := slices.DeleteFunc(newReplicas(t, capture.Topic("public.toasted")), func(r replica) bool {
					return r.kind == clickHouse && c.config["unavailable_value_placeholder"] != "" // which only the decoder sees
				})
				for _, r := range replicas {
					d.create(t, r.target)
					r.config["tables"] = d.rules(r.kind, c.declared)
					maps.Copy(r.config, c.config)
				}
				return replicas
			}

			live, stepped := follow(), follow()
			for _, r := range live {
				harness.Run(t, r.config)
			}
			for round := range rounds + 1 {
				if round > 0 {
					d.churn(t, rows)
				}
				capture.WaitCaughtUp(t)
				for _, r := range stepped {
					r.drainAndCompare(t, d.source, "toasted")
				}
				for _, r := range live {
					capture.Eventually(t, func() error { return r.compare(t, d.source, "toasted") })
				}
			}

			for _, spillThreshold := range []string{"-1", "0"} {
				for _, r := range follow() {
					r.config["flush.interval"], r.config["spill.threshold"] = "1h", spillThreshold
					r.drainAndCompare(t, d.source, "toasted")
				}
			}
		})
	}
}
