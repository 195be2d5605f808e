package decode

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// hasher replaces one column's values with their HMAC-SHA256, in hex.
type hasher struct {
	column int
	from   change.Type
	mac    hash.Hash
	sum    []byte
}

func newHasher(column int, from change.Type, pepper []byte) *hasher {
	return &hasher{column: column, from: from, mac: hmac.New(sha256.New, pepper)}
}

func hashType(notNull bool) change.Type {
	return change.Type{Kind: change.Text, Length: hex.EncodedLen(sha256.Size), NotNull: notNull}
}

func (h *hasher) replace(cells []change.Cell, arena *change.Arena) {
	cell := &cells[h.column]
	switch cell.State {
	case change.Null, change.Unchanged:
	case change.Malformed:
		*cell = change.Cell{State: change.Malformed} // without the nearest text, which `invalid: clamp` would store
	default:
		h.mac.Reset()
		h.mac.Write(canonical(arena.Spare(), &h.from, cell))
		h.sum = h.mac.Sum(h.sum[:0])
		*cell = change.Cell{Bytes: arena.Keep(hex.AppendEncode(arena.Spare(), h.sum))}
	}
}

// canonical spells a value in a way that does not depend on its type's width or scale. Stored hashes rest on it, so it
// must never change. The result is in spare or in the cell.
func canonical(spare []byte, t *change.Type, cell *change.Cell) []byte {
	switch t.Kind {
	case change.Text, change.Bytes:
		return cell.Bytes
	case change.Bool: // MariaDB's are booleans or integers, by turns
		return append(spare, '0'+byte(cell.Int))
	}
	text := textform.Append(spare, t, cell)
	if t.Kind == change.Decimal && cell.Scale > 0 {
		return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return text
}
