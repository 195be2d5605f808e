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

// hashedColumn is a column whose values are replaced by their hash.
type hashedColumn struct {
	index  int
	from   change.Type
	pepper []byte
}

// hasher replaces values with their HMAC-SHA256, in hex.
type hasher struct {
	pepper []byte
	mac    hash.Hash
	sum    []byte
}

func newHasher(pepper []byte) *hasher {
	return &hasher{pepper: pepper, mac: hmac.New(sha256.New, pepper)}
}

func (s *Stream) hasherFor(pepper []byte) *hasher {
	for _, h := range s.hashers {
		if bytes.Equal(h.pepper, pepper) {
			return h
		}
	}
	h := newHasher(pepper)
	s.hashers = append(s.hashers, h)
	return h
}

func (s *Stream) hashColumns(c *change.Change) {
	for i := range s.shape.hashed {
		column := &s.shape.hashed[i]
		h := s.hasherFor(column.pepper)
		h.replace(&column.from, &c.Cells[column.index], &c.Arena)
		if c.Before != nil {
			h.replace(&column.from, &c.Before[column.index], &c.Arena)
		}
	}
}

// Hash returns what a hashed column gets for a value.
func Hash(t *change.Type, value change.Cell, pepper []byte) string {
	newHasher(pepper).replace(t, &value, new(change.Arena))
	return string(value.Bytes)
}

// HashType is the type of hashes.
func HashType() change.Type { return hashType(false) }

func hashType(notNull bool) change.Type {
	return change.Type{Kind: change.Text, Length: hex.EncodedLen(sha256.Size), NotNull: notNull}
}

func (h *hasher) replace(t *change.Type, cell *change.Cell, arena *change.Arena) {
	switch cell.State {
	case change.Null, change.Unchanged:
	case change.Malformed:
		*cell = change.Cell{State: change.Malformed} // without the nearest text, which `invalid: clamp` would store
	default:
		h.mac.Reset()
		h.mac.Write(canonical(arena.Spare(), t, cell))
		h.sum = h.mac.Sum(h.sum[:0])
		*cell = change.Cell{Bytes: arena.Keep(hex.AppendEncode(arena.Spare(), h.sum))}
	}
}

// canonical writes a value in a way that does not depend on its type's width or scale. Stored hashes depend on it, so it
// must never change. The result is in spare or in the cell.
func canonical(spare []byte, t *change.Type, cell *change.Cell) []byte {
	switch t.Kind {
	case change.Text, change.Bytes:
		return cell.Bytes
	case change.Bool: // MariaDB sends one column as a boolean at times, and as an integer at others
		return append(spare, '0'+byte(cell.Int))
	}
	text := textform.Append(spare, t, cell)
	if t.Kind == change.Decimal && cell.Scale > 0 {
		return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return text
}
