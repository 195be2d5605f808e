package worker_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// shapeOf is the source table shop.public.NAME at one time: the key id, and further columns.
func shapeOf(name string, columns ...events.Column) *events.Table {
	return events.NewTable("shop.public."+name, []string{"id"}, append([]events.Column{events.BigintColumn("id")}, columns...)...)
}

func textShape(name string, columns ...string) *events.Table {
	var all []events.Column
	for _, column := range columns {
		all = append(all, events.TextColumn(column).Nullable())
	}
	return shapeOf(name, all...)
}

func rowOf(id int64, values ...events.Value) events.Row {
	return append(events.Row{events.Int(id)}, values...)
}

func (s *scene) wantColumns(name, expected string) {
	s.t.Helper()
	got, want := s.target.columns(s.target.table(name), expected)
	equal(s.t, "the layout of "+name, got, want)
}

// problemOf waits until the first partition of shop.public.NAME is stopped, and returns why.
func (s *scene) problemOf(w *harness.Worker, name string, parts ...string) (remedy string) {
	s.t.Helper()
	return s.waitEvent(w, "topic blocked", append(parts, `"shop.public.`+name+`"`)...)["remedy"]
}

func TestEvolveAddsAndNeverDrops(t *testing.T) {
	s := newScene(t)
	first := s.source(textShape("t", "a", "b"), 1)
	dropped := textShape("t", "a")
	optional := textShape("t", "a", "c")
	wider := textShape("t", "a", "c", "d")
	x, y := events.Text("x"), events.Text("y")
	s.produce(first.Create(rowOf(1, x, y)), dropped.Create(rowOf(2, x)), optional.Create(rowOf(3, x, y)), wider.Create(rowOf(4, x, x, y)))
	log := s.drain(0)

	s.wantColumns("t", "id bigint, a text, b text, c text, d text")
	s.wantRows(s.target.table("t"), "1|x|y|NULL|NULL", "2|x|NULL|NULL|NULL", "3|x|NULL|y|NULL", "4|x|NULL|x|y")
	holds(t, log, "no longer")
	s.wantMarks()
}

func TestEvolveWidensKnownTypes(t *testing.T) {
	s := newScene(t)
	narrow := s.source(shapeOf("t", events.IntegerColumn("n"), events.DecimalColumn("d", 5, 2),
		events.RealColumn("f"), events.MilliTimestampColumn("at")), 1)
	wide := shapeOf("t", events.BigintColumn("n"), events.DecimalColumn("d", 6, 4), events.DoubleColumn("f"), events.TimestampColumn("at"))
	s.produce(
		narrow.Create(rowOf(1, events.Int(7), events.Decimal(99999), events.Real(0.5), events.Int(1001))),
		wide.Create(rowOf(2, events.Int(math.MaxInt64), events.Decimal(1), events.Double(0.123456789012), events.Int(1))),
		narrow.Create(rowOf(3, events.Int(8), events.Decimal(1), events.Real(2), events.Int(2))),
	)
	s.drain(0)
	s.wantColumns("t", "id bigint, n bigint, d numeric(7,4), f "+either("double precision", "float8")+", at timestamp without time zone")
	s.wantRows(s.target.table("t"), "1|7|999.9900|0.5|1970-01-01 00:00:01.001",
		"2|9223372036854775807|0.0001|0.123456789012|1970-01-01 00:00:00.000001", "3|8|0.0100|2|1970-01-01 00:00:00.002")
}

func TestEvolveLeavesPinnedAndUnprovenTypes(t *testing.T) {
	s := newScene(t)
	s.config["tables"] = `[{topic: "shop.*", columns: {pinned: {invalid: clamp}}}]`
	s.target.create(s.target.table("t"), "pinned integer", "loose numeric(5,2)")
	table := s.source(shapeOf("t", events.BigintColumn("pinned"), events.TextColumn("loose")), 1)
	s.produce(table.Create(rowOf(1, events.Int(math.MaxInt64), events.Text("1.25"))))
	s.drain(0)
	s.wantColumns("t", "id bigint, pinned integer, loose numeric(5,2)")
	s.wantRows(s.target.table("t"), "1|2147483647|1.25")
}

