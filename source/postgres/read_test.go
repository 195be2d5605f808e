package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const oddTexts = `'', 'a', 'B', 'c ', 'NULL', 'é', 'Z"\{,}', 'a-b', 'ab'`

// Each case has a table {} with the key (k, j) or k, whose order is `order`.
var keyCases = []struct {
	name, create, values, order string
	// fromEvents says that KeyOf takes the key.
	fromEvents bool
}{
	{"integer", "(k int8 PRIMARY KEY, j int)", "-9223372036854775808, 2, 10, -1", "k", true},
	{"composite", `(k text COLLATE english, j int, PRIMARY KEY (j, k))`, oddTexts, "j, k", true},
	{"caseless", "(k text COLLATE caseless, j int, PRIMARY KEY (k, j))", oddTexts, "k, j", true},
	{"citext", "(k extensions.citext, j int, PRIMARY KEY (k, j))", oddTexts, "k, j", true},
	{"own_collation", `(k text COLLATE caseless NOT NULL, j int); CREATE UNIQUE INDEX ON {} (k COLLATE "C") INCLUDE (j)`,
		"'a', 'A', 'b', 'B'", `k COLLATE "C"`, true},
	{"descending", "(k int NOT NULL, j int NOT NULL); CREATE UNIQUE INDEX ON {} (k, j DESC)", "3, 1, 2", "k, j", true},
	{"padded", "(k char(7) PRIMARY KEY, j int)", oddTexts, "k", true},
	{"enum", "(k feeling PRIMARY KEY, j int)", "'glad', 'sad', 'so, so'", "k", true},
	{"flag", "(k bool PRIMARY KEY, j int)", "true, false", "k", true},
	{"one_bit", "(k bit PRIMARY KEY, j int)", "'1', '0'", "k", true},
	{"bits", "(k bit(3) PRIMARY KEY, j int)", "'010', '001', '100'", "k", true},
	{"bytes", "(k bytea PRIMARY KEY, j int)", `'', '\x00', '\xff5c'`, "k", true},
	{"floats", "(k float8 PRIMARY KEY, j int)", "'0.3', '0.30000000000000004', 'NaN', '-Infinity'", "k", true},
	{"decimal", "(k numeric PRIMARY KEY, j int)", "1.50, -0.001, 10", "k", true},
	{"cash", "(k money PRIMARY KEY, j int)", "1234.5, -0.01, 10", "k", true},
	{"instant", "(k timestamptz PRIMARY KEY, j int)", "'2024-02-01 00:00:00.000001Z', '2024-02-01Z', '0044-03-15Z BC', 'infinity'", "k", true},
	{"span", "(k interval PRIMARY KEY, j int)", "'-1 day 2 hours', '-1 day -2 hours', '1 mon'", "k", false},
	{"list", "(k text[] PRIMARY KEY, j int)", `'{}', '{a,NULL}', '{"b,"}'`, "k", false},
	{"partitioned", "(k int, j int, PRIMARY KEY (k, j)) PARTITION BY LIST (j); CREATE TABLE {}_1 PARTITION OF {} FOR VALUES IN (1); " +
		"CREATE TABLE {}_2 PARTITION OF {} DEFAULT", "3, 1, 2", "k, j", true},
	{"parent", "(k int PRIMARY KEY, j int); CREATE TABLE {}_child () INHERITS ({}); INSERT INTO {}_child VALUES (1), (9)", "1, 2", "k", true},
	{"chunks", "(k int PRIMARY KEY, j int); CREATE SCHEMA _timescaledb_internal; CREATE TABLE _timescaledb_internal.chunk () " +
		"INHERITS ({}); INSERT INTO _timescaledb_internal.chunk VALUES (9)", "1, 2", "k", true},
}

