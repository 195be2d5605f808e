package writertest

import (
	"bytes"
	"testing"

	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// CheckRead shows that rows are read back as they were encoded, and that a key without a row gets none.
func CheckRead(t *testing.T, w writer.Target, name writer.Name) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	id, start := offsets.Partition{Topic: "read"}, offsets.Log{PartitionCount: 1}.PositionAt(0)
	must(w.Positions.Start(t.Context(), map[offsets.Partition]offsets.Position{id: start}))
	table, err := w.Auditor.Attach(t.Context(), writer.Route{Topic: id.Topic, Table: name}, Shape)
	must(err)
	c := chunk.New(id, start, spill.NewStore("", 0))
	defer c.Close()
	var keys, want [][]byte
	for _, e := range []event{
		{key: key{"x", "y"}, row: Row{Note: new("größe "), Blob: new("00ff"), Amount: new("-12345")}},
		{key: key{"gone", ""}, deletes: true},
		{key: key{"", "nulls"}},
		{key: key{"", "empty"}, row: Row{Note: new(""), Blob: new("")}},
	} {
		var entry chunk.Entry
		must(entry.Encode(e.change(), table.Encoders()))
		must(c.Add(&entry, c.To.After(c.To.NextOffset, 0, 1)))
		step := entry.Steps(nil)[0]
		keys, want = append(keys, step.Key), append(want, step.Row)
	}
	must(w.Writer.Write(t.Context(), RowsBatch(table, c)))

	got, err := table.Read(t.Context(), keys, []int{0, 1, 2, 3, 4})
	must(err)
	for i := range want {
		if !bytes.Equal(got[i], want[i]) || (got[i] == nil) != (len(want[i]) == 0) {
			t.Errorf("key %d: read %q, want %q", i, got[i], want[i])
		}
	}
}
