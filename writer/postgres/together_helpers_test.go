package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// replica writes whole transactions as a role that owns nothing. All its events' columns are text.
type replica struct {
	*pgtest.Database
	t      *testing.T
	role   string
	writer writer.Target
	store  *spill.Store
	moves  []writer.Move
}

// In a row's text, which has spaces between the cells, these stand for cells without a value.
const nullCell, unchangedCell = "-", "="

func newReplica(t *testing.T, schema string, settings Settings) *replica {
	r := &replica{Database: pgtest.NewDatabase(t), t: t, store: spill.NewStore(t.TempDir(), 1<<30)}
	address, err := url.Parse(r.URL)
	r.must(err)
	r.role = "plain_" + address.Path[1:]
	r.Exec(t, fmt.Sprintf(`%s; CREATE ROLE %[2]s LOGIN; CREATE SCHEMA tailrace AUTHORIZATION %[2]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO %[2]s`, schema, quote(r.role)))
	if settings.Triggers != "skip" {
		address.User = url.User(r.role)
	}
	settings.Transactions = true
	r.writer = newTarget(t, address.String(), settings)
	return r
}

func (r *replica) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// stageAll has every list travel by COPY, or only the large ones.
func (r *replica) stageAll(all bool) {
	r.writer.Writer.(*target).copyFromRows = map[bool]int{true: 0, false: 2000}[all]
}

// bind takes the first column for the key.
func (r *replica) bind(table, columns string) writer.Table {
	r.t.Helper()
	return r.bindRoute(routeTo(table), columns)
}

func routeTo(table string) writer.Route {
	return writer.Route{Topic: table, Table: writer.Name{Table: table}, Partitions: 1}
}

func (r *replica) bindRoute(route writer.Route, columns string) writer.Table {
	r.t.Helper()
	shape := &change.Shape{Key: []int{0}, Mode: route.Mode}
	for name := range strings.FieldsSeq(columns) {
		holds := change.Type{Kind: change.Text}
		if strings.HasPrefix(name, "n_") {
			holds = change.Type{Kind: change.Integer, Max: 9}
		}
		shape.Columns = append(shape.Columns, change.Column{Name: name, Type: holds})
	}
	start := offsets.Log{PartitionCount: int32(route.Partitions)}.PositionAt(0)
	positions := map[offsets.Partition]offsets.Position{}
	for number := range int32(route.Partitions) {
		id := offsets.Partition{Topic: route.Topic, Number: number}
		if !slices.ContainsFunc(r.moves, func(m writer.Move) bool { return m.Partition == id }) {
			positions[id], r.moves = start, append(r.moves, writer.Move{Partition: id, To: start, Table: route.Table})
		}
	}
	r.must(r.writer.Positions.Start(r.t.Context(), positions))
	table, err := r.writer.Writer.Bind(r.t.Context(), route, shape)
	r.must(err)
	return table
}

// encoded takes a cell such as #7 for a bigint.
func encoded(row string) (fields []byte) {
	for cell := range strings.FieldsSeq(row) {
		switch {
		case cell == nullCell:
			fields = append(fields, chunk.NullField...)
		case cell == unchangedCell:
			fields = putInt32(fields, -2)
		case cell[0] == '#':
			fields = chunk.AppendField(fields, putInt64(nil, int64(cell[1]-'0')))
		default:
			fields = chunk.AppendField(fields, []byte(cell))
		}
	}
	return fields
}

func (r *replica) list(rows ...string) *chunk.List {
	l := chunk.NewList(r.store)
	r.t.Cleanup(l.Close)
	for _, row := range rows {
		l.Append(encoded(row))
	}
	return l
}

// write moves every position by one.
func (r *replica) write(steps ...writer.Step) error {
	moves := slices.Clone(r.moves)
	for i := range moves {
		moves[i].From = moves[i].To
		moves[i].To.NextOffset++
	}
	err := r.writer.Writer.Write(r.t.Context(), writer.Batch{Steps: steps, Moves: moves})
	if err == nil {
		r.moves = moves
	}
	return err
}

func together(tables ...writer.NetRows) writer.Together { return writer.Together{Tables: tables} }

// want compares a table with rows as the server prints them.
func (r *replica) want(table string, rows ...string) {
	r.t.Helper()
	got := pgtest.Value[[]string](r.t, r.Database, "SELECT ARRAY(SELECT btrim(t::text, '()') FROM "+table+" t ORDER BY 1)")
	if !slices.Equal(got, rows) {
		r.t.Fatalf("%s has %q, want %q", table, got, rows)
	}
}

// tableFault is the two parts of a fault about a topic.
type tableFault struct {
	*writer.TableFault
	*change.Fault
}

func (r *replica) wantFault(err error, topic string, class change.Class, reason change.Reason) tableFault {
	r.t.Helper()
	ofTable, _ := errors.AsType[*writer.TableFault](err)
	fault, _ := errors.AsType[*change.Fault](err)
	if ofTable == nil || fault == nil || ofTable.Topic != topic || fault.Class != class || fault.Reason != reason {
		r.t.Fatalf("got %v (%+v), want a fault of %s with the class %v and the reason %v", err, fault, topic, class, reason)
	}
	if strings.Contains(err.Error()+fault.Remedy, "secret") {
		r.t.Fatalf("the fault has a row's value: %v", err)
	}
	return tableFault{ofTable, fault}
}
