package worker_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// bareTable is a source table whose connector sends no schemas.
type bareTable struct {
	*healScene
	name, run string
}

func (s *healScene) bare(name, columns string) *bareTable {
	s.upstream.exec("CREATE TABLE %s (%s)", name, columns)
	s.source(events.NewTable("shop.public."+name, nil), 1)
	return &bareTable{s, name, "first"}
}

func (b *bareTable) topic() string { return "shop.public." + b.name }

// event runs a statement, in which @ is the table, and returns its event. The row is empty for a delete.
func (b *bareTable) event(op, statement, key, row string) *kgo.Record {
	after := "null"
	if op != "d" {
		after = "{" + key + "," + row + "}"
	}
	record := &kgo.Record{
		Topic: b.topic(), Key: []byte("{" + key + "}"), Headers: []kgo.RecordHeader{{Key: "__debezium.context.runId", Value: []byte(b.run)}},
		Value: fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"connector":"postgresql","name":"shop","ts_ms":%d,"db":"shop",`+
			`"schema":"public","table":%q,"txId":0,"lsn":0},"op":%q}`, after, time.Now().UnixMilli(), b.name, op),
	}
	return b.commit(strings.ReplaceAll(statement, "@", b.name), record)[0]
}

// add inserts a row, and sends its event.
func (b *bareTable) add(id int, values, row string) *kgo.Record {
	record := b.event("c", fmt.Sprintf("INSERT INTO @ VALUES (%d, %s)", id, values), fmt.Sprintf(`"id":%d`, id), row)
	again := *record
	b.produce(record)
	return &again
}

func (b *bareTable) alter(action string) { b.upstream.exec("ALTER TABLE %s %s", b.name, action) }

var boundedText = regexp.MustCompile(`character varying\(\d+\)`)

// wantLayout is like wantColumns, and knows that ClickHouse's text has no length.
func (s *healScene) wantLayout(name, columns string) {
	s.t.Helper()
	s.wantColumns(name, either(columns, boundedText.ReplaceAllString(columns, "text")))
}

// packed is a decimal's unscaled value, from 2^16 up to 2^23, as Debezium sends it.
func packed(unscaled int) string {
	return `"` + base64.StdEncoding.EncodeToString([]byte{byte(unscaled >> 16), byte(unscaled >> 8), byte(unscaled)}) + `"`
}

const (
	someTime   = `'2023-11-14 22:13:20'`
	someMillis = "1700000000000"
	someMicros = someMillis + "000"
)

func TestTypesComeFromTheCatalog(t *testing.T) {
	s := newHealScene(t)
	const columns = "id integer, price numeric(6,2), made timestamp without time zone, seen timestamp without time zone, day date, " +
		"scan bytea, name character varying(20), small smallint, tag uuid, late numeric(8,3)"
	goods := s.bare("goods", strings.Replace(columns, "seen timestamp", "seen timestamp(3)", 1)+", PRIMARY KEY (id)")
	const (
		tag    = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
		values = "19.99, " + someTime + ", " + someTime + `, '1970-01-02', '\x00ff', '` + private + "', 7, '" + tag + "', "
		row    = `"price":"B88=","made":` + someMicros + `,"seen":` + someMillis + `,"day":1,"scan":"AP8=","name":"` + private +
			`","small":7,"tag":"` + tag + `","late":`
	)
	goods.add(1, values+"NULL", row+"null")
	// The first event's row is no evidence, since it has changed.
	s.produce(goods.event("u", "UPDATE @ SET price = 700.00", `"id":1`, strings.Replace(row, `"B88="`, packed(70000), 1)+"null"))

	// The first record is a delete, whose key needs the catalog too.
	keyed := s.bare("keyed", "id numeric(6,2) PRIMARY KEY, n integer")
	s.upstream.exec("INSERT INTO keyed VALUES (700.02, 0)")
	s.produce(keyed.event("d", "DELETE FROM @", `"id":`+packed(70002), ""))
	for _, id := range []int{70000, 70001} {
		s.produce(keyed.event("c", fmt.Sprintf("INSERT INTO @ VALUES (%d / 100.0, 1)", id), `"id":`+packed(id), `"n":1`))
	}
	declared := s.bare("declared", "id integer PRIMARY KEY, made timestamp")
	s.mapTables("declared, columns: {made: {type: int64}}")
	declared.add(1, someTime, `"made":`+someMicros)

	s.command("check").Want(t, 0, either("numeric(6,2)", "Decimal(6, 2)"))
	s.drain(0)
	s.wantLayout("goods", columns)
	s.wantSource("goods")
	s.wantRows(s.target.table("declared"), "1|"+someMicros)

	// What has been learned needs no source.
	s.isAway.Store(true)
	goods.add(2, values+"70.000", row+packed(70000))
	deleted := keyed.event("d", "DELETE FROM @ WHERE id = 700", `"id":`+packed(70000), "")
	s.produce(deleted, &kgo.Record{Topic: deleted.Topic, Key: deleted.Key})
	holds(t, s.drain(0), "read by the types that it last had")
	s.wantSource("goods")
	s.wantSource("keyed")
	s.command("verify").Want(t, 0, "(100%)")

	// A new column does.
	goods.alter("ADD extra numeric(6,2)")
	goods.add(3, values+"NULL, 19.99", row+`null,"extra":"B88="`)
	w := s.run()
	s.waitEvent(w, "waiting", "the source's types")
	s.isAway.Store(false)
	s.catchUp()
	s.wantSource("goods")
}

