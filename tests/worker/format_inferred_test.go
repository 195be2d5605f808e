package worker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// priced has 19.99 and a time in 2023, as Debezium sends them without a schema.
const priced = `"price":"B88=","made":1700000000000000`

const declaredPrice = `price: {type: "decimal(6,2)"}, made: {type: timestamp_us}`

func TestColumnsAreNotCreatedFromHowValuesLook(t *testing.T) {
	var bare origin
	const exact = "1|19.99|2023-11-14 22:13:20"
	asks := []string{"a decimal looks like text", "type: TYPE", "`infer_types: true`", "schemas.enable=true"}
	records := []message{bare.create(1, priced)}
	unknown := []message{typedOrigin("postgresql", "v int64 io.debezium.time.PicoTime").create(1, `"v":1`)}
	scenarios := []scenario{
		{name: "missing table", records: records, blocks: append([]string{`likewise "price", "made"`, "create the table"}, asks...)},
		{name: "appended", settings: "mode: append", records: records, blocks: asks},
		{name: "partly declared", settings: "columns: {" + declaredPrice + "}", records: records, blocks: []string{`"column":"id"`}},
		{name: "declared", settings: "columns: {id: {type: int64}, " + declaredPrice + "}", records: records, rows: []string{exact}},
		{
			name: "existing", existing: []string{"name text", "n bigint"}, rows: []string{"1|a|2"},
			records: []message{bare.create(1, `"name":"a","n":1`), bare.update(1, `"name":"a","n":2`)},
		},
		{
			name: "added column", existing: []string{"name text"}, rows: []string{"1|a", "2|b"},
			blocks: []string{`"column":"price"`, "add the column"},
			records: []message{
				bare.create(1, `"name":"a"`), bare.create(2, `"name":"b","price":null`), bare.create(3, `"name":"c","price":"B88="`),
			},
		},
		{name: "dropped", settings: "include: [id]", existing: []string{}, records: records, rows: []string{"1"}},
		{name: "plain rows", settings: asRows, records: []message{bare.flat(1, `"n":1`)}, rows: []string{"1|1"}},
		{name: "unknown logical type", records: unknown, blocks: []string{"io.debezium.time.PicoTime", "type: TYPE"}},
		{name: "unknown and declared", settings: "columns: {v: {type: int64}}", records: unknown, rows: []string{"1|1"}},
	}
	for i := range scenarios {
		scenarios[i].strictTypes = true
	}
	runScenarios(t, scenarios)
}

func TestEachWayOutOfAGuessedTypeWorks(t *testing.T) {
	type way struct {
		take func(s *scene, table string)
		row  string
	}
	inScenes(t, map[string]way{
		"create the table": {row: "1|19.99|2023-11-14 22:13:20", take: func(s *scene, table string) {
			s.target.create(table, "price numeric(6,2)", "made timestamp")
			holds(s.t, finalError(s.t, s.drain(exitBlocked)), "decimal(6,2)")
			s.mapTables("items, columns: {" + declaredPrice + "}")
		}},
		"infer":           {row: "1|B88=|1700000000000000", take: func(s *scene, _ string) { s.config["infer_types"] = "true" }},
		"infer one topic": {row: "1|B88=|1700000000000000", take: func(s *scene, _ string) { s.mapTables("items, infer_types: true") }},
	}, func(s *scene, w way) {
		i := s.items("items", 1)
		s.produce(origin{}.create(1, priced).record(i.Topic()))
		s.command("check").Want(s.t, exitBlocked, "infer_types: true")
		holds(s.t, finalError(s.t, s.drain(exitBlocked)), "infer_types: true")
		equal(s.t, "whether the table exists", s.target.exists(i.table), false)
		w.take(s, i.table)
		s.drain(0)
		s.wantRows(i.table, w.row)
	})
}

func TestFlattenedValuesOfDebeziumsAreNotGuessedEither(t *testing.T) {
	s := newScene(t)
	s.config["events"] = "rows"
	record := origin{}.flat(1, priced).record(s.items("items", 1).Topic())
	record.Headers = []kgo.RecordHeader{{Key: "__debezium.context.connectorName", Value: []byte("postgresql")}}
	s.produce(record)
	holds(t, finalError(t, s.drain(exitBlocked)), "a decimal looks like text")
}

func TestColumnAddedAheadOfItsEventsIsFoundWithoutABlock(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	w := s.run()
	s.produce(origin{}.create(1, `"name":"a"`).record(i.Topic()))
	s.catchUp()
	s.target.exec("ALTER TABLE %s ADD COLUMN born %s", i.table, either("date", "Nullable(Date32)"))
	s.produce(origin{}.create(2, `"name":"b","born":1`).record(i.Topic()))
	s.catchUp()
	s.wantRows(i.table, "1|a|NULL", "2|b|1970-01-02")
	lacks(t, w.Log(t), "topic blocked")
}

func TestMisspeltIncludeBlocks(t *testing.T) {
	o := typedOrigin("postgresql", "stock int32", "note string")
	records := []message{o.create(1, `"stock":7,"note":"a"`)}
	runTogether(t, []scenario{
		{name: "a letter", settings: "include: [id, stok]", records: records, blocks: []string{`spell it "stock"`}, settled: []string{"1"}},
		{name: "letter case", settings: "include: [id, Stock]", records: records, blocks: []string{`spell it "stock"`}},
		{name: "renamed", settings: "columns: {stcok: {name: left}}", records: records, blocks: []string{`spell it "stock"`}},
		{name: "yet to come", settings: "include: [id, stock, colour]", records: records, rows: []string{"1|7"}},
	})
}