func TestPagesAndLookupsFindEachRowOnce(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Exec(t, `CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO PUBLIC; CREATE EXTENSION citext SCHEMA extensions;
		CREATE TYPE mood AS ENUM ('sad', 'so, so', 'glad'); CREATE DOMAIN feeling AS mood`)
	if pgtest.Value[bool](t, db, "SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')") {
		db.Exec(t, `CREATE COLLATION english FROM "en-x-icu";
			CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
	} else { // conda-forge's PostgreSQL 14 has no ICU
		db.Exec(t, `CREATE COLLATION english FROM "POSIX"; CREATE COLLATION caseless FROM "POSIX"`)
	}
	for _, c := range keyCases {
		name := "by_" + c.name
		db.Exec(t, strings.ReplaceAll("CREATE TABLE {} "+c.create+"; ALTER TABLE {} ADD n serial", "{}", name))
		typ := pgtest.Value[string](t, db, "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::text::regclass "+
			"AND attname = 'k'", name)
		for j := range 2 {
			db.Exec(t, fmt.Sprintf("INSERT INTO %s SELECT k::text::%s, %d FROM unnest(ARRAY[%s]) k ON CONFLICT DO NOTHING", name, typ, j, c.values))
		}
	}
	database, _ := newReader(t, db)
	for _, c := range keyCases {
		t.Run(c.name, func(t *testing.T) {
			only := map[bool]string{true: "ONLY "}[c.name == "parent"]
			want := pgtest.Value[[]string](t, db, fmt.Sprintf("SELECT array_agg(n::text ORDER BY %s) FROM %sby_%s", c.order, only, c.name))
			table := describe(t, database, "by_"+c.name)
			got, keys := readInPagesOfOne(t, database, table)
			if !slices.Equal(got, want) {
				t.Fatalf("the pages have the rows %v, want %v", got, want)
			}
			wantFound(t, database, table, append(keys[1:], keys[1]), want[1:])
			wantFound(t, database, table, []source.Key{}, nil)
			keys = keysAsFromEvents(t, database, table)
			if c.fromEvents {
				wantFound(t, database, table, keys, want)
			} else if keys != nil {
				t.Errorf("KeyOf takes a key that events do not carry exactly")
			}
		})
	}
}

func readInPagesOfOne(t *testing.T, database source.Database, table *source.Table) (all []string, allKeys []source.Key) {
	t.Helper()
	query := firstPage(table, "n")
	query.Limit = 1
	for range 100 {
		texts, keys, err := read(t, database, query)
		must(t, err)
		if len(keys) == 0 {
			break
		}
		all, allKeys, query.After = append(all, texts...), append(allKeys, keys...), keys[0]
	}
	return all, allKeys
}

func wantFound(t *testing.T, database source.Database, table *source.Table, keys []source.Key, want []string) {
	t.Helper()
	got, _, err := read(t, database, source.Query{Table: table, Columns: []int{table.ColumnIndex("n")}, Keys: keys})
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the keys %q find %v, %v; want %v", keys, got, err, want)
	}
}

func keysAsFromEvents(t *testing.T, database source.Database, table *source.Table) (keys []source.Key) {
	t.Helper()
	var types []change.Type
	for _, index := range table.Key {
		types = append(types, table.Columns[index].Type)
	}
	must(t, database.Read(t.Context(), source.Query{Table: table, Columns: table.Key, Limit: 100}, func(row source.Row) error {
		if key, ok := database.KeyOf(table, row.Cells, types); ok {
			keys = append(keys, key)
		}
		return nil
	}))
	return keys
}

// A read that sorted or scanned would cost as much as the table.
func TestReadsUseTheIndexWithoutStatistics(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Exec(t, `CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN feeling AS mood;
		CREATE TABLE t (a varchar(5) NOT NULL, b citext NOT NULL, c feeling NOT NULL, d numeric(9,2) NOT NULL, e int) PARTITION BY HASH (d);
		CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1); CREATE UNIQUE INDEX ON t (a COLLATE "POSIX", b, c, d)`)
	d := open(t, source.Options{URL: db.URL}).(*database)
	table, key := describe(t, d, "t"), source.Key{"a", "b", "ok", "1"}
	for _, query := range []source.Query{{After: key, Limit: 1000}, {Keys: []source.Key{key, key}}} {
		query.Table, query.Columns = table, []int{4}
		relation := d.relations[table.Name]
		rows, _ := relation.statementFor(query)
		var plan string
		must(t, d.transact(t.Context(), readSettingsSQL+relation.searchPathSQL(), func(ctx context.Context, tx pgx.Tx) error {
			result := tx.Conn().PgConn().ExecParams(ctx, "EXPLAIN "+rows.sql, rows.parameters, nil, nil, nil).Read()
			plan = fmt.Sprintf("%s", result.Rows)
			return result.Err
		}))
		if !strings.Contains(plan, "Index Cond") || regexp.MustCompile(`Seq Scan|Sort  |Filter`).MatchString(plan) {
			t.Errorf("the plan is %s", plan)
		}
	}
}

func TestKeyOfRefusesWhatAModeMayHaveChanged(t *testing.T) {
	text, micros := change.Type{Kind: change.Text}, change.Type{Kind: change.Timestamp, Scale: 6}
	for name, c := range map[string]struct{ column, event change.Type }{
		"encoded bytes":       {change.Type{Kind: change.Bytes}, text},
		"base64 decimal":      {change.Type{Kind: change.Decimal}, text},
		"rounded decimal":     {change.Type{Kind: change.Decimal}, change.Type{Kind: change.Float64}},
		"milliseconds":        {micros, change.Type{Kind: change.Timestamp, Scale: 3}},
		"number without unit": {micros, change.SignedInteger(64)},
		"no uuid":             {change.Type{Kind: change.UUID}, text},
	} {
		table := &source.Table{Columns: []source.Column{{Type: c.column}}, Key: []int{0}}
		if key, ok := new(database).KeyOf(table, []change.Cell{{Bytes: []byte("1234")}}, []change.Type{c.event}); ok {
			t.Errorf("%s gives the key %q", name, key)
		}
	}
}

func TestReadNoticesAnAlteredTable(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	database, role := newReader(t, db)
	for alteration, want := range map[string]error{
		"ALTER TABLE t ADD more int, DROP other":     nil,
		"ALTER TABLE t ALTER cell TYPE numeric(9,3)": source.ErrAltered,
		"ALTER TABLE t ALTER cell TYPE text":         source.ErrAltered,
		"ALTER TABLE t ALTER id TYPE int8":           source.ErrAltered,
		"ALTER TABLE t RENAME cell TO renamed":       source.ErrAltered,
		"ALTER TABLE t DROP CONSTRAINT t_pkey":       source.ErrAltered,
		"ALTER TABLE t ENABLE ROW LEVEL SECURITY":    source.ErrAltered,
		"DROP TABLE t": source.ErrAltered,
		"DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY)": source.ErrAltered,
	} {
		db.Exec(t, `DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, other int, cell numeric(9,2)); INSERT INTO t VALUES (1, 2, 3);
			ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO `+role+"; GRANT SELECT ON t TO "+role)
		query := firstPage(describe(t, database, "t"), "cell")
		db.Exec(t, alteration)
		for range 2 { // the second read has the new description
			got, _, err := read(t, database, query)
			if !errors.Is(err, want) || (want == nil) != slices.Equal(got, []string{"3.00"}) {
				t.Errorf("after %s: got %v, %v; want %v", alteration, got, err, want)
			}
		}
	}
}

func TestErrorsOfARead(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Exec(t, `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
		CREATE TABLE visits (id int); CREATE TABLE guarded (id int PRIMARY KEY); INSERT INTO guarded VALUES (1);
		CREATE FUNCTION visit() RETURNS bool SECURITY DEFINER LANGUAGE sql AS 'INSERT INTO public.visits VALUES (1) RETURNING true';
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY writes ON guarded USING (visit())`)
	database, _ := newReader(t, db)
	query := firstPage(describe(t, database, "t"), "id")

	stop := errors.New("stop")
	if err := database.Read(t.Context(), query, func(source.Row) error { return stop }); err != stop { //nolint:errorlint // not wrapped
		t.Errorf("the visit's error came back as %v", err)
	}
	_, _, err := read(t, database, source.Query{Table: query.Table, Columns: query.Columns, Keys: []source.Key{{"confidential"}}})
	if err == nil || strings.Contains(err.Error(), "confidential") {
		t.Errorf("a key that is no integer gives %v", err)
	}
	_, _, err = read(t, database, firstPage(describe(t, database, "guarded"), "id"))
	wantBlocked(t, err, "25006")

	holder, err := db.Pool.Begin(t.Context())
	must(t, err)
	_, err = holder.Exec(t.Context(), "LOCK t")
	must(t, err)
	_, _, err = read(t, database, query)
	must(t, holder.Rollback(t.Context()))
	if change.ClassOf(err) != change.Transient || change.ReasonOf(err) != change.Locked {
		t.Errorf("a locked table gives %v", err)
	}
}

func BenchmarkRead(b *testing.B) {
	const rows = 20_000
	db := pgtest.NewDatabase(b)
	db.Exec(b, fmt.Sprintf(`CREATE TABLE t AS SELECT n::int8 AS id, n AS customer, gen_random_uuid() AS token, 'paid' AS status,
		(n / 7.0)::numeric(12,2) AS total, n::float8 AS weight, true AS gift, md5(n::text) AS note, now() AS created, now()::date AS day,
		'{"a": 1}'::jsonb AS more, 3::int2 AS items FROM generate_series(1, %d) n; ALTER TABLE t ADD PRIMARY KEY (id)`, rows))
	database, _ := newReader(b, db)
	query := source.Query{Table: describe(b, database, "t"), Columns: []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, Limit: rows}
	b.ReportAllocs()
	for b.Loop() {
		must(b, database.Read(b.Context(), query, func(source.Row) error { return nil }))
	}
	b.ReportMetric(float64(b.N)*rows/b.Elapsed().Seconds(), "rows/s")
}
