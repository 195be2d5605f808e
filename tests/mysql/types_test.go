package mysql_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

type typeCase struct {
	declared, literal string
	typ               change.Type
	text              string
}

const malformed = "malformed"

var (
	text, blob = change.Type{Kind: change.Text}, change.Type{Kind: change.Bytes}
	geometry   = change.Type{Kind: change.Geometry, Native: "geometry"}
	unsigned64 = change.Type{Kind: change.Decimal, Precision: 20}

	sharedTypes = []typeCase{
		{"boolean", "2", change.SignedInteger(8), "2"},
		{"mediumint", "-8388608", change.SignedInteger(24), "-8388608"},
		{"int unsigned", "4294967295", change.Type{Kind: change.Integer, Max: 4294967295}, "4294967295"},
		{"bigint unsigned", "18446744073709551615", unsigned64, "18446744073709551615"},
		{"bigint(8) zerofill", "42", unsigned64, "42"},
		{"decimal(6,2) zerofill", "1.5", change.Type{Kind: change.Decimal, Precision: 6, Scale: 2}, "1.50"},
		{"float", "16777215", change.Type{Kind: change.Float32}, "16777215"},
		{"float(7,2)", "0.1", change.Type{Kind: change.Float64}, "0.10000000149011612"},
		{"double", "0.30000000000000004", change.Type{Kind: change.Float64}, "0.30000000000000004"},
		{"bit(1)", "1", change.Type{Kind: change.Bool}, "true"},
		{"bit(11)", "b'01000000011'", change.Type{Kind: change.Bits, Length: 11, Padded: true}, "01000000011"},
		{"year", "0", change.Type{Kind: change.Integer, Max: 2155}, "0"},
		{"char(5)", "' é'", change.Type{Kind: change.Text, Length: 5}, " é"},
		{"varchar(9) CHARACTER SET utf16", "'a🐟 '", change.Type{Kind: change.Text, Length: 9}, "a🐟 "},
		{"text", "''", text, ""},
		{"enum('a', 'unsigned')", "'unsigned'", text, "unsigned"},
		{"set('a', 'b')", "'b,a'", text, "a,b"},
		{"binary(3)", "x'ff'", blob, `\xff0000`},
		{"date", "'0044-03-15'", change.Type{Kind: change.Date}, "0044-03-15"},
		{"date", "'2024-00-10'", change.Type{Kind: change.Date}, malformed},
		{"date", "'2024-02-30'", change.Type{Kind: change.Date}, malformed},
		{"datetime(3)", "'1969-12-31 23:59:59.999'", change.Type{Kind: change.Timestamp, Scale: 3}, "1969-12-31 23:59:59.999"},
		{"datetime", "'0000-00-00'", change.Type{Kind: change.Timestamp}, malformed},
		{"timestamp(6) NULL", "'2024-10-27 02:30:00'", change.Type{Kind: change.TimestampTZ, Scale: 6}, "2024-10-27 02:30:00+00"},
		{"time(1)", "'-838:59:58.5'", change.Type{Kind: change.Interval, Scale: 1}, "P0M0DT-838H-59M-58.5S"},
		{"point", "POINT(1, 2)", geometry, "0101000000000000000000f03f0000000000000040"},
		{"geometry", "ST_GeomFromText('POINT(1 2)', 3857)", geometry, "0101000020110f0000000000000000f03f0000000000000040"},
		{"int INVISIBLE", "NULL", change.SignedInteger(32), "NULL"},
	}
	mysqlTypes = []typeCase{
		{"json", `'{"b":1,"a":"🐟"}'`, change.Type{Kind: change.JSON}, `{"a": "🐟", "b": 1}`},
		{"vector(2)", "STRING_TO_VECTOR('[0.1,-2]')",
			change.Type{Kind: change.Vector, Elem: &change.Type{Kind: change.Float32}, Native: "vector"}, "[0.1,-2]"},
	}
	mariaTypes = []typeCase{
		{"json", `'{"b":1,"a":"🐟"}'`, text, `{"b":1,"a":"🐟"}`},
		{"uuid", "'123e4567-e89b-12d3-a456-426655440000'", change.Type{Kind: change.UUID}, "123e4567-e89b-12d3-a456-426655440000"},
		{"inet4", "'10.0.0.1'", text, "10.0.0.1"},
		{"inet6", "'2001:db8::1'", text, "2001:db8::1"},
	}
)