func TestEachTableOfAMergedTopicHasItsOwnScale(t *testing.T) {
	s := newHealScene(t)
	east := s.bare("east", "id integer PRIMARY KEY, price numeric(8,2)")
	s.upstream.exec("CREATE TABLE west (id integer PRIMARY KEY, price numeric(8,4))")
	west := &bareTable{s, "west", east.run}
	s.mapTables("east, source_tables: merge")
	for id, price := range []string{"700.01", "7.0001", "700.01", "7.0001"} {
		insert := fmt.Sprintf("INSERT INTO @ VALUES (%d, %s)", id, price)
		record := []*bareTable{east, west}[id%2].event("c", insert, fmt.Sprintf(`"id":%d`, id), `"price":`+packed(70001))
		record.Topic = east.topic()
		s.produce(record)
	}
	s.drain(0)
	s.wantRows(s.target.table("east"), "0|700.0100", "1|7.0001", "2|700.0100", "3|7.0001")
}

func TestDeadLettersAreReadByTheCatalog(t *testing.T) {
	s := newHealScene(t)
	s.config["dead_letter.enabled"] = "true"
	goods := s.bare("goods", "id bigint PRIMARY KEY, name text, price numeric(6,2)")
	s.target.create(s.target.table("goods"), "name text", "price numeric(6,2)")
	fix := s.target.refuse(s.target.table("goods"), "bad")
	goods.add(1, "'bad', 19.99", `"name":"bad","price":"B88="`)
	goods.add(2, "'good', 19.99", `"name":"good","price":"B88="`)
	s.drain(0)
	s.wantRows(s.target.table("goods"), "2|good|19.99")
	fix()
	goods.alter("ALTER price TYPE numeric(8,4)")
	s.command("dlq", "replay", goods.topic()).Want(t, 0)
	s.wantRows(s.target.table("goods"), "1|bad|19.99", "2|good|19.99")
}

