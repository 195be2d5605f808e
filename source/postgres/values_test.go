package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// The comparison with real events is in tests/debezium. A value is a literal, and after " -> " its cell's text if that differs.
var valueCases = []struct {
	declared, described string
	values              []string
}{
	{"bool", "boolean", []string{"true", "false"}},
	{"bit(1)", "boolean", []string{"1 -> true", "0 -> false"}},
	{"varbit(9)", "bits", []string{"0010", ""}},
	{"int2", "integer", []string{"-32768", "32767"}},
	{"int8", "integer", []string{"-9223372036854775808"}},
	{"oid", "integer", []string{"4294967295"}},
	{"float4", "float32", []string{"0.1", "-0", "NaN", "1e-45"}},
	{"float8", "float64", []string{"0.30000000000000004", "-Infinity"}},
	{"numeric", "decimal", []string{"0", "0.000", "1.500", "-10000", "0.00000000012", "12345.67891", "NaN", "Infinity", "-Infinity"}},
	{"price", "decimal(8,3)", []string{"1.5 -> 1.500"}},
	{"money", "decimal(19,2)", []string{"-92233720368547758.08", "0.01"}},
	{"text", "text", []string{"", "größe 🐟"}},
	{"char(3)", "text", []string{"a -> a  "}},
	{"vector", "text", []string{"up"}},
	{"bytea", "bytes", []string{`\x`, `\x00ff`}},
	{"uuid", "uuid", []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
	{"jsonb", "json", []string{`{"a": 2.50}`}},
	{"hstore", "json", []string{" -> {}", "b=>NULL, aa=>\"\x1f\\\"\" -> " + `{"aa":"\u001F\"","b":null}`}},
	{"date", "date", []string{"0044-03-15 BC", "1969-12-31", "infinity", "-infinity"}},
	{"time", "time", []string{"24:00:00", "00:00:00.000001"}},
	{"timetz", "timetz", []string{"12:00:00+05:45"}},
	{"timestamp", "timestamp", []string{"1969-12-31 23:59:59.999999", "294276-12-31 23:59:59.999999", "-infinity"}},
	{"timestamptz", "timestamptz", []string{"2024-10-27 02:30:00.12+00", "infinity"}},
	{"interval", "interval", []string{"P14M-3DT-4H-5M-6.78S"}},
	{"inet", "text", []string{"192.0.2.1"}},
	{"tstzrange", "text", []string{`["2024-01-02 03:04:05.6+00",)`}},
	{"pair", "text", []string{`(0.30000000000000004,"\\x00")`}},
	{"point", "point", []string{"(-1.5,1e+300)"}},
	{"circle", "text", []string{"<(1,-2.5),0.1>"}},
	{"path", "geometry", []string{"((0,2)) -> 010200000002000000" + strings.Repeat("00000000000000000000000000000040", 2)}},
	{"int4[]", "integer[]", []string{"{} -> []", "[0:1]={1,NULL} -> [1,null]", "{{1},{2}} -> malformed"}},
	{"price[]", "decimal(8,3)[]", []string{"{1.5} -> [1.500]"}},
	{"text[]", "text[]", []string{"{} -> []", `{"",NULL,"NULL","\"\\,{"} -> ["",null,"NULL","\"\\,{"]`, `[0:0]={"{"} -> ["{"]`,
		"{{a},{b}} -> malformed"}},
}

func TestEachTypeIsReadWhateverTheLoginsSettings(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Exec(t, `CREATE EXTENSION hstore; CREATE DOMAIN price AS numeric(8,3); CREATE TYPE vector AS ENUM ('up');
		CREATE TYPE pair AS (a float8, b bytea)`)
	wanted := make([][]string, len(valueCases))
	for i, c := range valueCases {
		db.Exec(t, fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, cell %s); INSERT INTO t%[1]d VALUES (-1, NULL)", i, c.declared))
		wanted[i] = []string{"NULL"}
		for id, value := range c.values {
			literal, text, differs := strings.Cut(value, " -> ")
			if !differs {
				text = literal
			}
			db.Exec(t, fmt.Sprintf("INSERT INTO t%d VALUES ($1, $2::text::%s)", i, c.declared), id, literal)
			wanted[i] = append(wanted[i], text)
		}
	}
	database, _ := newReader(t, db)
	for i, c := range valueCases {
		table := describe(t, database, fmt.Sprint("t", i))
		if got := table.Columns[1].Type.String(); got != c.described {
			t.Errorf("%s is described as %s, want %s", c.declared, got, c.described)
		}
		got, _, err := read(t, database, firstPage(table, "cell"))
		if err != nil || !slices.Equal(got, wanted[i]) {
			t.Errorf("%s: got %q, %v; want %q", c.declared, got, err, wanted[i])
		}
	}
}

// Another extension may give one of these names to a type with another binary form.
func FuzzNoValuePanics(f *testing.F) {
	codecs := []codec{inBinary(readMoney(2)), inText(readBytes)}
	for _, read := range binaryKinds {
		codecs = append(codecs, inBinary(read))
	}
	for name := range reshaped {
		_, values := typeOf(pgclient.BaseType{Name: name})
		codecs = append(codecs, values)
	}
	for _, seed := range []string{"", `{"\`, `{"\}`, "{1:", "\x00\x00\x00\x01\xff\xff\xff\xfe\x00\x00\x00\x00\x7f\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(_ *testing.T, value []byte) {
		for _, values := range codecs {
			values.read(value, new(change.Cell), new(change.Arena))
			arrayOf(values, ',').read(value, new(change.Cell), new(change.Arena))
		}
	})
}
