package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// A keyCase has values in the order of their index.
type keyCase struct {
	declared string
	values   []string
	// isAmbiguous says that some value is not what an event would have.
	isAmbiguous bool
}

var keyCases = []keyCase{
	{declared: "bigint", values: []string{"-9223372036854775808", "9007199254740992", "9007199254740993", "9007199254740994"}},
	{declared: "bigint unsigned", values: []string{"1", "9223372036854775808", "18446744073709551614", "18446744073709551615"}},
	{declared: "decimal(65,2)", values: []string{"-0.01", "0", strings.Repeat("9", 63) + ".98", strings.Repeat("9", 63) + ".99"}},
	{declared: "decimal(6,2) zerofill", values: []string{"1.5", "10"}},
	{declared: "float", values: []string{"0.1", "0.10000001", "16777215", "16777216"}},
	{declared: "float(7,2)", values: []string{"0.1", "0.11", "0.7"}},
	{declared: "double", values: []string{"0.3", "0.30000000000000004", "1e300"}},
	{declared: "bit(1)", values: []string{"0", "1"}},
	{declared: "bit(64)", values: []string{"0", "49", "x'fffffffffffffffe'", "x'ffffffffffffffff'"}},
	{declared: "year", values: []string{"0", "1901", "2000"}},
	{declared: "varchar(9) COLLATE utf8mb4_general_ci", values: []string{"''", "'a'", "'B'", "'c '", `'C\\'''`, "'é'", "'F'"}},
	{declared: "varchar(9) COLLATE utf8mb4_bin", values: []string{"'B'", "'a'", "'🐟'", "'🐠'"}},
	{declared: "char(3) COLLATE latin1_swedish_ci", values: []string{"'a'", "'Z'", "'Ö'"}},
	{declared: "varchar(3) COLLATE utf16_bin", values: []string{"'A'", "'a'", "'🐟'"}},
	{declared: "varbinary(3)", values: []string{"''", "x'00'", "x'0000'", "x'20'", "x'c328'", "x'ff'"}},
	{declared: "binary(2)", values: []string{"''", "x'0001'", "x'ff'"}},
	{declared: `enum('z', '1', 'it''s', 'a\\b', 'so, so')`, values: []string{"'none'", "'z'", "2", "'it''s'", `'a\\b'`, "'so, so'"}},
	{declared: "set('z', 'a', 'm')", values: []string{"''", "'z'", "'a'", "'a,z'", "'m'"}},
	{declared: "date", values: []string{"'0000-00-00'", "'2024-00-10'", "'2024-02-30'", "'2024-03-01'"}, isAmbiguous: true},
	{declared: "datetime(6)", values: []string{"'1000-01-01'", "'9999-12-31 23:59:50'", "'9999-12-31 23:59:50.000001'"}},
	{declared: "timestamp(3)", values: []string{"'1970-01-01 00:00:01'", "'2024-10-27 02:30:00'", "'2024-10-27 02:30:00.12'"}},
	{declared: "timestamp", values: []string{"'0000-00-00'", "'1970-01-01 00:00:01'"}, isAmbiguous: true},
	{declared: "time(6)", values: []string{"'-838:59:59'", "'-00:00:00.5'", "'00:00:00'", "'99:00:00'", "'100:00:00.000001'"}},
}

var mysqlKeyCases = []keyCase{
	{declared: "enum('🐟', '🐠')", values: []string{"'🐟'", "'🐠'"}, isAmbiguous: true},
}

var mariaKeyCases = []keyCase{
	{declared: "uuid", values: []string{"'ffffffff-0000-1000-8000-000000000001'", "'00000000-0000-1000-8000-000000000002'"}},
	{declared: "inet6", values: []string{"'::9'", "'::10'", "'2001:db8::1'"}},
}

