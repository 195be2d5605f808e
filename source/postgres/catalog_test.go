package postgres

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestDescribeChoosesTheKey(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	database := open(t, source.Options{URL: db.URL})
	const identity = "CREATE UNIQUE INDEX own ON t (b, a); ALTER TABLE t REPLICA IDENTITY USING INDEX own"
	for indexes, want := range map[string][]int{
		"CREATE INDEX ON t (a); CREATE UNIQUE INDEX ON t (a, c)":                    nil,
		"CREATE UNIQUE INDEX ON t (a) WHERE b > 0":                                  nil,
		"CREATE UNIQUE INDEX ON t (a, abs(b))":                                      nil,
		"CREATE UNIQUE INDEX ON t (a, b); CREATE UNIQUE INDEX ON t (b) INCLUDE (c)": {1},
		"CREATE UNIQUE INDEX ON t (a); " + identity:                                 {1, 0},
		identity + "; ALTER TABLE t ADD PRIMARY KEY (c, a)":                         {2, 0},
	} {
		db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (gone int, a int NOT NULL, b int NOT NULL, c int); ALTER TABLE t DROP gone; "+indexes)
		if got := describe(t, database, "t").Key; !slices.Equal(got, want) {
			t.Errorf("%s: the key is %v, want %v", indexes, got, want)
		}
	}
}

func TestDescribeKnowsWhatTheLoginMaySee(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	database, role := newReader(t, db)
	db.Exec(t, `CREATE TABLE "Odd ""name""" (id int PRIMARY KEY, code varchar(5) NOT NULL DEFAULT 'a',
			twice int GENERATED ALWAYS AS (2 * id) STORED) PARTITION BY RANGE (id);
		CREATE TABLE part PARTITION OF "Odd ""name""" DEFAULT; INSERT INTO part VALUES (1), (2); ANALYZE part; CREATE VIEW seen AS SELECT 1`)
	name := source.Name{Schema: "public", Table: `Odd "name"`}
	tables, err := database.Tables(t.Context())
	if err != nil || !slices.Equal(tables, []source.Name{name, {Schema: "public", Table: "part"}}) {
		t.Errorf("the tables are %v, %v", tables, err)
	}
	if view, err := database.Describe(t.Context(), source.Name{Schema: "public", Table: "seen"}); view != nil || err != nil {
		t.Errorf("a view is described as %v, %v", view, err)
	}
	_, err = database.Describe(t.Context(), name)
	wantBlocked(t, err, `GRANT SELECT ON "public"."Odd ""name""" TO "`+role)

	db.Exec(t, `GRANT SELECT (id, code) ON "Odd ""name""" TO `+role+`; ALTER TABLE "Odd ""name""" ENABLE ROW LEVEL SECURITY;
		CREATE POLICY later ON "Odd ""name""" USING (id > 1)`)
	table := describe(t, database, name.Table)
	code, twice := table.Columns[1], table.Columns[2]
	if !table.HidesRows || table.EstimatedRows != 2 ||
		code.Declared != "character varying(5)" || code.Type.Length != 5 || code.Type.Native != "varchar" || !code.Type.NotNull ||
		!code.HasDefault || code.IsForbidden || !twice.IsGenerated || twice.HasDefault || twice.Type.NotNull || !twice.IsForbidden {
		t.Errorf("described as %+v", table)
	}
	if got, _, err := read(t, database, firstPage(table, "id")); err != nil || !slices.Equal(got, []string{"2"}) {
		t.Errorf("read %v, %v", got, err)
	}
	_, _, err = read(t, database, firstPage(table, "twice"))
	wantBlocked(t, err, "permission denied", "source.url")
	if describe(t, open(t, source.Options{URL: db.URL}), name.Table).HidesRows {
		t.Error("row security is said to hide rows from a superuser")
	}
}

func TestMoneyBlocksALoginWithItsOwnLocale(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, cash money)")
	database, role := newReader(t, db)
	db.Exec(t, "ALTER ROLE "+role+" SET lc_monetary = 'POSIX'")
	_, err := database.Describe(t.Context(), source.Name{Schema: "public", Table: "t"})
	wantBlocked(t, err, "RESET lc_monetary")
}
