package worker_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// writePaths gives a number of rows that takes each path, when a long flush.interval gathers them into one write.
var writePaths = map[string]int64{"unnest": 4, "copy": 2500}

// postgresScene is a scene on PostgreSQL, whichever target the shared tests have.
type postgresScene struct {
	*scene
	target *postgresTarget
}

func newPostgresScene(t *testing.T) postgresScene {
	t.Parallel()
	target := newPostgres(t)
	return postgresScene{newSceneOn(t, target), target}
}

// audit notes, in public.audit, each committed attempt to write a row of the table, and what its session was doing.
func (d *postgresTarget) audit(table string) {
	d.exec(`
		CREATE TABLE public.audit (id bigint, staged boolean, prepared bigint);
		CREATE FUNCTION public.note(bigint) RETURNS boolean LANGUAGE sql AS $$
			INSERT INTO public.audit SELECT $1, current_query() LIKE '%%pg_temp%%', count(*) FROM pg_prepared_statements RETURNING true $$;
		ALTER TABLE %s ADD CHECK (public.note(id)) NOT VALID`, table)
}

func TestPostgresTypes(t *testing.T) {
	t.Parallel()
	moment := time.Date(1969, 12, 31, 23, 59, 58, 123456000, time.UTC)
	huge, _ := new(big.Int).SetString("-123456789012345678901234567890123", 10)
	types := []struct {
		column  func(string) events.Column
		created string
		value   events.Value
		literal string
	}{
		{events.SmallintColumn, "smallint", events.Int(math.MinInt16), "-32768"},
		{events.IntegerColumn, "integer", events.Int(math.MaxInt32), "2147483647"},
		{events.BigintColumn, "bigint", events.Int(math.MaxInt64), "9223372036854775807"},
		{events.RealColumn, "real", events.Real(0.1), "0.1"},
		{events.DoubleColumn, "double precision", events.Double(1.0000000000000002e-300), "1.0000000000000002e-300"},
		{events.DoubleColumn, "double precision", events.Double(math.NaN()), "NaN"},
		{func(name string) events.Column { return events.DecimalColumn(name, 12, 4) }, "numeric(12,4)", events.Decimal(-50), "-0.0050"},
		{events.VariableDecimalColumn, "numeric", events.VariableDecimal(huge, 3), "-123456789012345678901234567890.123"},
		{events.BooleanColumn, "boolean", events.Bool(true), "true"},
		{events.TextColumn, "text", events.Text("\\N\t\"é\"\r\n{😀,} \\"), "\\N\t\"é\"\r\n{😀,} \\"},
		{events.TextColumn, "text", events.Text(""), ""},
		{events.BytesColumn, "bytea", events.Bytes([]byte{0, '\\', 0xFF}), `\x005cff`},
		{events.UUIDColumn, "uuid", events.UUID([16]byte{0: 0xAB, 15: 1}), "ab000000-0000-0000-0000-000000000001"},
		{events.JSONColumn, "json", events.Text(`{"a": [1.10, null, "\\"]}`), `{"a": [1.10, null, "\\"]}`},
		{events.DateColumn, "date", events.Date(moment), "1969-12-31"},
		{events.TimeColumn, "time", events.Time(24*time.Hour - time.Microsecond), "23:59:59.999999"},
		{events.MilliTimeColumn, "time", events.Int(1001), "00:00:01.001"},
		{events.TimestampColumn, "timestamp", events.Timestamp(moment), "1969-12-31 23:59:58.123456"},
		{events.MilliTimestampColumn, "timestamp", events.Int(-1), "1969-12-31 23:59:59.999"},
		{events.ZonedTimestampColumn, "timestamp with time zone", events.ZonedTimestamp(moment), "1970-01-01 01:59:58.123456+02"},
	}
	columns := []events.Column{events.BigintColumn("id")}
	var values, nulls events.Row
	var literals []string
	for n, c := range types {
		columns = append(columns, c.column(fmt.Sprint("c", n)).Nullable())
		values, nulls = append(values, c.value), append(nulls, events.Null())
		literals = append(literals, "'"+c.literal+"'")
	}

	for path, rows := range writePaths {
		t.Run(path, func(t *testing.T) {
			s := newPostgresScene(t)
			s.config["flush.interval"] = "1h"
			table := s.source(events.NewTable("shop.sales.all_types", []string{"id"}, columns...), 1)
			records := []*kgo.Record{table.Create(slices.Concat(events.Row{events.Int(0)}, nulls))}
			for id := range rows {
				records = append(records, table.Create(slices.Concat(events.Row{events.Int(id + 1)}, values)))
			}
			s.produce(records...)
			s.drain(0)

			source := newPostgres(t)
			source.exec("CREATE SCHEMA sales; %s; INSERT INTO sales.all_types VALUES (0); "+
				"INSERT INTO sales.all_types SELECT generate_series(1, %d), %s",
				table.CreateSQL(table.Name()), rows, strings.Join(literals, ", "))
			must(t, harness.Compare(t, source.Database, s.target.Database, "sales.all_types"))

			// An event does not say how precise the source's times are, only which unit it counts in.
			created := pgtest.Value[[]string](t, s.target.Database, `
				SELECT array_agg(regexp_replace(format_type(atttypid, atttypmod), '\(\d\)| without time zone', '', 'g') ORDER BY attnum)
				FROM pg_attribute WHERE attrelid = 'sales.all_types'::regclass AND attnum > 1`)
			for n, c := range types {
				equal(t, fmt.Sprint("the type of c", n), created[n], c.created)
			}
		})
	}
}

