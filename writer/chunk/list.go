package chunk

import (
	"encoding/binary"
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

// List is a sequence of encoded rows or keys. Its memory does not grow with their number once it is spilled. It is not safe for
// concurrent use.
type List struct {
	log   *spill.Log
	count int

	// reader is at the item with the index next, which starts at the offset at.
	reader *spill.Reader
	next   int
	at     int64
}

// NewList returns an empty list, which must be closed.
func NewList(store *spill.Store) *List {
	log := store.NewLog()
	return &List{log: log, reader: log.NewReader()}
}

// Append copies an item to the end.
func (l *List) Append(item []byte) {
	var size [lengthBytes]byte
	binary.BigEndian.PutUint32(size[:], uint32(len(item)))
	l.log.Append(size[:])
	l.log.Append(item)
	l.count++
}

// Len is the number of items. A nil list has none.
func (l *List) Len() int {
	if l == nil {
		return 0
	}
	return l.count
}

// Bytes is the size of all items.
func (l *List) Bytes() int64 {
	if l == nil {
		return 0
	}
	return l.log.Size() - lengthBytes*int64(l.count)
}

// Fields returns item i, which is valid until the next call. It is quick only if items are read in their order.
func (l *List) Fields(i int) ([]byte, error) {
	size, err := l.seek(i)
	if err != nil {
		return nil, err
	}
	return l.reader.Range(l.at+lengthBytes, size)
}

// Row is like [List.Fields], but takes little memory however large the row is.
func (l *List) Row(i int) (Row, error) {
	size, err := l.seek(i)
	if err != nil {
		return Row{}, err
	}
	if size > change.LargeBytes {
		return outline(l.log, l.reader, l.at+lengthBytes, int64(size))
	}
	fields, err := l.reader.Range(l.at+lengthBytes, size)
	return Row{Outline: fields}, err
}

// seek moves to item i, and returns its size.
func (l *List) seek(i int) (int, error) {
	if i < l.next {
		l.next, l.at = 0, 0
	}
	for ; l.next <= i && i < l.count; l.next++ {
		head, err := l.reader.Range(l.at, lengthBytes)
		if err != nil {
			return 0, err
		}
		size := int(binary.BigEndian.Uint32(head))
		if l.next == i {
			return size, nil
		}
		l.at += int64(lengthBytes + size)
	}
	return 0, fmt.Errorf("a list has no item %d", i)
}

// MemoryBytes is how much memory [List.Spill] would free.
func (l *List) MemoryBytes() int64 { return l.log.MemoryBytes() }

// Spill moves the items that are in memory to disk.
func (l *List) Spill() error { return l.log.Spill() }

// Close gives back the list's memory and disk space. The list may be nil.
func (l *List) Close() {
	if l != nil {
		l.log.Close()
	}
}
