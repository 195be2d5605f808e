package decode

import (
	"bytes"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// transactionReader is a stream's state under [Options.ReadsTransactions].
type transactionReader struct {
	// plan and cells are those of the last record's value.
	plan  *plan
	cells []change.Cell
	hints [len(placeMembers)]int
	// names has domains and table names, so that each is allocated once.
	names cache[string, string]
}

func (r *transactionReader) setValue(p *plan, cells []change.Cell) {
	if r != nil {
		r.plan, r.cells = p, cells
	}
}

func (r *transactionReader) name(text []byte) string {
	name, found := r.names[string(text)]
	if !found {
		name = string(text)
		r.names.put(name, name, connect.MaxFields)
	}
	return name
}

// parseID splits a transaction's id into the part that all of its records share, and a position. The forms are:
//
//	PostgreSQL    xid:LSN
//	MySQL         uuid:number or uuid:tag:number
//	MariaDB       domain-server-number
//	without GTIDs file=name.number,pos=offset
func (r *transactionReader) parseID(id []byte) (shared []byte, position change.LogPosition, ok bool) {
	if rest, hasFile := bytes.CutPrefix(id, []byte("file=")); hasFile {
		file, offset := cutLast(rest, '=')
		start, isNumber := parseUnsigned(offset)
		return id, change.LogPosition{Commit: binlogCommit(bytes.TrimSuffix(file, []byte(",pos")), start)}, isNumber
	}
	head, tail := cutLast(id, ':')
	switch {
	case head == nil:
		head, tail = cutLast(id, '-')
		head, _ = cutLast(head, '-')
	case bytes.IndexByte(head, '-') < 0:
		position.Commit, ok = parseUnsigned(tail)
		return head, position, ok
	}
	position.Commit, ok = parseUnsigned(tail)
	if !ok || len(head) == 0 {
		return id, change.LogPosition{}, false
	}
	position.Domain = r.name(head)
	return id, position, true
}

// binlogOffsetBits is the width of an offset in a binlog's event.
const binlogOffsetBits = 32

func binlogCommit(file []byte, offset uint64) uint64 {
	_, suffix := cutLast(file, '.')
	number, _ := parseUnsigned(suffix)
	return number<<binlogOffsetBits + offset
}

// cutLast returns nil and all of text if that lacks the separator.
func cutLast(text []byte, separator byte) (before, after []byte) {
	at := bytes.LastIndexByte(text, separator)
	if at < 0 {
		return nil, text
	}
	return text[:at], text[at+1:]
}

func parseUnsigned(text []byte) (uint64, bool) {
	if len(text) == 0 {
		return 0, false // the error would be allocated
	}
	value, err := strconv.ParseUint(string(text), 10, 64)
	return value, err == nil
}