func TestCatalogAheadOfTheEventsBlocks(t *testing.T) {
	s := newHealScene(t)
	const mayBeAltered = "may have been altered since"
	cases := map[string]struct{ alter, column, cause string }{
		"rescaled": {"ALTER price TYPE numeric(8,4)", "price", mayBeAltered},
		"retyped":  {"ALTER price TYPE text", "price", mayBeAltered},
		"retimed":  {"ALTER made TYPE timestamp(6)", "made", "is not encoded as"},
		"dropped":  {"DROP price", "price", "does not have this column now"},
		"renamed":  {"RENAME price TO cost", "price", "does not have this column now"},
		// The row shows that this has changed nothing.
		"touched": {alter: "ALTER price SET NOT NULL"},
	}
	tables := map[string]*bareTable{}
	for name, c := range cases {
		tables[name] = s.bare(name, "id integer PRIMARY KEY, price numeric(6,2), made timestamp(3)")
		tables[name].add(1, "19.99, "+someTime, `"price":"B88=","made":`+someMillis)
		tables[name].alter(c.alter)
	}
	s.command("check").Want(t, exitBlocked, mayBeAltered)
	w := s.run()
	remedies := map[string]string{}
	for name, c := range cases {
		if c.cause != "" {
			remedies[name] = s.problemOf(w, name, c.column, c.cause)
			equal(t, "whether "+name+" exists", s.target.exists(s.target.table(name)), false)
		}
	}
	s.waitRows("touched", 1)
	s.wantSource("touched")
	s.stop(w)

	for _, name := range []string{"rescaled", "retyped"} {
		s.goOnFromTheSource(remedies[name])
	}
	tables["rescaled"].add(2, "7.0001, NULL", `"price":`+packed(70001)+`,"made":null`)
	s.upstream.exec("UPDATE rescaled SET price = 8 WHERE id = 2")
	s.produce(tables["rescaled"].event("u", "SELECT", `"id":2`, `"price":`+packed(80000)+`,"made":null`))
	holds(t, remedies["retimed"], `{"made": {type: "timestamp_ms"}}`)
	s.mapTables("retimed, columns: {made: {type: timestamp_ms}}", "dropped, columns: {price: {drop: true}}",
		`renamed, columns: {price: {type: "decimal(6,2)", name: cost}}`)
	s.drain(0)
	for name := range cases {
		s.wantSource(name)
	}
}

// goOnFromTheSource runs the commands that a remedy begins with.
func (s *healScene) goOnFromTheSource(remedy string) {
	s.t.Helper()
	for command := range strings.SplitSeq(strings.Split(remedy, "`")[1], " && ") {
		arguments := strings.Fields(command)[1:]
		if arguments[0] == "verify" {
			arguments = append(arguments, "--idle") // no slot shows how far the connector is
		}
		s.command(arguments...).Want(s.t, 0)
	}
}

func TestEachEventKeepsItsScaleWhenTheSourceIsAltered(t *testing.T) {
	s := newHealScene(t)
	delete(s.config, "source.connector") // so that no worker repairs what it has misread
	const columns, rescale = "id integer PRIMARY KEY, price numeric(6,2)", "ALTER price TYPE numeric(8,4)"
	goods, busy, away := s.bare("goods", columns), s.bare("busy", columns), s.bare("away", columns)
	var first *kgo.Record
	for _, table := range []*bareTable{away, busy, goods} {
		first = table.add(1, "19.99", `"price":"B88="`)
	}
	s.drain(0)

	s.isAway.Store(true)
	away.alter(rescale)
	away.add(2, "7.0001", `"price":`+packed(70001))
	s.drain(0)
	s.isAway.Store(false)
	away.add(3, "7.0002", `"price":`+packed(70002))

	goods.add(2, "700.01", `"price":`+packed(70001))
	goods.add(3, "NULL", `"price":null`)
	goods.alter(rescale)
	goods.add(4, "0", `"price":"AA=="`)
	goods.add(5, "7.0001", `"price":`+packed(70001))
	s.produce(first) // as after a crash of the connector
	goods.add(6, "7.0002", `"price":`+packed(70002))

	// Nothing shows which scale this row's first event has.
	busy.add(2, "700.01", `"price":`+packed(70001))
	busy.alter(rescale)
	s.produce(busy.event("u", "UPDATE @ SET price = 7.0002 WHERE id = 2", `"id":2`, `"price":`+packed(70002)))

	w := s.run()
	remedy := s.problemOf(w, "busy", "may have been altered since")
	s.wantRows(s.target.table("busy"), "1|19.99")
	s.waitRows("goods", 6)
	s.wantSource("goods")
	s.waitRows("away", 3)
	s.command("status").Want(t, exitBlocked, "from decimal(6,2) (sent as base64) to decimal(8,4)")
	s.command("verify", away.topic()).Want(t, 1, "suspect")

	s.target.exec("ALTER TABLE %s %s", s.target.table("busy"), either(rescale, "MODIFY COLUMN price Nullable(Decimal(8, 4))"))
	s.goOnFromTheSource(remedy)
	s.wantSource("busy")

	// A running worker notices too.
	goods.alter("ALTER price TYPE numeric(9,5)")
	goods.add(7, "0.70001", `"price":`+packed(70001))
	s.catchUp()
	s.wantSource("goods")
	s.stop(w)
	s.command("dismiss", goods.topic()).Want(t, 0)
	s.command("verify", goods.topic()).Want(t, 0, "(100%)")
}

