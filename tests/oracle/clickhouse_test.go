package oracle_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/oracle"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A pair is one value in PostgreSQL's SQL and in ClickHouse's.
type pair struct{ postgres, clickHouse string }

// Within a type, neighbouring values differ as little as they can.
var pairsByType = []struct {
	postgresType, clickHouseType string
	values                       []pair
}{
	{"bool", "Nullable(Bool)", []pair{{"true", "true"}, {"false", "false"}, {"NULL", "NULL"}}},
	{"bit(1)", "Bool", []pair{{"'1'", "true"}, {"'0'", "false"}}},
	{"int8", "Nullable(Int64)",
		[]pair{{"9007199254740993", "9007199254740993"}, {"9007199254740992", "9007199254740992"}, {"0", "0"}, {"NULL", "NULL"}}},
	{"real", "Float32", []pair{{"'0'", "0"}, {"'-0'", "-0.0"}, {"'0.1'", "0.1"}, {"'0.10000001'", "0.10000001"},
		{"'NaN'", "nan"}, {"'Infinity'", "inf"}, {"'-Infinity'", "-inf"}}},
	{"real", "Float64", []pair{{"0.1", "toFloat32(0.1)"}, {"0.5", "0.5"}}},
	{"float8", "Float64", []pair{{"0.3", "0.3"}, {"0.30000000000000004", "0.30000000000000004"}, {"1e21", "1e21"}, {"1e-7", "1e-7"}}},
	{"numeric(60,20)", "Decimal(60,20)",
		[]pair{{"0", "'0'"}, {"1e-20", "'0.00000000000000000001'"}, {"10", "'10'"}, {"100", "'100'"}, {"-1.5", "'-1.5'"}}},
	{"numeric", "String", []pair{{"1.50", "'1.5'"}, {"150", "'150'"}, {"15", "'15'"}, {"'NaN'", "'NaN'"}}},
	{"money", "Decimal(19,2)", []pair{{"-1234.50", "'-1234.5'"}, {"1234.50", "'1234.5'"}}},
	{"text", "Nullable(String)", []pair{{"NULL", "NULL"}, {"''", "''"}, {"' '", "' '"}, {"'NULL'", "'NULL'"},
		{`'\N'`, `'\\N'`}, {`E'🐟\t\n'`, `'🐟\t\n'`}, {"'1.0'", "'1.0'"}, {"'1'", "'1'"}}},
	{"text", "LowCardinality(Nullable(String))", []pair{{"NULL", "NULL"}, {"''", "''"}}},
	{"text", "Enum8('DateTime' = 1, 'b' = 2)", []pair{{"'DateTime'", "1"}, {"'b'", "2"}}},
	{"char(3)", "String", []pair{{"'a'", "'a  '"}, {"''", "'   '"}}},
	{"json", "String", []pair{{`'{"a":1}'`, `'{"a":1}'`}, {`'{"a": 1}'`, `'{"a": 1}'`}}},
	{"bytea", "Nullable(String)", []pair{{"NULL", "NULL"}, {"''", "''"}, {`'\x00'`, `'\0'`}, {`'\xff'`, `'\xff'`}, {`'\xfe'`, `'\xfe'`}}},
	{"uuid", "UUID", []pair{{"'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"},
		{"'bb6d6bb9bd380a11a0eebc999c0b4ef8'", "'bb6d6bb9-bd38-0a11-a0ee-bc999c0b4ef8'"}}},
	{"date", "Date32", []pair{{"'1969-12-31'", "'1969-12-31'"}, {"'1970-01-01'", "'1970-01-01'"}}},
	{"date", "Date32", []pair{{"'0001-01-29 BC'", "toDate32('1970-01-01') - 719500"},
		{"'0001-01-29'", "toDate32('1970-01-01') - 719134"}, {"'9999-12-31'", "toDate32('1970-01-01') + 2932896"}}},
	{"timestamp", "DateTime64(6, 'UTC')", []pair{{"'1969-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.999999'"},
		{"'1970-01-01'", "'1970-01-01 00:00:00'"}, {"'1970-01-01 00:00:00.1'", "'1970-01-01 00:00:00.1'"}}},
	{"timestamptz", "Nullable(DateTime64(3, 'Asia/Tokyo'))",
		[]pair{{"'2024-01-01 00:00:10+00'", "'2024-01-01 09:00:10'"}, {"'2024-01-01 09:00:10+00'", "'2024-01-01 18:00:10'"}, {"NULL", "NULL"}}},
	{"time", "String", []pair{{"'24:00'", "'24:00:00'"}, {"'00:00'", "'00:00:00'"}, {"'00:00:00.000001'", "'00:00:00.000001'"}}},
	{"timetz", "String", []pair{{"'01:00:00.5+05:45'", "'19:15:00.5+00'"}, {"'01:00:00.5+00'", "'01:00:00.5+00'"},
		{"'24:00+00'", "'24:00:00+00'"}, {"'00:00+00'", "'00:00:00+00'"}}},
	{"interval", "String", []pair{
		{"'1 year 2 mons 3 days 04:05:06.78'", "'P14M3DT4H5M6.78S'"}, {"'0'", "'P0M0DT0H0M0S'"},
		{"'1 day'", "'P0M1DT0H0M0S'"}, {"'24 hours'", "'P0M0DT24H0M0S'"},
		{"'1 mon'", "'P1M0DT0H0M0S'"}, {"'1 minute'", "'P0M0DT0H1M0S'"}, {"'-0.000001 s'", "'P0M0DT-0H-0M-0.000001S'"},
		{"'0.000001 s'", "'P0M0DT0H0M0.000001S'"},
	}},
	{"varbit", "String", []pair{{"'0101'", "'0101'"}, {"'101'", "'101'"}}},
	{"point", "String", []pair{{"'(1e20,-0.5)'", "'(100000000000000000000,-0.5)'"}, {"'(-0.5,1e20)'", "'(-0.5,1e+20)'"}}},
	{"text[]", "Array(Nullable(String))", []pair{
		{"'{}'", "[]"}, {"'{NULL}'", "[NULL]"}, {`'{""}'`, "['']"}, {`'{"NULL"}'`, "['NULL']"}, {"'{a,b}'", "['a', 'b']"},
		{"'{b,a}'", "['b', 'a']"}, {`ARRAY['a" "b']`, `['a" "b']`},
	}},
	{"int[]", "Array(Nullable(Int32))", []pair{{"NULL", "[]"}, {"'{0}'", "[0]"}}},
	{"bool[]", "Array(Nullable(Bool))", []pair{{"'{t,NULL}'", "[true, NULL]"}, {"'{t,f}'", "[true, false]"}}},
	{"bytea[]", "Array(Nullable(String))",
		[]pair{{`ARRAY['\xff'::bytea, '']`, `['\xff', '']`}, {`ARRAY['\xff'::bytea, NULL]`, `['\xff', NULL]`}}},
	{"numeric(5,2)[]", "Array(Nullable(Decimal(5,2)))", []pair{{"'{1.50,NULL}'", "[1.5, NULL]"}, {"'{1.50,0}'", "[1.5, 0]"}}},
	{"timestamptz[]", "Array(Nullable(DateTime64(6, 'UTC')))",
		[]pair{{"'{2024-01-01 00:00+00}'", "['2024-01-01 00:00:00']"}, {"'{2024-01-01 00:00+01}'", "['2023-12-31 23:00:00']"}}},
	{"amounts", "Array(Nullable(String))", []pair{{"'{1.50}'", "['1.5']"}, {"'{15}'", "['15']"}}},
	{"hstore", "Map(String, Nullable(String))",
		[]pair{{"NULL", "map()"}, {"'aa=>1, b=>NULL'", "map('aa', '1', 'b', NULL)"}, {`'aa=>1, b=>""'`, "map('b', '', 'aa', '1')"}}},
	{"hstore", "Nullable(String)", []pair{{"NULL", "NULL"}, {"''", "'{}'"}, {"'a=>1'", `'{"a": "1"}'`}}},
}

