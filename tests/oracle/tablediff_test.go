package oracle_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/oracle"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestMain(m *testing.M) { defer chtest.Shutdown(); pgtest.Main(m) }

// compare runs each script in a database of its own and compares the tables called t.
func compare(t *testing.T, sourceScript, targetScript string) (int64, error) {
	t.Helper()
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	source.Exec(t, sourceScript)
	target.Exec(t, targetScript)
	return oracle.Compare(t.Context(), oracle.Table{URL: source.URL, Name: "t"}, oracle.Table{URL: target.URL, Name: "t"})
}

func TestDifferencesAreNamed(t *testing.T) {
	keyed := func(valueType, rows string) string {
		return "CREATE TABLE t (v " + valueType + ", id int PRIMARY KEY); INSERT INTO t (id, v) VALUES " + rows
	}
	const keyless = "CREATE TABLE t (a text, b text); INSERT INTO t VALUES "
	for _, c := range []struct{ name, source, target, want string }{
		{"NULL against empty", keyed("text", "(1, NULL)"), keyed("text", "(1, '')"),
			`id="1": column "v" is NULL in the source, "" in the target`},
		{"last bit of a float", keyed("float8", "(1, 0.3)"), keyed("float8", "(1, 0.30000000000000004)"), `"0.30000000000000004" in the target`},
		{"scale", keyed("numeric", "(1, 1.0)"), keyed("numeric", "(1, 1.00)"), `"1.0" in the source, "1.00" in the target`},
		{"padding", keyed("char(3)", "(1, 'a')"), keyed("text", "(1, 'a')"), `"a  " in the source`},
		{"missing last row", keyed("int", "(1, 1), (2, 2)"), keyed("int", "(1, 1)"), `id="2": missing from the target`},
		{"extra first row", keyed("int", "(2, 2)"), keyed("int", "(1, 1), (2, 2)"), `id="1": only in the target`},
		{"empty target", keyed("int", "(1, 1)"), "CREATE TABLE t (id int, v int)", "1 rows missing, 0 extra"},
		{"duplicate", keyless + "('x', 'y')", keyless + "('x', 'y'), ('x', 'y')", "0 rows missing, 1 extra"},
		{"shifted boundary", keyless + "('x', 'yz')", keyless + "('xy', 'z')", "1 rows missing, 1 extra"},
		{"NULL in a key", keyless + "('x', NULL)", keyless + "('x', '')", `a="x", b=NULL: missing`},
		{"extra column", keyed("int", "(1, 1)"), keyed("int", "(1, 1)") + "; ALTER TABLE t ADD w int", `the target ["id" "v" "w"]`},
		{"no table", keyed("int", "(1, 1)"), "SELECT", `target: ERROR: relation "t" does not exist`},
		{"failing query", keyed("int", "(1, 1)"), "CREATE VIEW t AS SELECT 1 AS id, 1/0 AS v", "target: ERROR: division by zero"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := compare(t, c.source, c.target); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %s", err, c.want)
			}
		})
	}
}

func TestEqualDespiteOrderAndSettings(t *testing.T) {
	rows, err := compare(t, `
		CREATE TABLE t ("Odd ""name" text, at timestamptz, b bytea, PRIMARY KEY (at, "Odd ""name"));
		INSERT INTO t VALUES ('é', '2020-01-02 03:04+00', '\x00'), ('Z', '2020-01-02 03:04+00', NULL), ('', '1999-01-01+00', '')`, `
		CREATE TABLE t (b bytea, at timestamptz, "Odd ""name" varchar);
		INSERT INTO t VALUES ('', '1999-01-01+00', ''), (NULL, '2020-01-02 03:04+00', 'Z'), ('\x00', '2020-01-02 04:04+01', 'é');
		DO $$ BEGIN
			EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Asia/Tokyo''', current_database());
			EXECUTE format('ALTER DATABASE %I SET bytea_output = escape', current_database());
		END $$`)
	if rows != 3 || err != nil {
		t.Errorf("got %d rows, %v; want 3 equal rows", rows, err)
	}
}

func TestEmptyTablesDoNotPass(t *testing.T) {
	if _, err := compare(t, "CREATE TABLE t (id int)", "CREATE TABLE t (id int)"); !errors.Is(err, oracle.ErrEmpty) {
		t.Errorf("got %v, want ErrEmpty", err)
	}
}

func TestAllDifferencesAreCountedAndFewListed(t *testing.T) {
	const fill = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT n, n FROM generate_series(1, 100000) n;"
	_, err := compare(t, fill, fill+`
		DELETE FROM t WHERE id % 1000 = 0; UPDATE t SET v = 0 WHERE id % 500 = 7; INSERT INTO t VALUES (-1, 0)`)
	m, ok := errors.AsType[*oracle.Mismatch](err)
	if !ok || m.Missing != 100 || m.Extra != 1 || m.Changed != 200 || len(m.Examples) != 10 {
		t.Errorf("got %v, want 100 rows missing, 1 extra, 200 changed and 10 examples", err)
	}
}