func TestTypeThatChangedDuringAnOutageIsNoticedWithoutAnotherRecord(t *testing.T) {
	s := newHealScene(t)
	delete(s.config, "source.connector") // so that no worker repairs what it has misread
	const columns = "id integer PRIMARY KEY, price numeric(6,2)"
	altered, same := s.bare("altered", columns), s.bare("same", columns)
	altered.add(1, "19.99", `"price":"B88="`)
	same.add(1, "19.99", `"price":"B88="`)
	s.drain(0)

	s.isAway.Store(true)
	altered.alter("ALTER price TYPE numeric(8,4)")
	altered.add(2, "7.0001", `"price":`+packed(70001))
	same.add(2, "700.01", `"price":`+packed(70001))
	s.drain(0)
	s.wantNoMark()

	s.isAway.Store(false)
	s.drain(0)
	s.wantMarks("from decimal(6,2) (sent as base64) to decimal(8,4)", "healing from the source is waiting")
}

func TestEncodingsAreNeverGuessed(t *testing.T) {
	s := newHealScene(t)
	connector := s.config["source.connector"]
	delete(s.config, "source.connector")
	const columns = "id integer PRIMARY KEY, made timestamp, scan bytea, n numeric(4,0)"
	const values, row = someTime + `, '\x00ff', 1234`, `"made":` + someMillis + `,"scan":"00ff","n":"1234"`
	shown, hidden := s.bare("shown", columns), s.bare("hidden", columns)
	shown.add(1, values, row)
	hidden.add(1, values, row)
	hidden.add(2, values, row)
	s.produce(hidden.event("d", "DELETE FROM @ WHERE id = 1", `"id":1`, ""))
	holds(t, finalError(t, s.drain(exitBlocked)), "hidden", "time.precision.mode", "set source.connector", `"timestamp_ms"`)
	s.wantSource("shown")
	equal(t, "whether the table exists", s.target.exists(s.target.table("hidden")), false)

	// The connector starts again, with another unit.
	shown.run = "second"
	shown.add(2, values, strings.Replace(row, someMillis, someMicros, 1))
	s.drain(exitBlocked)
	s.wantSource("shown")

	s.config["source.connector"] = connector
	s.settings.Store("time.precision.mode", "connect")
	s.settings.Store("binary.handling.mode", "hex")
	s.settings.Store("decimal.handling.mode", "string")
	s.drain(0)
	s.wantSource("hidden")
}

func TestEventsFromBeforeTheConnectorsSettingsMakeTheTableSuspect(t *testing.T) {
	s := newHealScene(t)
	goods := s.bare("goods", "id integer PRIMARY KEY, made timestamp")
	for id := range 2 {
		goods.add(id, someTime, `"made":`+someMillis)
	}
	goods.run = "second"
	s.produce(goods.event("u", "UPDATE @ SET made = made + '1 s' WHERE id = 0", `"id":0`, `"made":1700000001000000`))
	holds(t, s.drain(0), "from timestamp (sent as us) to timestamp (sent as ms)")
	s.wantSource("goods")
}

