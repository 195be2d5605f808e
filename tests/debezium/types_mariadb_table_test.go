package debezium_test

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// A family is a kind of value that the source and the target can print alike, whatever its column's type is.
type family int

const (
	numbers family = iota
	floats
	bitStrings
	texts
	binaries
	moments
	durations
	shapes
)

// mariaPrinters are MariaDB's expressions for each family. A shape is its extended well-known binary.
var mariaPrinters = map[family]string{
	numbers: "%s + 0", floats: "CAST(%s AS DOUBLE)", bitStrings: "BIN(%s)", texts: "%s", binaries: "HEX(%s)",
	moments: "DATE_FORMAT(%s, '%%Y-%%m-%%d %%H:%%i:%%s.%%f')", durations: "TIME_TO_SEC(%s)",
	shapes: `HEX(IF(ST_SRID(%s) = 0, ST_AsBinary(%[1]s),
		CONCAT(LEFT(ST_AsBinary(%[1]s), 4), x'20', REVERSE(UNHEX(LPAD(HEX(ST_SRID(%[1]s)), 8, '0'))), SUBSTRING(ST_AsBinary(%[1]s), 6))))`,
}

// canonical spells equal numbers alike.
func (f family) canonical(text string) string {
	if float, err := strconv.ParseFloat(text, 64); f == floats && err == nil {
		return strconv.FormatFloat(float, 'g', -1, 64)
	}
	if f != numbers && f != bitStrings && f != durations {
		return text
	}
	if number, ok := new(big.Rat).SetString(strings.NewReplacer("true", "1", "false", "0").Replace(text)); ok {
		digits, _ := number.FloatPrec()
		return number.FloatString(digits)
	}
	return text
}

// A mariaColumn is a column of a MariaDB source, and the values that it holds as SQL spells them.
type mariaColumn struct {
	name, sqlType string
	family        family
	values        []string
}

func mariaCol(name, sqlType string, f family, values ...string) mariaColumn {
	return mariaColumn{name, sqlType, f, values}
}

func wkt(text string, srid int) string { return fmt.Sprintf("ST_GeomFromText('%s', %d)", text, srid) }

