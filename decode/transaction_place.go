package decode

import (
	"bytes"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
)

// placeMember is an index into placeMembers. Those before idMember are in an envelope's source, and the rest in its transaction.
type placeMember int

const (
	prefixMember placeMember = iota
	millisMember
	sequenceMember
	lsnMember
	gtidMember
	fileMember
	offsetMember
	rowMember
	idMember
	totalOrderMember
	tableOrderMember
)

var placeMembers = [...]string{
	"name", "ts_ms", "sequence", "lsn", "gtid", "file", "pos", "row", "id", "total_order", "data_collection_order",
}

// placePlan says where an envelope has each of the placeMembers: the index of its block, and its index in that. Either may be -1.
type placePlan struct {
	members  [len(placeMembers)]struct{ block, index int }
	isBinlog bool
}

func (d *Decoder) compilePlace(p *plan) {
	if !d.options.ReadsTransactions || p.sourceAt < 0 {
		return
	}
	transactionAt := p.schema.FieldIndex("transaction")
	if transactionAt >= 0 {
		transaction := &p.schema.Fields[transactionAt]
		transaction.Skip = false
		if p.schema.Inferred {
			transaction.Schema = inferred(connect.RawJSON) // also if the first was null
		}
	}
	p.place = &placePlan{isBinlog: p.source.IsMySQL()}
	for member, name := range placeMembers {
		at := &p.place.members[member]
		at.block, at.index = p.sourceAt, -1
		if placeMember(member) >= idMember {
			at.block = transactionAt
		}
		if at.block < 0 {
			continue
		}
		block := p.schema.Fields[at.block].Schema
		at.index = block.FieldIndex(name)
		if at.index >= 0 {
			block.Fields[at.index].Skip = false
		}
	}
}

// member returns a string or the digits of a number as text, or else a number. Both are zero for a null or a missing member.
func (r *transactionReader) member(member placeMember) (text []byte, number int64) {
	at := r.plan.place.members[member]
	if at.block < 0 || r.cells[at.block].State != change.Value {
		return nil, 0
	}
	block := &r.cells[at.block]
	switch {
	case len(block.Bytes) > 0:
		text, _ = jsonwire.Scalar(block.Bytes, placeMembers[member], &r.hints[member])
		return text, 0
	case at.index < 0 || at.index >= len(block.Elems) || block.Elems[at.index].State != change.Value:
		return nil, 0
	}
	return block.Elems[at.index].Bytes, block.Elems[at.index].Int
}

func (r *transactionReader) text(member placeMember) []byte {
	text, _ := r.member(member)
	return text
}

func (r *transactionReader) number(member placeMember) uint64 {
	text, number := r.member(member)
	if parsed, ok := parseUnsigned(text); ok {
		return parsed
	}
	return uint64(number)
}

// Place says where the last decoded record belongs in the source's log, even if it was ignored or its row could not be decoded.
// It returns false if the record has no envelope. It needs [Options.ReadsTransactions], and must be called before the change
// is reused.
func (s *Stream) Place(place *change.EventPlace) bool {
	r := s.transactions
	if r == nil || r.cells == nil || r.plan == nil || r.plan.place == nil {
		return false
	}
	*place = change.EventPlace{
		Prefix: r.text(prefixMember), Millis: int64(r.number(millisMember)), IsBinlog: r.plan.place.isBinlog,
		TotalOrder: int64(r.number(totalOrderMember)), TableOrder: int64(r.number(tableOrderMember)),
	}
	id := r.text(idMember)
	if place.IsBinlog {
		place.ID, place.Position = id, r.binlogPosition(id)
		return true
	}
	place.ID, _, _ = bytes.Cut(id, []byte(":"))
	place.Position.Commit, _ = parseUnsigned(previousCommit(r.text(sequenceMember)))
	place.Position.Change = r.number(lsnMember)
	return true
}

// binlogPosition takes the commit from the transaction's id if there is one, so that an event agrees with its END.
func (r *transactionReader) binlogPosition(id []byte) change.LogPosition {
	if len(id) == 0 {
		id = r.text(gtidMember)
	}
	offset := r.number(offsetMember)
	_, position, ok := r.parseID(id)
	if !ok {
		position.Commit = binlogCommit(r.text(fileMember), offset)
	}
	position.Change = offset<<binlogOffsetBits + r.number(rowMember)
	return position
}

// previousCommit returns the digits of the first item of PostgreSQL's sequence, which is a JSON array in a string. That item
// is null before the first commit.
func previousCommit(sequence []byte) []byte {
	first, _, _ := bytes.Cut(sequence, []byte(","))
	return bytes.Trim(first, `["\nul `)
}