func TestAddingASourceChangesNoColumn(t *testing.T) {
	s := newHealScene(t)
	url := s.config["source.url"]
	connector := s.config["source.connector"]
	delete(s.config, "source.url")
	delete(s.config, "source.connector")
	const columns = "id integer PRIMARY KEY, price numeric(6,2), made timestamp"
	guessed, raw, stuck := s.bare("guessed", columns), s.bare("raw", columns), s.bare("stuck", columns)
	s.mapTables("guessed, infer_types: true")
	s.target.create(s.target.table("raw"), "price text", "made bigint")
	s.target.create(s.target.table("stuck"), "price numeric(6,2)", "made timestamp")
	stuck.add(0, "NULL, NULL", `"price":null,"made":null`)
	add := func(id int) {
		for _, table := range []*bareTable{guessed, raw, stuck} {
			table.add(id, "19.99, "+someTime, priced)
		}
	}
	add(1)
	holds(t, finalError(t, s.drain(exitBlocked)), "stuck", "set source.url")

	s.config["source.url"], s.config["source.connector"] = url, connector
	add(2)
	raw.alter("DROP made")
	lacks(t, s.drain(0), "suspect")
	for _, name := range []string{"guessed", "raw"} {
		s.wantRows(s.target.table(name), "1|B88=|"+someMicros, "2|B88=|"+someMicros)
	}
	s.wantSource("stuck")
	s.command("verify").Want(t, 0, "(100%)")
}

func TestCreatedColumnsGetTheSourcesTypes(t *testing.T) {
	s := newHealScene(t)
	const columns = "id bigint, name character varying(5), price numeric(6,2), doc jsonb"
	newTable := func(name string) *events.Table {
		s.upstream.exec("CREATE TABLE %s (%s, PRIMARY KEY (id))", name, columns)
		return s.source(events.NewTable("shop.public."+name, []string{"id"},
			events.BigintColumn("id"), events.TextColumn("name"), events.TextColumn("price"), events.JSONColumn("doc")), 1)
	}
	add := func(table *events.Table, id int64, name, price string) {
		s.produce(s.commit(fmt.Sprintf("INSERT INTO %s VALUES (%d, '%s', %s, '{}')", table.Name().Sanitize(), id, name, price),
			table.Create(events.Row{events.Int(id), events.Text(name), events.Text(price), events.Text("{}")}))...)
	}
	plain := "id bigint, name text, price text, doc " + either("json", "text")

	// A table that is created while the source is away has the events' types, and keeps them.
	early, goods := newTable("early"), newTable("goods")
	s.isAway.Store(true)
	add(early, 1, "ééééé", "19.99")
	s.drain(0)
	s.isAway.Store(false)
	add(early, 2, "a", "1.01")
	add(goods, 1, "ééééé", "19.99")
	w := s.run()
	s.catchUp()
	s.wantColumns("early", plain)
	s.wantLayout("goods", columns)

	// The source widens two columns, which its events do not show.
	s.upstream.exec("ALTER TABLE goods ALTER name TYPE varchar(9), ALTER price TYPE numeric(8,3)")
	add(goods, 2, "nine more", "1.001")
	s.catchUp()
	s.wantLayout("goods", "id bigint, name character varying(9), price numeric(8,3), doc jsonb")
	s.stop(w)
	lacks(t, w.Log(t), "paused", "suspect")

	s.isAway.Store(true)
	s.upstream.exec("ALTER TABLE goods ALTER name TYPE varchar(20)")
	add(goods, 3, "more than nine", "1.001")
	s.drain(0)
	s.isAway.Store(false)
	add(goods, 4, "a", "1.001")
	lacks(t, s.drain(0), "suspect")
	s.wantColumns("goods", "id bigint, name text, price numeric(8,3), doc jsonb")
	s.wantSource("goods")
	s.wantSource("early")
	s.command("verify").Want(t, 0, "(100%)")
}
