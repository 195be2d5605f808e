package spill

import (
	"fmt"
	"hash/crc32"
	"os"
	"sync"
)

// A block is small because every open chunk holds at least one, and there can be thousands of chunks.
const blockBytes = 16 << 10

var (
	freeBlocks = sync.Pool{New: func() any { return new([blockBytes]byte) }}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Log is an append-only sequence of bytes, whose older part may be on disk. It is not safe for concurrent use.
type Log struct {
	store     *Store
	file      *os.File
	extents   []extent // what is on disk, in order
	diskBytes int64
	blocks    []*[blockBytes]byte // what follows diskBytes; all but the last are full
	size      int64
}

// extent is one block as it was written to the file.
type extent struct {
	start    int64
	size     int32
	checksum uint32
}

// NewLog returns an empty log, which must be closed.
func (s *Store) NewLog() *Log { return &Log{store: s} }

// Size is the number of bytes appended, and so the offset of the next one.
func (l *Log) Size() int64 { return l.size }

// MemoryBytes is how much memory the log's contents take.
func (l *Log) MemoryBytes() int64 { return int64(len(l.blocks)) * blockBytes }

// Append copies data to the end of the log, in memory.
func (l *Log) Append(data []byte) {
	for len(data) > 0 {
		filled := (l.size - l.diskBytes) % blockBytes
		if filled == 0 {
			block, _ := freeBlocks.Get().(*[blockBytes]byte)
			l.blocks = append(l.blocks, block)
		}
		copied := copy(l.blocks[len(l.blocks)-1][filled:], data)
		l.size += int64(copied)
		data = data[copied:]
	}
}

// Write is like Append, for the pieces of a large value, and spills as it goes once the log is larger than its store
// keeps in memory. It never fails: what cannot be spilled stays in memory, for the next Spill to report.
func (l *Log) Write(piece []byte) (int, error) {
	const blocksAtOnce = 64
	l.Append(piece)
	if l.size > l.store.keptBytes && len(l.blocks) >= blocksAtOnce {
		_ = l.Spill()
	}
	return len(piece), nil
}

// Spill moves what is in memory to disk. If it fails, what was not moved stays in memory and the log stays whole.
func (l *Log) Spill() error {
	if l.file == nil && len(l.blocks) > 0 {
		file, err := l.store.createFile()
		if err != nil {
			return fmt.Errorf("create a spill file: %w", err)
		}
		l.file = file
	}
	for len(l.blocks) > 0 {
		data := l.blocks[0][:min(blockBytes, l.size-l.diskBytes)]
		if err := l.store.write(l.file, data, l.diskBytes); err != nil {
			return err
		}
		l.extents = append(l.extents, extent{l.diskBytes, int32(len(data)), crc32.Checksum(data, castagnoli)})
		l.diskBytes += int64(len(data))
		freeBlocks.Put(l.blocks[0])
		l.blocks[0] = nil
		l.blocks = l.blocks[1:]
	}
	return nil
}

// Close gives back the log's memory and disk space.
func (l *Log) Close() {
	for _, block := range l.blocks {
		freeBlocks.Put(block)
	}
	if l.file != nil {
		_ = l.file.Close() // nothing in it is wanted any more
		l.store.usedBytes.Add(-l.diskBytes)
	}
	*l = Log{store: l.store}
}
