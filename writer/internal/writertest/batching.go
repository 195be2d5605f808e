// Package writertest holds the properties that every writer must have.
package writertest

import (
	"context"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// Row is a row of the table under test, with Blob in hexadecimal and Amount as digits.
type Row struct {
	A, B               string
	Note, Blob, Amount *string
}

// Shape is the table under test: (a text, b text) is its key, then come note text, blob bytes and amount decimal.
var Shape = &change.Shape{Key: []int{0, 1}, Columns: []change.Column{
	{Name: "a", Type: change.Type{Kind: change.Text}}, {Name: "b", Type: change.Type{Kind: change.Text}},
	{Name: "note", Type: change.Type{Kind: change.Text}}, {Name: "blob", Type: change.Type{Kind: change.Bytes}},
	{Name: "amount", Type: change.Type{Kind: change.Decimal, Precision: 20}},
}}

const partitions = 2

type key [2]string

// event is a change and what it leaves of its row.
type event struct {
	key                         key
	deletes, keepNote, keepBlob bool
	row                         Row
	// claims is what the event says that it is, which need not be true.
	claims change.Event
}

var (
	keys = rapid.SampledFrom([]key{{"x", "yz"}, {"xy", "z"}, {"xyz", ""}, {"", "xyz"}, {"", ""}, {`\`, `"`}, {`\"`, ""}, {"'", "\t\n"}})
	// The long text spans blocks of the spill log.
	texts = rapid.OneOf(rapid.SampledFrom([]string{"", `\`, `\N`, "NULL", `"`,
		"'", `\.`, "a\tb\r\n", `{"a",b}`, "größe 😀", strings.Repeat("long ", 9000)}),
		rapid.StringMatching(`[ -~]{0,12}`))
	blobs   = rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 6), hex.EncodeToString)
	amounts = rapid.Map(rapid.Int64(), func(n int64) string { return strconv.FormatInt(n, 10) })
)

// drawHistory returns events, and the rows that they leave when a map is changed by each in turn.
func drawHistory(t *rapid.T) ([]event, map[key]Row) {
	var events []event
	model := map[key]Row{}
	for range rapid.IntRange(1, 40).Draw(t, "events") {
		e := event{key: keys.Draw(t, "key"), deletes: rapid.IntRange(0, 3).Draw(t, "op") == 3}
		e.row = Row{e.key[0], e.key[1], rapid.Ptr(texts, true).Draw(t, "note"),
			rapid.Ptr(blobs, true).Draw(t, "blob"), rapid.Ptr(amounts, true).Draw(t, "amount")}
		stored, exists := model[e.key]
		if lies := rapid.IntRange(0, 7).Draw(t, "lies") == 7; exists != lies {
			e.claims = change.Updated
		}
		if exists {
			e.keepNote = rapid.Bool().Draw(t, "keep note")
			if e.keepNote {
				e.row.Note = stored.Note
			}
			e.keepBlob = rapid.Bool().Draw(t, "keep blob")
			if e.keepBlob {
				e.row.Blob = stored.Blob
			}
		}
		model[e.key] = e.row
		if e.deletes {
			delete(model, e.key)
		}
		events = append(events, e)
	}
	return events, model
}

func (e event) change() *change.Change {
	cell := func(value *string, unchanged bool, fill func(string) change.Cell) change.Cell {
		switch {
		case unchanged:
			return change.Cell{State: change.Unchanged}
		case value == nil:
			return change.Cell{State: change.Null}
		}
		return fill(*value)
	}
	text := func(s string) change.Cell { return change.Cell{Bytes: []byte(s)} }
	c := &change.Change{Op: change.Upsert, Event: e.claims, Shape: Shape, Cells: []change.Cell{
		text(e.key[0]), text(e.key[1]), cell(e.row.Note, e.keepNote, text),
		cell(e.row.Blob, e.keepBlob, func(s string) change.Cell {
			raw, _ := hex.DecodeString(s)
			return change.Cell{Bytes: raw}
		}),
		cell(e.row.Amount, false, func(s string) change.Cell {
			digits, negative := strings.CutPrefix(s, "-")
			return change.Cell{Negative: negative, Bytes: []byte(digits)}
		}),
	}}
	if e.deletes {
		c.Op, c.Event = change.Delete, change.Deleted
	}
	return c
}

// CheckBatching shows that a history leaves the model's rows and the right positions, however it is cut into writes and
// whether its chunks are spilled or split. takeRows returns the table's rows, and empties it.
func CheckBatching(t *testing.T, w writer.Target, name writer.Name, takeRows func(context.Context) ([]Row, error)) {
	ctx, store, runs := t.Context(), spill.NewStore(t.TempDir(), 1<<30), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		r := &run{T: t, ctx: ctx, store: store, writer: w, topic: fmt.Sprint("topic", runs)}
		r.start(name)
		events, model := drawHistory(t)
		spills := rapid.Bool().Draw(t, "spills")
		for _, e := range events {
			r.add(e, spills && rapid.Bool().Draw(t, "spill now"))
			if rapid.IntRange(0, 7).Draw(t, "write now") == 7 {
				r.write()
			}
		}
		r.write()

		rows, err := takeRows(ctx)
		r.must(err)
		got := map[key]Row{}
		for _, row := range rows {
			got[key{row.A, row.B}] = row
		}
		if len(rows) != len(model) || !reflect.DeepEqual(got, model) {
			t.Fatalf("the table has %v, want %v", rows, slices.Collect(maps.Values(model)))
		}
		stored, err := w.Positions.Load(ctx)
		r.must(err)
		for _, c := range r.open {
			c.Close()
			if stored[c.Partition].Position != c.To {
				t.Fatalf("%v is at %+v, want %+v", c.Partition, stored[c.Partition].Position, c.To)
			}
		}
	})
	if store.WrittenBytes() == 0 || store.UsedBytes() != 0 {
		t.Errorf("%d bytes were spilled and %d are left, want some and none", store.WrittenBytes(), store.UsedBytes())
	}
}

