package debezium_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A pgColumn is a column of a PostgreSQL source, and the values that it holds as PostgreSQL reads them.
type pgColumn struct {
	name, sqlType string
	values        []string
}

func pgCol(name, sqlType string, values ...string) pgColumn { return pgColumn{name, sqlType, values} }

// A pgTable has the key (batch, n). Row n of a batch takes the nth value of each column, and NULL past its last.
type pgTable struct {
	name string
	// prelude makes the types that the columns need.
	prelude string
	columns []pgColumn
}

// everyPGType has the types of PostgreSQL and its contrib modules that Debezium sends.
var everyPGType = pgTable{
	name: "every_type",
	prelude: `
		CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext;
		CREATE TYPE mood AS ENUM ('ok', 'so, so', 'it''s "\"', 'NULL');
		CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
		CREATE DOMAIN price AS numeric(8,3);
		CREATE DOMAIN code AS varchar(5)`,
	columns: []pgColumn{
		pgCol("flag", "boolean", "t", "f"),
		pgCol("i2", "smallint", "0", "-32768", "32767"),
		pgCol("i4", "integer", "0", "-2147483648", "2147483647"),
		pgCol("i8", "bigint", "0", "-9223372036854775808", "9223372036854775807", "9007199254740993"),
		pgCol("object", "oid", "0", "4294967295"),
		pgCol("defaulted", "integer DEFAULT 7", "1"),
		pgCol("f4", "real", "0", "-0", "NaN", "Infinity", "-Infinity", "0.1", "3.4028235e38", "1e-45", "16777216", "7.038531e-26"),
		pgCol("f8", "double precision", "0", "-0", "NaN", "Infinity", "-Infinity", "0.30000000000000004",
			"1.7976931348623157e308", "5e-324", "1e23"),
		pgCol("amount", "numeric(12,2)", "0", "0.01", "-0.01", "1.28", "-1.28", "-1.29", "9999999999.99", "-9999999999.99", "0.10", "NaN"),
		pgCol("wide", "numeric(60,20)", "0", "1e-20", "-1e-20", "9999999999999999999999999999999999999999.99999999999999999999", "-1e39"),
		pgCol("whole", "numeric(20,0)", "0", "9223372036854775808", "-9223372036854775809"),
		pgCol("free", "numeric", "0", "-1.5", "1000000", "1e-40", "1e60", "-123456789012345678901234567890.123456789",
			"1.500", "NaN", "Infinity", "-Infinity"),
		pgCol("cash", "money", "0", "-0.01", "1234567.89", "92233720368547758.07", "-92233720368547758.08"),

		pgCol("words", "text", "", " ", "NULL", `\N`, `\.`, "a\tb\r\nc\x01\x7f", `'"\\"{,}`, "größe 数据 🐟",
			"\u2028\ufeff\ufffd", strings.Repeat("long", 100)),
		pgCol("short", "varchar(10)", "", "ten chars!", "space  "),
		pgCol("padded", "char(5)", "", "a", "ééééé"),
		pgCol("letter", `"char"`, "a"),
		pgCol("caseless", "citext", "MiXed", ""),
		pgCol("bytes", "bytea", "", `\x00`, `\xff00fe5c2722`, `\x5c4e`, `\xfbefbeffffff`),
		pgCol("id", "uuid", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff",
			"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
		pgCol("doc", "json", "null", `""`, "{}", `[1, 2.50, "\"\\\n"]`, `{ "b":1,"a":2,  "a":3 }`, `"\u0000\u00e9"`, "1e2"),
		pgCol("docb", "jsonb", "null", `""`, "{}", `[1, 2.50, "\"\\\n"]`, `{"é": {"🐟": [null]}}`, "12345678901234567890.10"),
		pgCol("markup", "xml", `<a b="c">&amp;\'</a>`, "text <b/> and more", ""),
		pgCol("pairs", "hstore", "", "a=>1, b=>NULL", `"q\"\\"=>"NULL", ""=>"é, =>"`),
		pgCol("tree", "ltree", "top.a_1.b", ""),
		pgCol("lexemes", "tsvector", "a:1A fat:2B,4C", `'it''s' 'a\\b' 'two words'`, ""),
		pgCol("feeling", "mood", "ok", "so, so", `it's "\"`, "NULL"),
		pgCol("counted", "positive", "1", "2147483647"),
		pgCol("priced", "price", "1.5", "-99999.999"),
		pgCol("coded", "code", "abcde", ""),
		pgCol("bit1", "bit(1)", "0", "1"),
		pgCol("bit11", "bit(11)", "00000000000", "10000000001", "00000000110", "11111111111"),
		pgCol("bits", "varbit", "1", "1000000010000000100000001", "", "0010"),
		pgCol("bits9", "varbit(9)", "100000001", "101"),

		pgCol("day", "date", "1970-01-01", "1969-12-31", "2000-02-29", "0001-01-01", "1582-10-10", "9999-12-31",
			"0044-03-15 BC", "21016-11-04", "infinity", "-infinity"),
		pgCol("clock", "time", "00:00", "00:00:00.000001", "12:34:56.789012", "23:59:59.999999", "24:00"),
		pgCol("clock_ms", "time(3)", "00:00", "00:00:00.001", "23:59:59.999"),
		pgCol("clock_tz", "timetz", "00:00+00", "23:59:59.999999+00", "24:00+00", "12:00+05:45"),
		pgCol("moment", "timestamp", "1970-01-01 00:00", "1969-12-31 23:59:59.999999", "2024-03-31 02:30", "0001-01-01 00:00",
			"9999-12-31 23:59:59.999999", "0044-03-15 12:00:00.5 BC", "21016-11-04 06:51:30.123", "infinity", "-infinity"),
		pgCol("moment_ms", "timestamp(3)", "1970-01-01 00:00", "1969-12-31 23:59:59.999", "9999-12-31 23:59:59.999", "infinity", "-infinity"),
		pgCol("instant", "timestamptz", "1970-01-01 00:00+00", "1969-12-31 23:59:59.999999+00",
			"2024-10-27 02:30:00.12+05:45", "0001-01-01 00:00+00",
			"9999-12-31 23:59:59.999999+00", "0044-03-15 12:00:00.5+00 BC", "21016-11-04 06:51:30.123456+00", "infinity", "-infinity"),
		pgCol("span", "interval", "0", "04:05:06.5", "-00:00:00.25", "1000:00:00", "1 year 2 mons 3 days 04:05:06.78",
			"-1 mon 2 days -00:00:03", "00:00:01.000001"),

		pgCol("host", "inet", "192.0.2.1", "192.0.2.1/24", "2001:db8::1/64"),
		pgCol("network", "cidr", "192.0.2.0/24", "::/0"),
		pgCol("mac", "macaddr", "08:00:2b:01:02:03"),
		pgCol("mac8", "macaddr8", "08:00:2b:01:02:03:04:05"),
		pgCol("i4_range", "int4range", "[1,5)", "empty", "(,)"),
		pgCol("i8_range", "int8range", "[-9223372036854775808,9223372036854775807)"),
		pgCol("num_range", "numrange", "(1.50,2.5]", "[0,Infinity]"),
		pgCol("day_range", "daterange", "[2024-01-02,2024-03-04)", "[0044-03-15 BC,infinity)"),
		pgCol("moment_range", "tsrange", "[2024-01-02 03:04:05.678901,)"),
		pgCol("instant_range", "tstzrange", "[2024-01-02 03:04:05.678901+02,infinity]"),

		pgCol("spot", "point", "(0,0)", "(-1.5,0.30000000000000004)", "(1e300,-1e-300)"),
		pgCol("rectangle", "box", "(3,4),(1,2)", "(0.1,1e300),(-0.3,0)", "(0,0),(0,0)"),
		pgCol("segment", "lseg", "[(3,4),(1,2.5)]", "[(0,0),(0,0)]"),
		pgCol("route", "path", "[(0,0),(1,1.5),(2,0)]", "((0,0),(1,1.5),(2,0))", "[(0,0),(1,1),(0,0)]", "((0,0),(1,1),(0,0))", "((1,2))"),
		pgCol("area", "polygon", "((0,0),(1,2.5),(2,0))", "((0,0),(1,1),(2,0),(0,0))", "((3,4))"),
		pgCol("ring", "circle", "<(1,-2.5),0.1>", "<(0,0),0>"),
		pgCol("straight", "line", "{1,-1,0.30000000000000004}"),

		pgCol("flag_list", "boolean[]", "{}", "{t,NULL,f}"),
		pgCol("i2_list", "smallint[]", "{}", "{-32768,NULL,32767}"),
		pgCol("i4_list", "integer[]", "{}", "{-2147483648,NULL,2147483647}", "{NULL}", "[0:1]={1,2}", "{{1,2},{3,4}}"),
		pgCol("i8_list", "bigint[]", "{}", "{-9223372036854775808,NULL,9007199254740993}"),
		pgCol("object_list", "oid[]", "{}", "{4294967295,NULL}"),
		pgCol("f4_list", "real[]", "{}", "{0.1,NULL,-0,NaN,-Infinity,1e-45}"),
		pgCol("f8_list", "double precision[]", "{}", "{0.30000000000000004,NULL,-0,NaN,Infinity,5e-324}"),
		pgCol("amount_list", "numeric(12,2)[]", "{}", "{-0.01,NULL,9999999999.99,0}"),
		pgCol("free_list", "numeric[]", "{}", "{-1.5,NULL,1e-20}"),
		pgCol("words_list", "text[]", "{}", `{"",NULL,"NULL"," a ","\"\\","{,}",🐟}`),
		pgCol("short_list", "varchar(10)[]", "{}", `{"ten chars!",NULL,""}`),
		pgCol("padded_list", "char(5)[]", "{}", "{a,NULL,ééééé}"),
		pgCol("caseless_list", "citext[]", "{}", "{MiXed,NULL}"),
		pgCol("bytes_list", "bytea[]", "{}", `{"\\x00ff5c22",NULL,""}`),
		pgCol("id_list", "uuid[]", "{}", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,NULL}"),
		pgCol("doc_list", "json[]", "{}", `{"{\"b\":1,  \"a\":\"\\\\\"}",NULL,"null"}`),
		pgCol("docb_list", "jsonb[]", "{}", `{"{\"a\": [2.50]}",NULL,"null"}`),
		pgCol("tree_list", "ltree[]", "{}", "{top.a,NULL}"),
		pgCol("feeling_list", "mood[]", "{}", `{ok,"so, so","it's \"\\\"","NULL"}`, "{ok,NULL}"),
		pgCol("day_list", "date[]", "{}", "{1969-12-31,NULL,9999-12-31}", `{"0044-03-15 BC"}`, "{infinity,-infinity}"),
		pgCol("clock_list", "time[]", "{}", "{00:00,NULL,23:59:59.999}", "{12:34:56.789012}"),
		pgCol("clock_tz_list", "timetz[]", "{}", "{12:34:56.789+00,NULL}"),
		pgCol("moment_list", "timestamp[]", "{}", `{"1969-12-31 23:59:59.999",NULL}`, `{"2024-03-31 02:30:00.000001"}`,
			`{"0044-03-15 12:00 BC"}`, "{infinity,-infinity}"),
		pgCol("instant_list", "timestamptz[]", "{}", `{"2024-10-27 02:30:00.123456+05:45",NULL}`,
			`{"0044-03-15 12:00+00 BC"}`, "{infinity,-infinity}"),
		pgCol("host_list", "inet[]", "{}", "{192.0.2.1/24,NULL,::1}"),
		pgCol("network_list", "cidr[]", "{}", "{192.0.2.0/24,NULL}"),
		pgCol("mac_list", "macaddr[]", "{}", "{08:00:2b:01:02:03,NULL}"),
		pgCol("mac8_list", "macaddr8[]", "{}", "{08:00:2b:01:02:03:04:05,NULL}"),
		pgCol("i4_range_list", "int4range[]", "{}", `{"[1,5)",NULL,empty}`),
		pgCol("i8_range_list", "int8range[]", "{}", `{"(,5)",NULL}`),
		pgCol("num_range_list", "numrange[]", "{}", `{"(1.50,2.5]",NULL}`),
		pgCol("day_range_list", "daterange[]", "{}", `{"[2024-01-02,2024-03-04)",NULL}`),
		pgCol("moment_range_list", "tsrange[]", "{}", `{"[2024-01-02 03:04:05.678901,)",NULL}`),
		pgCol("instant_range_list", "tstzrange[]", "{}", `{"[2024-01-02 03:04:05.678901+02,)",NULL}`),
	},
}

// create makes the table, empty, with the types that it needs.
func (p pgTable) create(t *testing.T, db *pgtest.Database) {
	t.Helper()
	const inline = "WITH (toast_tuple_target = 8160)" // or updates would leave values of these wide rows out
	var columns strings.Builder
	for _, column := range p.columns {
		fmt.Fprintf(&columns, "%s %s, ", pgx.Identifier{column.name}.Sanitize(), column.sqlType)
	}
	db.Exec(t, fmt.Sprintf("%s; CREATE TABLE %s (batch text, n int, %s PRIMARY KEY (batch, n)) %s", p.prelude, p.name, &columns, inline))
}

// insert adds a batch of rows that holds every value. Its last row is all NULL.
func (p pgTable) insert(t *testing.T, db *pgtest.Database, batch string) {
	t.Helper()
	var rows []string
	for n, more := 0, true; more; n++ {
		more = false
		row := []string{pgLiteral(batch), fmt.Sprint(n)}
		for _, column := range p.columns {
			if n < len(column.values) {
				row, more = append(row, pgLiteral(column.values[n])), true
			} else {
				row = append(row, "NULL")
			}
		}
		rows = append(rows, "("+strings.Join(row, ", ")+")")
	}
	db.Exec(t, "INSERT INTO "+p.name+" VALUES "+strings.Join(rows, ", "))
}

func pgLiteral(text string) string {
	if text == null {
		return "NULL"
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