func (f *fixture) testTypes(t *testing.T) {
	cases := slices.Concat(sharedTypes, mysqlTypes)
	if f.IsMariaDB {
		cases = slices.Concat(sharedTypes, mariaTypes)
	}
	var columns, values strings.Builder
	query := source.Query{Limit: 2}
	for i, c := range cases {
		fmt.Fprintf(&columns, "c%d %s, ", i, c.declared)
		fmt.Fprintf(&values, "c%d = %s, ", i, c.literal)
		query.Columns = append(query.Columns, i)
	}
	f.exec(t, fmt.Sprintf("CREATE TABLE types (%s id int PRIMARY KEY); INSERT INTO types SET %s id = 1", &columns, &values))
	query.Table = f.describe(t, "types")
	rows := 0
	harness.Must(t, f.reader.Read(t.Context(), query, func(row source.Row) error {
		rows++
		for i, c := range cases {
			typ := query.Table.Columns[i].Type
			if got := cellText(&typ, &row.Cells[i]); got != c.text || !reflect.DeepEqual(typ, c.typ) {
				t.Errorf("%s: %s reads as %q of %#v, want %q", c.declared, c.literal, got, typ, c.text)
			}
		}
		return nil
	}))
	if rows != 1 {
		t.Errorf("read %d rows, want 1", rows)
	}
}

func cellText(typ *change.Type, cell *change.Cell) string {
	switch cell.State {
	case change.Null:
		return "NULL"
	case change.Malformed:
		return malformed
	}
	return string(textform.Append(nil, typ, cell))
}

func (f *fixture) testCatalog(t *testing.T) {
	f.exec(t, "CREATE TABLE `o``dd?` (`a``?` int NOT NULL, b int, c varchar(9) NOT NULL DEFAULT 'NULL', d int AS (b + 1) VIRTUAL,"+
		" e datetime DEFAULT CURRENT_TIMESTAMP, UNIQUE a1 (b), UNIQUE a2 (c(3)), UNIQUE a3 (c, `a``?`));"+
		"INSERT INTO `o``dd?` (`a``?`, b) VALUES (1, 1); ANALYZE TABLE `o``dd?`;"+
		"CREATE TABLE keyless (a int, UNIQUE (a)); CREATE VIEW seen AS SELECT * FROM keyless")
	table := f.describe(t, "o`dd?")
	var got []string
	for _, c := range table.Columns {
		got = append(got, fmt.Sprintf("%s notnull=%t default=%t generated=%t", c.Name, c.Type.NotNull, c.HasDefault, c.IsGenerated))
	}
	want := []string{
		"a`? notnull=true default=false generated=false", "b notnull=false default=false generated=false",
		"c notnull=true default=true generated=false", "d notnull=false default=false generated=true",
		"e notnull=false default=true generated=false",
	}
	if !slices.Equal(got, want) || !slices.Equal(table.Key, []int{2, 0}) || table.EstimatedRows != 1 {
		t.Errorf("got %q with the key %v and %d rows", got, table.Key, table.EstimatedRows)
	}
	found := f.numbers(t, source.Query{Table: table, Columns: []int{3}, Keys: []source.Key{{"NULL", "1"}}})
	if !slices.Equal(found, []int{2}) {
		t.Errorf("the generated column reads as %v", found)
	}
	if key := f.describe(t, "keyless").Key; key != nil {
		t.Errorf("a nullable column is taken for the key %v", key)
	}
	for _, name := range []string{"seen", "absent", "KEYLESS"} {
		if table, err := f.reader.Describe(t.Context(), inShop(name)); table != nil || err != nil {
			t.Errorf("%s is described as %v, %v", name, table, err)
		}
	}
	names, err := f.reader.Tables(t.Context())
	harness.Must(t, err)
	isForeign := func(name source.Name) bool { return name.Schema != harness.MySQLDatabase || name.Table == "seen" }
	if !slices.Contains(names, inShop("keyless")) || !slices.Contains(names, table.Name) || slices.ContainsFunc(names, isForeign) {
		t.Errorf("the tables are %v", names)
	}
}