// MariaDB's BOOLEAN is a number in a snapshot, and a boolean in the log, or the reverse.
func TestEvolveBooleanFlips(t *testing.T) {
	s := newScene(t)
	s.config["target.evolve"] = "false"
	number, flag := events.SmallintColumn("v"), events.BooleanColumn("v")
	s.source(shapeOf("flag", flag), 1)
	s.source(shapeOf("number", number), 1)
	s.produce(
		shapeOf("flag", flag).Create(rowOf(1, events.Bool(false))), shapeOf("flag", number).Create(rowOf(2, events.Int(1))),
		shapeOf("number", number).Create(rowOf(1, events.Int(2))), shapeOf("number", flag).Create(rowOf(2, events.Bool(true))),
	)
	s.drain(0)
	s.wantRows(s.target.table("flag"), "1|f", "2|t")
	s.wantRows(s.target.table("number"), "1|2", "2|1")
}

func TestEvolveRelaxesNotNullOnlyWhenItMust(t *testing.T) {
	s := newScene(t)
	s.target.create(s.target.table("t"), "nulled text NOT NULL", "kept text NOT NULL", "gone text NOT NULL")
	whole, x := s.source(textShape("t", "nulled", "kept", "gone"), 1), events.Text("x")
	s.produce(whole.Create(rowOf(1, x, x, x)), whole.Create(rowOf(2, events.Null(), x, x)),
		textShape("t", "nulled", "kept").Create(rowOf(3, x, x)))
	s.drain(0)
	s.wantRows(s.target.table("t"), "1|x|x|x", "2|NULL|x|x", "3|x|x|NULL")

	s.config["target.evolve"] = "false"
	s.produce(whole.Create(rowOf(4, x, events.Null(), x)))
	refusal := finalError(t, s.drain(exitBlocked))
	holds(t, refusal, `column "kept"`, "NOT NULL")
	s.target.exec("%s", pastable.FindString(refusal))
	s.drain(0)
	s.wantRows(s.target.table("t"), "1|x|x|x", "2|NULL|x|x", "3|x|x|NULL", "4|x|NULL|x")
}

func TestEvolveAsksAboutARename(t *testing.T) {
	s := newScene(t)
	ways := []string{"mapped", "renamed", "added"}
	for _, name := range ways {
		s.produce(s.source(textShape(name, "old"), 1).Create(rowOf(1, events.Text("x"))),
			textShape(name, "new").Create(rowOf(2, events.Text("y"))))
	}
	w := s.run()
	remedies := map[string]string{}
	for _, name := range ways {
		remedies[name] = s.problemOf(w, name, "may be a new name")
		s.wantColumns(name, "id bigint, old text")
	}
	harness.Command(t, s.config, "check").Want(t, exitBlocked, `may be a new name for "old"`, "RENAME COLUMN", "ADD COLUMN")

	s.target.exec("%s", pastable.FindAllString(remedies["renamed"], -1)[0])
	s.target.exec("%s", pastable.FindAllString(remedies["added"], -1)[1])
	s.waitPositions(harness.Offsets{{Topic: "shop.public.mapped"}: 1, {Topic: "shop.public.renamed"}: 2, {Topic: "shop.public.added"}: 2})
	s.stop(w)
	s.config["tables"] = "[{topic: shop.public.mapped, " + strings.Split(remedies["mapped"], "`")[1] + "}]"
	s.drain(0)

	s.wantColumns("mapped", "id bigint, old text")
	s.wantRows(s.target.table("mapped"), "1|x", "2|y")
	s.wantColumns("renamed", "id bigint, new text")
	s.wantRows(s.target.table("renamed"), "1|x", "2|y")
	s.wantRows(s.target.table("added"), "1|x|NULL", "2|NULL|y")
}

// Events from before a rename can still be on their way, in another partition.
func TestEvolveDoesNotBringBackARenamedColumn(t *testing.T) {
	s := newScene(t)
	before := s.source(textShape("t", "old"), 1)
	s.produce(before.Create(rowOf(1, events.Text("x"))))
	s.drain(0)
	s.target.exec("ALTER TABLE %s RENAME COLUMN old TO new", s.target.table("t"))
	s.produce(before.Create(rowOf(2, events.Text("y"))))
	s.mapTables("t, " + configLine.FindStringSubmatch(s.blocked(`columns: {"old": {name: "new"}}`))[1])
	s.drain(0)
	s.wantColumns("t", "id bigint, new text")
	s.wantRows(s.target.table("t"), "1|x", "2|y")
}

