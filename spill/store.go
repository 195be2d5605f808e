// Package spill is a byte log that lives in memory and overflows to disk.
//
// A [Store] is a folder and a limit on how much of it may be used. It makes [Log]s, which take bytes in memory and move
// them to a file when told to. Kafka is the durable log, so these files are disposable: unlinked as soon as they are
// open, never synced, and checksummed so that a failing disk cannot change a value. A [Reader] or a [Section] reads a
// log back, wherever its bytes are.
//
// It is not a promised API; only package connector is.
package spill

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

var (
	// ErrFull means that the store's limit is reached. The bytes are still in memory.
	ErrFull = errors.New("spill.limit is reached")
	// ErrUnreadable means that spilled bytes did not come back as they were written.
	ErrUnreadable = errors.New("a spill file is unreadable")
)

// Store shares a folder and a limit between logs. It is safe for concurrent use.
type Store struct {
	directory    string
	limitBytes   int64
	keptBytes    int64
	usedBytes    atomic.Int64
	writtenBytes atomic.Int64
}

// NewStore returns a store that keeps at most limitBytes in directory. It does not touch the disk.
func NewStore(directory string, limitBytes int64) *Store {
	return &Store{directory: directory, limitBytes: limitBytes}
}

// KeepInMemory sets the size up to which [Log.Write] leaves a log in memory. Call it before making any log.
func (s *Store) KeepInMemory(bytes int64) { s.keptBytes = bytes }

// Prepare creates the folder if it is missing, and proves that files can be made in it.
func (s *Store) Prepare() error {
	if err := os.MkdirAll(s.directory, 0o700); err != nil {
		return err
	}
	file, err := s.createFile()
	if err != nil {
		return err
	}
	return file.Close()
}

// UsedBytes is how much is on disk now.
func (s *Store) UsedBytes() int64 { return s.usedBytes.Load() }

// WrittenBytes is how much has ever gone to disk.
func (s *Store) WrittenBytes() int64 { return s.writtenBytes.Load() }

func (s *Store) createFile() (*os.File, error) {
	file, err := os.CreateTemp(s.directory, "tailrace-spill-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (s *Store) write(file *os.File, block []byte, at int64) error {
	size := int64(len(block))
	if s.usedBytes.Add(size) > s.limitBytes {
		s.usedBytes.Add(-size)
		return ErrFull
	}
	if _, err := file.WriteAt(block, at); err != nil {
		s.usedBytes.Add(-size)
		return fmt.Errorf("write a spill file: %w", err)
	}
	s.writtenBytes.Add(size)
	return nil
}