type run struct {
	*rapid.T
	ctx    context.Context
	store  *spill.Store
	topic  string
	writer writer.Target
	table  writer.Table
	open   [partitions]*chunk.Chunk
}

func (r *run) must(err error) {
	if err != nil {
		r.Fatal(err)
	}
}

func (r *run) start(name writer.Name) {
	w := r.writer
	_, err := w.Positions.Load(r.ctx)
	r.must(err)
	starts := map[offsets.Partition]offsets.Position{}
	for number := range r.open {
		id := offsets.Partition{Topic: r.topic, Number: int32(number)}
		starts[id] = offsets.Log{TopicID: [16]byte{1, 15: 2}, PartitionCount: partitions}.PositionAt(0)
		r.open[number] = chunk.New(id, starts[id], r.store)
	}
	r.must(w.Positions.Start(r.ctx, starts))
	r.table, err = w.Writer.Bind(r.ctx, writer.Route{Topic: r.topic, Table: name}, Shape)
	r.must(err)
}

func (r *run) add(e event, thenSpill bool) {
	c := r.open[crc32.ChecksumIEEE([]byte(e.key[0]+e.key[1]))%partitions] // keys that could be confused stay together
	var entry chunk.Entry
	r.must(entry.Encode(e.change(), r.table.Encoders()))
	r.must(c.Add(&entry, c.To.After(c.To.NextOffset, 3, rapid.Int64Range(-1, 5).Draw(r.T, "timestamp"))))
	if !thenSpill {
		return
	}
	r.must(c.Spill())
	if c.SpillableBytes() != 0 || r.store.UsedBytes() < c.RowBytes() {
		r.Fatalf("after a spill %d bytes are in memory and %d of %d on disk", c.SpillableBytes(), r.store.UsedBytes(), c.RowBytes())
	}
}

// write writes the open chunks together, some of them in two halves.
func (r *run) write() {
	var rounds [2][]*chunk.Chunk
	for number, c := range r.open {
		if c.Len() == 0 {
			continue
		}
		r.open[number], rounds[0] = chunk.New(c.Partition, c.To, r.store), append(rounds[0], c)
		if rapid.Bool().Draw(r.T, "split") {
			if rest := c.Split(); rest != nil {
				rounds[1] = append(rounds[1], rest)
			}
		}
	}
	for _, chunks := range rounds {
		if len(chunks) > 0 {
			r.must(r.writer.Writer.Write(r.ctx, RowsBatch(r.table, chunks...)))
		}
		if r.writer.Traits.Versioned {
			stale, err := r.writer.Writer.Checkpoint(r.ctx, writer.MovesOf(chunks))
			r.must(err)
			if stale != nil {
				r.Fatalf("%v are stale", stale)
			}
		}
		for _, c := range chunks {
			c.Close()
		}
	}
}

// RowsBatch returns a batch whose only step is the chunks' rows.
func RowsBatch(table writer.Table, chunks ...*chunk.Chunk) writer.Batch {
	return writer.Batch{Steps: []writer.Step{writer.Rows{Table: table, Chunks: chunks}}, Moves: writer.MovesOf(chunks)}
}