func TestEachValueInClickHouseEqualsOnlyItself(t *testing.T) {
	source, target := pgtest.NewDatabase(t), chtest.NewDatabase(t)
	source.Exec(t, "CREATE EXTENSION hstore; CREATE DOMAIN amount AS numeric; CREATE DOMAIN amounts AS amount[]")
	for n, c := range pairsByType {
		t.Run(c.postgresType+" as "+c.clickHouseType, func(t *testing.T) {
			// Each source value meets each target value, so exactly the pairs off the diagonal must differ.
			var sourceRows, targetRows []string
			for i, left := range c.values {
				for j, right := range c.values {
					sourceRows = append(sourceRows, fmt.Sprintf("(%d, %d, %s)", i, j, left.postgres))
					targetRows = append(targetRows, fmt.Sprintf("(%d, %d, %s)", i, j, right.clickHouse))
				}
			}
			name := fmt.Sprintf("t%d", n)
			source.Exec(t, fmt.Sprintf("CREATE TABLE %s (i int, j int, v %s, PRIMARY KEY (i, j)); INSERT INTO %[1]s VALUES %[3]s",
				name, c.postgresType, strings.Join(sourceRows, ", ")))
			target.Exec(t, fmt.Sprintf("CREATE TABLE %s (i Int32, j Int32, v %s) ENGINE = Memory", name, c.clickHouseType),
				fmt.Sprintf("INSERT INTO %s VALUES %s", name, strings.Join(targetRows, ", ")))
			compare := func() (int64, error) {
				return oracle.Compare(t.Context(), oracle.Table{URL: source.URL, Name: name}, oracle.Table{URL: target.URL, Name: name})
			}

			count := int64(len(c.values))
			_, err := compare()
			if m, ok := errors.AsType[*oracle.Mismatch](err); !ok || m.Changed != count*(count-1) || m.Missing+m.Extra != 0 {
				t.Errorf("got %v, want %d rows changed", err, count*(count-1))
			}
			source.Exec(t, "DELETE FROM "+name+" WHERE i <> j")
			target.Exec(t, "ALTER TABLE "+name+" DELETE WHERE i <> j")
			if rows, err := compare(); rows != count || err != nil {
				t.Errorf("got %d rows, %v; want %d equal rows", rows, err, count)
			}
		})
	}
}