func (f *fixture) testKeys(t *testing.T) {
	cases := slices.Concat(keyCases, mysqlKeyCases)
	if f.IsMariaDB {
		cases = slices.Concat(keyCases, mariaKeyCases)
	}
	for _, c := range cases {
		for _, key := range []string{"k", "k, second", "k DESC, second"} {
			var rows []string
			for i, value := range c.values {
				if strings.Contains(key, "DESC") {
					i = len(c.values) - 1 - i
				}
				rows = append(rows, fmt.Sprintf("(%d, %s, 1)", 2*i, value))
				if key != "k" {
					rows = append(rows, fmt.Sprintf("(%d, %s, 2)", 2*i+1, value))
				}
			}
			f.exec(t, fmt.Sprintf("DROP TABLE IF EXISTS keyed; CREATE TABLE keyed (n int, k %s, second int, PRIMARY KEY (%s));"+
				"INSERT INTO keyed VALUES %s", c.declared, key, strings.Join(rows, ", ")))
			if err := f.walk(t, f.describe(t, "keyed"), len(rows), c.isAmbiguous); err != nil {
				t.Errorf("%s, keyed by (%s): %v", c.declared, key, err)
			}
		}
	}

	f.exec(t, "CREATE TABLE prefixed (n int, k text, PRIMARY KEY (k(700))); INSERT INTO prefixed VALUES "+
		"(2, concat(repeat('é', 690), 'c')), (0, concat(repeat('é', 690), 'a')), (1, concat(repeat('é', 690), 'b'))")
	harness.Must(t, f.walk(t, f.describe(t, "prefixed"), 3, false))

	// These two are one character in Unicode.
	f.exec(t, "CREATE TABLE twins (k char(1) COLLATE cp932_bin PRIMARY KEY); INSERT INTO twins VALUES (_cp932 x'81e0'), (_cp932 x'8790')")
	wantBlock(t, f.reader.Read(t.Context(), source.Query{Table: f.describe(t, "twins"), Limit: 9}, ignoreRow), "utf8mb4")
}

// walk reads a table whose first column rises with its key: in pages of one row, and then by each key and by all.
func (f *fixture) walk(t *testing.T, table *source.Table, count int, isAmbiguous bool) error {
	query := source.Query{Table: table, Columns: append([]int{0}, table.Key...), Limit: 1}
	var types []change.Type
	for _, column := range table.Key {
		types = append(types, table.Columns[column].Type)
	}
	var numbers []int
	var keys []source.Key
	for range count + 1 {
		err := f.reader.Read(t.Context(), query, func(row source.Row) error {
			fromEvent, ok := f.reader.KeyOf(table, row.Cells[1:], types)
			numbers = append(numbers, int(row.Cells[0].Int))
			for _, cell := range row.Cells {
				clear(cell.Bytes)
			}
			keys = append(keys, row.Key())
			if (ok || !isAmbiguous) && !slices.Equal(fromEvent, row.Key()) {
				return fmt.Errorf("the row has the key %q, and its event %q", row.Key(), fromEvent)
			}
			return nil
		})
		if err != nil || len(keys) == 0 {
			return fmt.Errorf("after %q: %w", query.After, err)
		}
		query.After = keys[len(keys)-1]
	}
	if len(numbers) != count || !slices.IsSorted(numbers) || len(slices.Compact(slices.Clone(numbers))) != count {
		return fmt.Errorf("the pages have the rows %v with the keys %q, want %d in order", numbers, keys, count)
	}
	for i, key := range keys {
		if found := f.numbers(t, source.Query{Table: table, Columns: []int{0}, Keys: keys[i : i+1]}); !slices.Equal(found, numbers[i:i+1]) {
			return fmt.Errorf("%q finds the rows %v, want %d", key, found, numbers[i])
		}
	}
	if found := f.numbers(t, source.Query{Table: table, Columns: []int{0}, Keys: keys[1:]}); !slices.Equal(found, numbers[1:]) {
		return fmt.Errorf("%q find the rows %v", keys[1:], found)
	}
	return nil
}

// numbers returns the first cell of each row, sorted.
func (f *fixture) numbers(t *testing.T, query source.Query) (numbers []int) {
	t.Helper()
	harness.Must(t, f.reader.Read(t.Context(), query, func(row source.Row) error {
		numbers = append(numbers, int(row.Cells[0].Int))
		return nil
	}))
	slices.Sort(numbers)
	return numbers
}