func TestPostgresCreatedTableHasTheSourcesColumnsAndKey(t *testing.T) {
	s := newPostgresScene(t)
	lines := s.source(events.NewTable("shop.Sales.Lines", []string{"order", "line"},
		events.IntegerColumn("line"), events.TextColumn("Note").Nullable(), events.BigintColumn("order")), 1)
	s.produce(lines.Create(events.Row{events.Int(1), events.Null(), events.Int(2)}))
	s.drain(0)
	s.target.exec(`CREATE VIEW layout AS
		SELECT format('%%s %%s %%s', attname, atttypid::regtype, attnum) FROM pg_attribute
			WHERE attrelid = '"Sales"."Lines"'::regclass AND attnum > 0
		UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '"Sales"."Lines"'::regclass AND contype <> 'n'`)
	s.wantRows("layout", "line integer 1", "Note text 2", "order bigint 3", `PRIMARY KEY ("order", line)`)
}

func TestPostgresExistingTableKeepsItsOwnLayout(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE items (origin text NOT NULL DEFAULT 'default', name varchar(10), id numeric PRIMARY KEY, " +
		"shout text GENERATED ALWAYS AS (upper(name)) STORED)")
	s.produce(i.Create(item(1, "a")), i.Create(item(2, "b")), i.Create(item(3, "c")))
	s.drain(0)
	s.target.exec("UPDATE items SET origin = 'by hand' WHERE id = 2")
	s.produce(i.Update(item(2, "z")), i.Delete(item(3, "")))
	s.drain(0)
	s.wantRows(i.table, "default|a|1|A", "by hand|z|2|Z")
}

