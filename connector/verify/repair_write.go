package verify

import (
	"context"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

const (
	// byRepair is who pauses a topic whose worker leaves no moment for a write.
	byRepair = "a repair or a replay of dead letters"
	// rowsPerWrite keeps a write short, since workers wait for it.
	rowsPerWrite = 5000
)

// versionedEntry is an entry and the version that it is to be written with.
type versionedEntry struct {
	*chunk.Entry
	version uint64
}

// writeFenced leaves the positions where they are. A target that compares positions refuses the write if a worker has
// gone on in any partition, since a key can move to any. One that has versions lets every later record win.
func (t *tracker) writeFenced(ctx context.Context, b *binding, partition int32, entries []versionedEntry) error {
	open := func(number int32) *chunk.Chunk {
		return chunk.New(offsets.Partition{Topic: t.topic.name, Number: number}, t.now[number], spill.NewStore("", 0))
	}
	chunks := []*chunk.Chunk{open(partition)}
	for number := range t.now {
		if number != partition && !t.topic.clients.Target.Traits.Versioned && t.topic.route.Mode != change.AppendMode {
			chunks = append(chunks, open(number))
		}
	}
	defer func() {
		for _, c := range chunks {
			c.Close()
		}
	}()
	for i, entry := range entries {
		// Entries with one offset would be taken for a row that moves.
		if err := chunks[0].Add(entry.Entry, offsets.Position{NextOffset: int64(i + 1), LastVersion: entry.version}); err != nil {
			return err
		}
	}
	chunks[0].To = t.now[partition]
	rows := writer.Rows{Table: b.table, Chunks: chunks}
	return t.topic.clients.Target.Writer.Write(ctx, writer.Batch{Steps: []writer.Step{rows}, Moves: writer.MovesOf(chunks)})
}