// everyMariaType lacks only INET4 and INET6, which stop the connector.
var everyMariaType = []mariaColumn{
	mariaCol("flag", "boolean", numbers, "false", "true", "2"),
	mariaCol("i1", "tinyint", numbers, "0", "-128", "127"),
	mariaCol("u1", "tinyint unsigned", numbers, "0", "128", "255"),
	mariaCol("i2", "smallint", numbers, "-32768", "32767"),
	mariaCol("u2", "smallint unsigned", numbers, "32768", "65535"),
	mariaCol("i3", "mediumint", numbers, "-8388608", "8388607"),
	mariaCol("u3", "mediumint unsigned", numbers, "8388608", "16777215"),
	mariaCol("i4", "int", numbers, "-2147483648", "2147483647"),
	mariaCol("u4", "int unsigned", numbers, "2147483648", "4294967295"),
	mariaCol("i8", "bigint", numbers, "-9223372036854775808", "9223372036854775807", "9007199254740993"),
	mariaCol("u8", "bigint unsigned", numbers, "0", "9223372036854775807", "9223372036854775808", "18446744073709551615"),
	mariaCol("filled", "bigint(8) zerofill", numbers, "42", "18446744073709551615"),
	mariaCol("defaulted", "int DEFAULT 7", numbers, "1"),
	mariaCol("amount", "decimal(12,2)", numbers, "0", "-0.01", "1.28", "-1.29", "9999999999.99", "-9999999999.99"),
	mariaCol("price", "decimal(5,2) unsigned", numbers, "999.99"),
	mariaCol("whole", "decimal", numbers, "-9999999999"),
	mariaCol("wide", "decimal(65,30)", numbers, "0.000000000000000000000000000001",
		"-12345678901234567890123456789012345.123456789012345678901234567890"),
	mariaCol("f4", "float", floats, "0", "0.1", "-3.4e38", "1.5e-38", "16777216"),
	mariaCol("f4_scaled", "float(7,2)", floats, "0.1", "-12345.67"),
	mariaCol("f8", "double", floats, "0", "0.30000000000000004", "-1.7976931348623157e308", "5e-324", "1e23"),
	mariaCol("bit1", "bit(1)", bitStrings, "b'0'", "b'1'"),
	mariaCol("bit11", "bit(11)", bitStrings, "b'0'", "b'10000000001'", "b'110'", "b'11100000000'"),
	mariaCol("bit64", "bit(64)", bitStrings, "1", "x'8000000000000102'", "x'ffffffffffffffff'"),

	mariaCol("padded", "char(5)", texts, "''", "' a'", "'ééééé'"),
	mariaCol("short", "varchar(10)", texts, "''", "'ten chars!'", "'space  '", "'NULL'"),
	mariaCol("latin", "varchar(10) CHARACTER SET latin1", texts, "'größe €'"),
	mariaCol("national", "nvarchar(10)", texts, "'数据'"),
	mariaCol("utf16", "varchar(10) CHARACTER SET utf16", texts, "'a🐟'"),
	mariaCol("tiny_text", "tinytext", texts, "''", "REPEAT('t', 255)"),
	mariaCol("words", "text", texts, `'a\tb\r\nc\\N''"'`, "'größe 数据 🐟'"),
	mariaCol("medium_text", "mediumtext", texts, "REPEAT('é', 40000)"),
	mariaCol("long_text", "longtext", texts, "'long'"),
	mariaCol("doc", "json", texts, "'null'", `'{ "b":1,"a":2.50,  "a":"\\u00e9🐟" }'`, `'[]'`),
	mariaCol("mood", `enum('ok', 'so, so', 'it''s', 'a\\b', '')`, texts, "'ok'", "'so, so'", "'it''s'", `'a\\b'`, "''", "'no label'"),
	mariaCol("tags", "set('a', 'b c', 'é')", texts, "''", "'a'", "'é,a,b c'"),
	mariaCol("id", "uuid", texts, "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "'123e4567-e89b-12d3-a456-426655440000'",
		"'ffffffff-ffff-ffff-ffff-ffffffffffff'", "'00000000-0000-0000-0000-000000000000'"),

	mariaCol("fixed", "binary(4)", binaries, "x'00ff5c01'", "x'ff'", "''"),
	mariaCol("bytes", "varbinary(8)", binaries, "''", "x'00'", "x'fbefbeffffff00'"),
	mariaCol("tiny_blob", "tinyblob", binaries, "''", "x'00ff'"),
	mariaCol("plain_blob", "blob", binaries, "x'c328'"),
	mariaCol("medium_blob", "mediumblob", binaries, "REPEAT(x'00fe', 40000)"),
	mariaCol("long_blob", "longblob", binaries, "x'80'"),

	mariaCol("annum", "year", numbers, "1901", "2155", zeroYear),
	mariaCol("day", "date", moments, "'1970-01-01'", "'1969-12-31'", "'1000-01-01'", "'1582-10-10'",
		"'9999-12-31'", "'0044-03-15'", "'0000-00-00'", "'2024-00-10'"),
	mariaCol("moment", "datetime", moments, "'1000-01-01 00:00:00'", "'9999-12-31 23:59:59'",
		"'2024-03-31 02:30:00'", "'0000-00-00 00:00:00'"),
	mariaCol("moment_ms", "datetime(3)", moments, "'1969-12-31 23:59:59.999'"),
	mariaCol("moment_us", "datetime(6)", moments, "'1969-12-31 23:59:59.999999'", "'9999-12-31 23:59:59.999999'"),
	mariaCol("instant", "timestamp NULL", moments, "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'", "'0000-00-00 00:00:00'"),
	mariaCol("instant_us", "timestamp(6) NULL", moments, "'2024-10-27 02:30:00.000001'", "'2024-10-27 02:30:00.12'"),
	mariaCol("clock", "time", durations, "'00:00:00'", "'23:59:59'", "'24:00:00'", "'838:59:59'",
		"'-01:02:03'", "'-00:00:01'", "'-838:59:59'"),
	mariaCol("clock_ms", "time(3)", durations, "'12:34:56.789'", "'-01:00:00.001'"),
	mariaCol("clock_us", "time(6)", durations, "'12:34:56.789012'", "'838:59:59.999999'", "'-00:00:00.5'", "'-838:59:59.999999'"),

	mariaCol("shape", "geometry", shapes, wkt("POINT(1 2)", 0), wkt("LINESTRING(0 0, 0.1 1e300)", 3857)),
	mariaCol("spot", "point", shapes, wkt("POINT(-1.5 0.30000000000000004)", 0), wkt("POINT(13.4 52.5)", 4326)),
	mariaCol("route", "linestring", shapes, wkt("LINESTRING(0 0, 1 1.5)", 4326)),
	mariaCol("area", "polygon", shapes, wkt("POLYGON((0 0, 9 0, 0 9, 0 0), (1 1, 2 1, 1 2, 1 1))", 0)),
	mariaCol("spots", "multipoint", shapes, wkt("MULTIPOINT(0 0, 1 2)", 4326)),
	mariaCol("routes", "multilinestring", shapes, wkt("MULTILINESTRING((0 0, 1 1), (2 2, 3 3))", 0)),
	mariaCol("areas", "multipolygon", shapes, wkt("MULTIPOLYGON(((0 0, 1 0, 0 1, 0 0)))", 0)),
	mariaCol("things", "geometrycollection", shapes, wkt("GEOMETRYCOLLECTION(POINT(1 2), LINESTRING(0 0, 1 1))", 4326),
		wkt("GEOMETRYCOLLECTION EMPTY", 0)),
}