func TestPostgresValueThatWouldChangeIsRefused(t *testing.T) {
	s := newPostgresScene(t)
	s.config["tables"] = `[{topic: "shop.*", columns: {v: {invalid: error}}}]`
	second := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	cases := map[string]struct {
		source       events.Column
		target       string
		fits, misfit events.Value
		stored       string
	}{
		"cut":     {events.TextColumn("v"), "varchar(3)", events.Text("ééé"), events.Text(private), "ééé"},
		"trimmed": {events.TextColumn("v"), "varchar(3)", events.Text("ab "), events.Text("abc "), "ab "},
		"nul":     {events.TextColumn("v"), "text", events.Text("a"), events.Text(private + "\x00"), "a"},
		"rounded": {events.VariableDecimalColumn("v"), "numeric(5,2)", events.VariableDecimal(big.NewInt(1230), 3),
			events.VariableDecimal(big.NewInt(1239), 3), "1.23"},
		"overflow": {events.VariableDecimalColumn("v"), "numeric(5,2)", events.VariableDecimal(big.NewInt(999), 0),
			events.VariableDecimal(big.NewInt(1000), 0), "999.00"},
		"wrapped":  {events.BigintColumn("v"), "integer", events.Int(math.MaxInt32), events.Int(math.MaxInt32 + 1), "2147483647"},
		"narrowed": {events.DoubleColumn("v"), "real", events.Double(0.5), events.Double(0.123456789012), "0.5"},
		"coarse": {events.TimestampColumn("v"), "timestamp(0)", events.Timestamp(second),
			events.Timestamp(second.Add(time.Microsecond)), "2026-01-02 03:04:05"},
		"required": {events.TextColumn("v").Nullable(), "text NOT NULL DEFAULT 'guess'", events.Text("a"), events.Null(), "a"},
	}
	for name, c := range cases {
		table := s.source(events.NewTable("shop.public."+name, []string{"id"}, events.BigintColumn("id"), c.source), 1)
		s.target.create(name, "v "+c.target)
		// The last record would hide the misfit, were values checked after folding.
		s.produce(table.Create(events.Row{events.Int(1), c.fits}), table.Create(events.Row{events.Int(2), c.misfit}),
			table.Update(events.Row{events.Int(2), c.fits}))
	}
	errors := strings.Split(finalError(t, s.drain(exitBlocked)), "\n")
	for name, c := range cases {
		place := "shop.public." + name + "[0]@1"
		at := slices.IndexFunc(errors, func(line string) bool { return strings.Contains(line, place) })
		if at < 0 {
			t.Errorf("no error names %s", place)
			continue
		}
		holds(t, errors[at], `column "v"`)
		s.wantRows(name, "1|"+c.stored)
	}
}

func TestPostgresHostileNamesStayNames(t *testing.T) {
	t.Parallel()
	const key, schema, name = `i"d`, `s'; --`, `t"); DROP TABLE victim; --`
	others := []string{`x" text); DROP TABLE victim; --`, "select", "$1", "%s", `back\slash`, "a.b", "Ünï ✓", "excluded"}
	for path, rows := range writePaths {
		t.Run(path, func(t *testing.T) {
			s := newPostgresScene(t)
			s.target.create("victim")
			s.config["flush.interval"] = "1h"
			s.config["kafka.group"] = "g'); DROP TABLE victim; --"
			s.config["target.state_schema"] = strconv.Quote(`state"'`)
			table := pgx.Identifier{schema, name}.Sanitize()
			s.config["target.table"] = strconv.Quote(table)

			columns, row := []events.Column{events.BigintColumn(key)}, events.Row{events.Null()}
			for _, other := range others {
				columns, row = append(columns, events.TextColumn(other)), append(row, events.Text(other))
			}
			source := s.source(events.NewTable("shop.public.hostile", []string{key}, columns...), 1)
			var records []*kgo.Record
			var want []string
			for id := range rows {
				row[0] = events.Int(id)
				records, want = append(records, source.Create(row)), append(want, fmt.Sprint(id, "|", strings.Join(others, "|")))
			}
			s.produce(append(records, source.Delete(row))...)
			s.drain(0)

			s.wantRows(table, want[:rows-1]...)
			equal(t, "the columns", pgtest.Value[string](t, s.target.Database,
				"SELECT string_agg(attname, '|' ORDER BY attnum) FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0", table),
				key+"|"+strings.Join(others, "|"))
			equal(t, "the victim's existence", s.target.exists("victim"), true)
			equal(t, "the state's existence", s.target.exists(`"state""'".positions`), true)
		})
	}
}

// PostgreSQL cuts names at 63 bytes, which could make two tables or columns one.
func TestPostgresOverlongNameBlocks(t *testing.T) {
	s := newPostgresScene(t)
	long := strings.Repeat("n", 64)
	s.items(long, 1).insert(0, 0, 1)
	wide := s.source(events.NewTable("shop.public.wide", []string{long}, events.BigintColumn(long)), 1)
	s.produce(wide.Create(events.Row{events.Int(1)}))
	holds(t, finalError(t, s.drain(exitBlocked)), "shop.public."+long, wide.Topic(), "63")
	equal(t, "a table's existence", s.target.exists(long[:63]) || s.target.exists("wide"), false)
}

