package worker_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// Every kind of statement meets the names: create, add a column, upsert, keep an unchanged value, delete and truncate.
func TestHostileNamesStayNames(t *testing.T) {
	s := newScene(t)
	bystander := s.items("bystander", 1)
	bystander.insert(0, 0, 2)
	const key, later, renamed, added = `id"); DROP TABLE bystander; --`, "`later` /* $1 ?", `it's \' {x:String} %s`, `"$$;\`
	names := []string{"select", "Größe 表", "a.b", " "}
	quote := func(name string) string {
		if onClickHouse {
			name = strings.ReplaceAll(name, `\`, `\\`)
		}
		return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	const tableName = "x\"; DROP TABLE bystander; --'`\\"
	s.mapTables("named, name: "+strconv.Quote(s.target.table(`"`+strings.ReplaceAll(tableName, `"`, `""`)+`"`)),
		"*, columns: {select: {name: "+strconv.Quote(renamed)+"}}", "named, columns: {"+strconv.Quote(added)+": {from: $op}}")

	for _, topic := range []string{"named", "--Order"} {
		columns := []events.Column{events.BigintColumn(key)}
		for _, name := range names {
			columns = append(columns, events.TextColumn(name))
		}
		old := s.source(events.NewTable("shop.public."+topic, []string{key}, columns...), 1)
		grown := events.NewTable(old.Topic(), []string{key}, append(columns, events.TextColumn(later))...)
		row := func(id int64, values ...string) events.Row {
			row := events.Row{events.Int(id)}
			for _, value := range values {
				row = append(row, events.Text(value))
			}
			return row
		}
		s.produce(old.Create(row(1, "a", "b", "c", "d")), old.Truncate(), old.Create(row(2, "'); --", "b", "c", "d")),
			old.Create(row(3, "a", "b", "c", "d")),
			grown.Update(row(2, "__debezium_unavailable_value", "B", "C", "D", "E")), grown.Delete(row(3, "", "", "", "", "")))
	}
	s.drain(exitBlocked)
	for _, topic := range s.topics[1:] {
		s.command("backfill", topic, later, "--value", `'); --\`).Want(t, 0)
	}
	s.drain(0)

	var quoted []string
	for _, name := range append(append([]string{key, renamed}, names[1:]...), later) {
		quoted = append(quoted, quote(name))
	}
	list := strings.Join(quoted, ", ")
	s.wantSelected(quote("--Order"), list, "2|'); --|B|C|D|E")
	s.wantSelected(quote(tableName), list+", "+quote(added), "2|'); --|B|C|D|E|u")
	bystander.check()
}