func (f *fixture) testReadsUseTheIndex(t *testing.T) {
	const rows, pageRows, lookups, otherRows = 20_000, 10, 4500, 2500
	f.exec(t, `CREATE TABLE digits (d int); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		CREATE TABLE many AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d AS n
		FROM digits a, digits b, digits c, digits d, digits e WHERE e.d < 2`)
	for definition, values := range map[string]string{
		"a bigint unsigned, PRIMARY KEY (a)":                                  "18446744073709500000 + n",
		"a varchar(9) CHARACTER SET latin1 NOT NULL, UNIQUE (a)":              "lpad(n, 9, 'é')",
		"a enum('z', 'y', 'x'), b decimal(30,1), PRIMARY KEY (a, b)":          "1 + n DIV 7000, n",
		"a datetime, b varbinary(9), c int, PRIMARY KEY (a DESC, b, c DESC) ": "'2024-01-01' - INTERVAL n DIV 9000 DAY, 'b', -n",
	} {
		f.exec(t, fmt.Sprintf("DROP TABLE IF EXISTS large; CREATE TABLE large (n int, %s); INSERT INTO large SELECT n, %s FROM many;"+
			"ANALYZE TABLE large", definition, values))
		table := f.describe(t, "large")
		var keys []source.Key
		harness.Must(t, f.reader.Read(t.Context(), source.Query{Table: table, Limit: rows}, func(row source.Row) error {
			keys = append(keys, row.Key())
			return nil
		}))
		for want, query := range map[int]source.Query{
			pageRows: {Limit: pageRows}, pageRows + 1: {After: keys[rows/4], Limit: pageRows + 1},
			pageRows + 2: {After: keys[rows*3/4], Limit: pageRows + 2}, lookups: {Keys: keys[rows/2:][:lookups]},
		} {
			query.Table, query.Columns = table, []int{0}
			before := f.rowsExamined(t)
			found := len(f.numbers(t, query))
			if examined := f.rowsExamined(t) - before; found != want || examined > 2*want+otherRows {
				t.Errorf("%s: the server examined %d rows to find %d, want %d", definition, examined, found, want)
			}
		}
	}
}

func (f *fixture) rowsExamined(t *testing.T) (rows int) {
	for _, counter := range []string{"key", "next", "prev", "rnd_next"} {
		var count string
		harness.Must(t, f.DB.QueryRowContext(t.Context(), "SHOW GLOBAL STATUS LIKE 'Handler_read_"+counter+"'").Scan(new(string), &count))
		number, err := strconv.Atoi(count)
		harness.Must(t, err)
		rows += number
	}
	return rows
}

func (f *fixture) testAltered(t *testing.T) {
	for statement, want := range map[string]error{
		"ALTER TABLE changing ADD extra int FIRST":                        nil,
		"ALTER TABLE changing DROP unread":                                nil,
		"ALTER TABLE changing MODIFY price decimal(9,3)":                  source.ErrAltered,
		"ALTER TABLE changing RENAME COLUMN price TO cost":                source.ErrAltered,
		"ALTER TABLE changing MODIFY id varchar(9) COLLATE utf8mb4_bin":   source.ErrAltered,
		"ALTER TABLE changing DROP PRIMARY KEY, ADD PRIMARY KEY (unread)": source.ErrAltered,
		"DROP TABLE changing":                                             source.ErrAltered,
	} {
		f.exec(t, `DROP TABLE IF EXISTS changing; CREATE TABLE changing (id varchar(9) PRIMARY KEY, unread int, price decimal(9,2));
			INSERT INTO changing VALUES ('a', 0, 1.5)`)
		table := f.describe(t, "changing")
		f.exec(t, statement)
		var price string
		err := f.reader.Read(t.Context(), source.Query{Table: table, Columns: []int{2}, Limit: 1}, func(row source.Row) error {
			price = cellText(&table.Columns[2].Type, &row.Cells[0])
			return nil
		})
		if !errors.Is(err, want) || (price == "1.50") != (want == nil) {
			t.Errorf("after %s: read %q and %v, want %v", statement, price, err, want)
		}
	}
}

func (f *fixture) testTransactions(t *testing.T) {
	f.exec(t, "CREATE TABLE busy (id int PRIMARY KEY); INSERT INTO busy VALUES (1), (2)")
	file, position := f.BinlogEnd(t)
	query := source.Query{Table: f.describe(t, "busy"), Columns: []int{0}, Limit: 9}
	writer, err := f.DB.BeginTx(t.Context(), nil)
	harness.Must(t, err)
	_, err = writer.ExecContext(t.Context(), "UPDATE busy SET id = 3 WHERE id = 1")
	harness.Must(t, err)
	if found := f.numbers(t, query); !slices.Equal(found, []int{1, 2}) {
		t.Errorf("beside an open transaction, read %v", found)
	}
	harness.Must(t, writer.Rollback())

	stop := errors.New("enough")
	if err := f.reader.Read(t.Context(), query, func(source.Row) error { return stop }); !errors.Is(stop, err) {
		t.Errorf("the visit's error comes back as %v", err)
	}
	query.Keys = []source.Key{}
	if found := f.numbers(t, query); found != nil {
		t.Errorf("no keys find %v", found)
	}
	if nowFile, now := f.BinlogEnd(t); nowFile != file || now != position {
		t.Error("reading has written to the binlog")
	}
	f.exec(t, "SET lock_wait_timeout = 1; DROP TABLE busy") // fails if a transaction is left open
}