// A pooler may give the next transaction another session, so none may keep anything.
func TestPostgresWritePathsLeaveNoSessionState(t *testing.T) {
	t.Parallel()
	for path, rows := range writePaths {
		t.Run(path, func(t *testing.T) {
			s := newPostgresScene(t)
			s.config["flush.interval"] = "3s"
			i := s.items("items", 1)
			s.target.create(i.table, "name text")
			s.target.audit(i.table)
			i.insert(0, 0, rows)
			s.run()
			s.catchUp()
			i.check()

			s.target.exec("CREATE VIEW sessions AS SELECT bool_or(staged), max(prepared) FROM audit")
			s.wantRows("sessions", "f|0") // new rows go straight into the table

			i.insert(0, 0, rows) // as a second snapshot does
			s.catchUp()
			i.check()
			s.wantRows("sessions", map[string]string{"unnest": "f|0", "copy": "t|0"}[path])
			equal(t, "the number of temporary tables",
				pgtest.Value[int](t, s.target.Database, "SELECT count(*) FROM pg_class WHERE relpersistence = 't'"), 0)
		})
	}
}

func TestPostgresUsersTableIsNeverTakenForStaging(t *testing.T) {
	s := newPostgresScene(t)
	s.config["flush.interval"] = "1h"
	// A first run shows what staging tables are called.
	first := s.items("first", 1)
	const needsCast = "name name" // or new rows would go straight into the table
	s.target.create(first.table, needsCast)
	s.target.exec(`
		CREATE TABLE staging_names (name text PRIMARY KEY);
		CREATE FUNCTION note_staging() RETURNS boolean LANGUAGE sql AS $$
			INSERT INTO public.staging_names SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() ON CONFLICT DO NOTHING;
			SELECT true $$;
		ALTER TABLE first ADD CHECK (id > 0 OR note_staging())`)
	first.insert(0, 0, writePaths["copy"])
	s.drain(0)
	names := s.target.rows("staging_names")
	if len(names) == 0 {
		t.Fatal("nothing was staged")
	}

	// Unless it is qualified, a table's name means the temporary one.
	s.config["target.table"] = `"{table}"`
	namesake := s.items(names[0], 1)
	s.target.create(namesake.table, needsCast)
	namesake.insert(0, 0, writePaths["copy"])
	s.drain(0)
	namesake.check()
}

func TestPostgresLostCompareAndSet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile              string
		firstAbsent, endAbsent int64
	}{
		"another worker went ahead": {"UPDATE tailrace.positions SET next_offset = 8", 5, 8},
		"an operator rewound":       {"DELETE FROM items; UPDATE tailrace.positions SET next_offset = 2, generation = generation + 1", 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPostgresScene(t)
			i := s.items("items", 1)
			i.insert(0, 0, 5)
			s.run()
			s.catchUp()

			// Uncommitted, the change is out of the worker's sight until its write runs into it.
			commit := s.target.begin(c.meanwhile)
			i.insert(0, 5, 10)
			s.waitHeld(1)
			commit()
			s.catchUp()
			i.without(c.firstAbsent, c.endAbsent).check()
		})
	}
}

func TestPostgresLostCommitReply(t *testing.T) {
	s := newPostgresScene(t)
	var loser commitLoser
	s.proxyTarget(loser.relay)
	i, release := s.heldItems(1)
	s.target.audit(i.table)
	i.insert(0, 0, 5)
	w := s.run()
	s.waitHeld(1)
	loser.victim.Store(s.target.heldSessions()[0])
	release()
	s.catchUp()
	i.insert(0, 5, 10)
	s.catchUp()
	s.stop(w)

	equal(t, "having lost a reply", loser.lost.Load(), true)
	i.check()
	equal(t, "the number of rows written", len(s.target.rows("audit")), 10)
	equalOffsets(t, "Kafka's offsets", s.committed(), s.positions())
}