// zeroYear stops the connector in a snapshot.
const zeroYear = "0000"

const snapshotBatch = "snapshot"

// value returns the SQL of the column's value in a row of a batch.
func (c mariaColumn) value(row pgRowID) string {
	if row.n >= len(c.values) || (row.batch == snapshotBatch && c.values[row.n] == zeroYear) {
		return "NULL"
	}
	return c.values[row.n]
}

// createMariaTable makes a table of every type, with the key (batch, n).
func createMariaTable(t *testing.T, db *harness.MySQL, table string) {
	t.Helper()
	var columns strings.Builder
	for _, column := range typesOf(db) {
		fmt.Fprintf(&columns, "`%s` %s, ", column.name, column.sqlType)
	}
	db.Exec(t, fmt.Sprintf("CREATE TABLE %s (batch varchar(20), n int, %s PRIMARY KEY (batch, n))", table, &columns))
}

// insertMariaBatch adds rows that hold every value. The last is all NULL.
func insertMariaBatch(t *testing.T, db *harness.MySQL, table, batch string) {
	t.Helper()
	longest := 0
	for _, column := range typesOf(db) {
		longest = max(longest, len(column.values))
	}
	for n := range longest + 1 {
		var values strings.Builder
		for _, column := range typesOf(db) {
			values.WriteString(", " + column.value(pgRowID{batch, n}))
		}
		db.Exec(t, fmt.Sprintf("SET sql_mode = ''; INSERT INTO %s VALUES ('%s', %d%s)", table, batch, n, &values))
	}
}

// read returns the column's canonical text in each row of a table.
func (c mariaColumn) read(t *testing.T, db *harness.MySQL, table string) map[pgRowID]string {
	t.Helper()
	printer := mariaPrinters[c.family]
	if !db.IsMariaDB {
		printer = cmp.Or(mysqlPrinters[c.family], printer)
	}
	printed := fmt.Sprintf(printer, "`"+c.name+"`")
	query := fmt.Sprintf("SELECT batch, n, IFNULL(CONCAT(%s), '%s') FROM %s", printed, null, table)
	rows, err := db.DB.QueryContext(t.Context(), query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	cells := map[pgRowID]string{}
	for rows.Next() {
		var id pgRowID
		var text string
		if err := rows.Scan(&id.batch, &id.n, &text); err != nil {
			t.Fatal(err)
		}
		cells[id] = c.family.canonical(text)
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return cells
}