func TestEvolveOffBlocksWithStatementsThatWork(t *testing.T) {
	s := newScene(t)
	s.config["target.evolve"] = "false"
	s.target.create(s.target.table("t"), "n integer")
	table := s.source(shapeOf("t", events.BigintColumn("n").Nullable(), events.TextColumn("more").Nullable()), 1)
	s.produce(table.Create(rowOf(1, events.Int(math.MaxInt64), events.Text("x"))))
	harness.Command(t, s.config, "check").Want(t, exitBlocked, "target.evolve is false", "cannot hold every value", "ADD COLUMN")
	for _, statement := range pastable.FindAllString(s.problemOf(s.run(), "t"), -1) {
		s.target.exec("%s", statement)
	}
	s.catchUp()
	s.wantRows(s.target.table("t"), "1|9223372036854775807|x")
}

func TestEvolveWithRacingWorkers(t *testing.T) {
	s := newScene(t)
	const partitions = 4
	rounds := either(50, 12) // each costs ClickHouse far more
	s.source(textShape("t"), partitions)
	first := s.run()
	s.waitEvent(first, "partitions assigned", `"count":4`)
	s.waitEvent(s.run(), "partitions assigned", `"count":2`)
	var (
		columns, want []string
		values        []events.Value
		records       []*kgo.Record
	)
	for round := range rounds {
		columns, values = append(columns, fmt.Sprint("c", round)), append(values, events.Text("v"))
		for partition := range int32(partitions) {
			id := int64(round*partitions) + int64(partition)
			record := textShape("t", columns...).Create(rowOf(id, values...))
			record.Partition = partition
			records = append(records, record)
			want = append(want, fmt.Sprint(id, strings.Repeat("|v", round+1), strings.Repeat("|NULL", rounds-round-1)))
		}
	}
	s.produce(records...)
	s.catchUp()
	s.wantColumns("t", "id bigint, "+strings.Join(columns, " text, ")+" text")
	s.wantRows(s.target.table("t"), want...)
}

func TestNamesMatchExactlyElseByCase(t *testing.T) {
	s := newScene(t)
	s.target.create(s.target.table("lower"), "fullname text")
	s.target.create(s.target.table("both"), "a text")
	s.produce(
		s.source(textShape("LOWER", "FullName"), 1).Create(rowOf(1, events.Text("x"))),
		s.source(textShape("both", "A", "a"), 1).Create(rowOf(1, events.Text("upper"), events.Text("lower"))),
	)
	s.drain(0)
	s.wantColumns("lower", "id bigint, fullname text")
	s.wantRows(s.target.table("lower"), "1|x")
	s.wantColumns("both", "id bigint, a text, A text")
	s.wantRows(s.target.table("both"), "1|lower|upper")
}

func TestNamesNeverTakeOverAnothersColumn(t *testing.T) {
	s := newScene(t)
	s.target.create(s.target.table("t"), "a text")
	s.produce(
		s.source(textShape("t", "A"), 1).Create(rowOf(1, events.Text("upper"))),
		textShape("t", "A", "a").Create(rowOf(2, events.Text("upper"), events.Text("lower"))),
	)
	remedy := s.problemOf(s.run(), "t", "gained a column of just that name")
	s.command("check").Want(t, exitBlocked, "gained a column of just that name", remedy)
	s.paste(remedy)
	s.catchUp()
	s.wantColumns("t", "id bigint, A text, a text")
	s.wantRows(s.target.table("t"), "1|upper|NULL", "2|upper|lower")
}

func TestNamesNeverShareAColumnByCase(t *testing.T) {
	s := newScene(t)
	s.target.create(s.target.table("t"), "ab text")
	s.produce(s.source(textShape("t", "Ab", "AB"), 1).Create(rowOf(1, events.Text("first"), events.Text("second"))))
	s.command("check").Want(t, exitBlocked, "only in letter case", "ADD COLUMN")
	s.paste(s.problemOf(s.run(), "t", "only in letter case"))
	s.catchUp()
	s.wantRows(s.target.table("t"), "1|first|second")
}

func TestNamesOfTablesThatDifferInCaseNeverCollide(t *testing.T) {
	s := newScene(t)
	lower, upper := s.items("twin", 1), s.items("TWIN", 1)
	s.target.create(lower.table, "name text")
	lower.insert(0, 0, 2)
	upper.insert(0, 1, 3)
	upper.table = s.target.table(`"TWIN"`)
	s.drain(0)
	lower.check()
	upper.check()
}