func TestClickHouseIsReadUnderFinal(t *testing.T) {
	source := pgtest.NewDatabase(t)
	source.Exec(t, `CREATE TABLE t ("odd`+"`"+`\" text, id bool PRIMARY KEY); INSERT INTO t VALUES (NULL, true), ('new', false)`)
	const history = "(false, 'old', 1, 0), (false, 'new', 2, 0), (true, NULL, 1, 0)"
	for _, c := range []struct{ name, change, want string }{
		{"equal", "INSERT INTO t VALUES (false, 'stale', 1, 1)", ""},
		{"changed cell", "INSERT INTO t VALUES (false, 'newer', 3, 0)", `is "new" in the source, "newer" in the target`},
		{"NULL against empty", "INSERT INTO t VALUES (true, '', 3, 0)", `is NULL in the source, "" in the target`},
		{"missing row", "INSERT INTO t VALUES (true, NULL, 3, 1)", `id="1": missing from the target`},
		{"extra row", "INSERT INTO t VALUES (NULL, 'new', 3, 0)", "id=NULL: only in the target"},
		{"empty target", "TRUNCATE t", "2 rows missing"},
		{"extra column", "ALTER TABLE t ADD COLUMN w Int8", `"w"]`},
		{"no table", "DROP TABLE t", "UNKNOWN_TABLE"},
		{"failing query", "CREATE OR REPLACE VIEW t AS SELECT true AS id, throwIf(number = 1) AS `odd\\`\\\\` FROM numbers(2)", "THROW_IF"},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := chtest.NewDatabase(t)
			target.Exec(t, "CREATE TABLE t (id Nullable(Bool), `odd\\`\\\\` Nullable(String), _version UInt64, _deleted UInt8) "+
				"ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id SETTINGS allow_nullable_key = 1",
				"SYSTEM STOP MERGES t", "INSERT INTO t SETTINGS optimize_on_insert = 0 VALUES "+history, c.change)
			_, err := oracle.Compare(t.Context(), oracle.Table{URL: source.URL, Name: "t"}, oracle.Table{URL: target.URL, Name: "t"})
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestClickHouseAsTheSource(t *testing.T) {
	db := chtest.NewDatabase(t)
	db.Exec(t, "CREATE VIEW a AS SELECT number AS id, number / 3 AS v FROM numbers(100000)",
		"CREATE VIEW same AS SELECT v, id FROM a ORDER BY id DESC", "CREATE VIEW other AS SELECT id, if(id = 7, 0, a.v) AS v FROM a")
	table := func(name string) oracle.Table { return oracle.Table{URL: db.URL, Name: name} }
	if rows, err := oracle.Compare(t.Context(), table("a"), table("same")); rows != 100000 || err != nil {
		t.Errorf("got %d rows, %v; want all equal", rows, err)
	}
	_, err := oracle.Compare(t.Context(), table("a"), table("other"))
	if m, ok := errors.AsType[*oracle.Mismatch](err); !ok || m.Missing != 1 || m.Extra != 1 {
		t.Errorf("got %v, want one row missing and one extra", err)
	}
}