func TestPostgresEvolvesAPartitionedTable(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(`CREATE TABLE t (id integer PRIMARY KEY, n integer NOT NULL) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)`)
	table := s.source(shapeOf("t", events.BigintColumn("n").Nullable(), events.TextColumn("more")), 1)
	s.produce(table.Create(rowOf(1, events.Int(math.MaxInt64), events.Text("x"))), table.Create(rowOf(2, events.Null(), events.Text("y"))))
	holds(t, s.drain(0), "cannot be widened as it stands", "the partition key")
	s.wantColumns("t", "id integer, n bigint, more text")
	s.wantRows("part", "1|9223372036854775807|x", "2|NULL|y")
}

func TestEvolveWidensOnlyWhatTheSchemaProves(t *testing.T) {
	const propagated = "string __debezium.source.column.type="
	var scenarios []scenario
	for _, c := range []struct{ name, kind, value, column, becomes, stored string }{
		{"longer varchar", propagated + "VARCHAR __debezium.source.column.length=9", `"abcd"`, "varchar(2)", "character varying(9)", "abcd"},
		{"text", propagated + "TEXT", `"abcd"`, "varchar(2)", "text", "abcd"},
		{"any string", "string", `"ab"`, "varchar(2)", "character varying(2)", "ab"},
		{"array", "[]int64", "[4294967296]", "integer[]", "bigint[]", "{4294967296}"},
		{"identity", "int64", "4294967296", "integer GENERATED BY DEFAULT AS IDENTITY", "bigint", "4294967296"},
		{"decimal of unknown size", "bytes org.apache.kafka.connect.data.Decimal scale=3", "1.5", "numeric(4,2)", "numeric(4,2)", "1.50"},
	} {
		scenarios = append(scenarios, scenario{
			name: c.name, postgresOnly: true, existing: []string{"v " + c.column},
			records: []message{typedOrigin("postgresql", "v "+c.kind).create(1, `"v":`+c.value)},
			rows:    []string{"1|" + c.stored}, columns: "id bigint, v " + c.becomes,
		})
	}
	runTogether(t, append(scenarios, scenario{
		name: "no schema", settings: asRows, existing: []string{"v integer"},
		records: []message{{`{"id":1}`, `{"v":7}`}, {`{"id":2}`, `{"v":4294967296}`}},
		rows:    []string{"1|7"}, columns: "id bigint, v integer", pauses: []string{"out of range", "ALTER TABLE"},
	}))
}

// One worker's events gain digits before the point, and the other's after it. Neither may undo the other's change.
func TestPostgresRacingWorkersOnlyWiden(t *testing.T) {
	s := newPostgresScene(t)
	const rounds = 10
	s.source(textShape("t"), 2)
	s.waitEvent(s.run(), "partitions assigned", `"count":2`)
	s.waitEvent(s.run(), "partitions assigned", `"count":1`)
	var (
		records []*kgo.Record
		want    []string
	)
	for round := range rounds {
		large := shapeOf("t", events.DecimalColumn("d", round+1, 0)).Create(rowOf(int64(round), events.Decimal(int64(math.Pow10(round)))))
		small := shapeOf("t", events.DecimalColumn("d", round+1, round+1)).Create(rowOf(int64(rounds+round), events.Decimal(1)))
		large.Partition, small.Partition = 0, 1
		records = append(records, large, small)
		want = append(want, fmt.Sprintf("%d|%.*f", round, rounds, math.Pow10(round)),
			fmt.Sprintf("%d|%.*f", rounds+round, rounds, math.Pow10(-round-1)))
	}
	s.produce(records...)
	s.catchUp()
	s.wantColumns("t", "id bigint, d numeric(20,10)")
	s.wantRows("t", want...)
}

func TestRetypedFloatsKeepTheirDigits(t *testing.T) {
	s := newScene(t)
	s.target.create(s.target.table("t"), "f float8")
	floats, decimals := s.source(shapeOf("t", events.DoubleColumn("f")), 1), shapeOf("t", events.DecimalColumn("f", 40, 17))
	s.produce(floats.Create(rowOf(1, events.Double(0.30000000000000004))), decimals.Create(rowOf(2, events.Decimal(100000000000000001))))
	s.target.exec("%s", pastable.FindString(s.waitEvent(s.run(), "partition paused", "would be rounded")["remedy"]))
	s.catchUp()
	s.wantRows(s.target.table("t"), "1|0.30000000000000004", "2|1.00000000000000001")
}
