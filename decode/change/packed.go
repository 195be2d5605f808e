package change

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// LargeBytes is the size past which a value is not copied whole. No such value lies in an arena's reused memory.
const LargeBytes = keptArenaBytes

// Packing says how a cell's Bytes encode its value. A large value stays as its record has it, and is unpacked in pieces
// on its way out. Only a column's own value is ever packed, and never a key's.
type Packing uint8

// The packings. A packed cell's Int is the size of its value.
const (
	Plain   Packing = iota
	Base64          // with padding
	Escaped         // the inside of a JSON string whose text is Unicode and has neither a NUL nor JSON's escape for one
)

// pieceBytes is about how much is unpacked at a time. It is a whole number of base64's groups.
const pieceBytes = 32 << 10

// Pack makes the cell stand for the value that text spells. It reports false, and leaves the cell alone, if the text is
// not large or does not meet its packing's terms.
func (c *Cell) Pack(packing Packing, text []byte) bool {
	if len(text) <= LargeBytes || (packing == Escaped && bytes.Contains(text, []byte("u0000"))) {
		return false
	}
	packed := Cell{Packing: packing, Bytes: text}
	size, err := packed.WriteTo(io.Discard)
	packed.Int = size
	if err == nil {
		*c = packed
	}
	return err == nil
}

// Unpack puts the value itself into Bytes.
func (c *Cell) Unpack() {
	if c.Packing != Plain {
		c.unpack()
	}
}

func (c *Cell) unpack() {
	value := bytes.NewBuffer(make([]byte, 0, c.Int))
	_, _ = c.WriteTo(value) // Pack has tried it
	*c = Cell{Bytes: value.Bytes()}
}

// Size is the length of the value that Bytes holds or spells.
func (c *Cell) Size() int {
	if c.Packing == Plain {
		return len(c.Bytes)
	}
	return int(c.Int)
}

var errEarlyPadding = errors.New("base64 is padded before its end")

// WriteTo writes the value that Bytes holds or spells, in pieces.
func (c *Cell) WriteTo(w io.Writer) (written int64, err error) {
	var piece, quoted []byte
	var end int
	for rest := c.Bytes; len(rest) > 0; rest = rest[end:] {
		end = min(len(rest), pieceBytes)
		switch c.Packing {
		case Plain:
			piece = rest[:end]
		case Base64:
			piece, err = base64.StdEncoding.AppendDecode(piece[:0], rest[:end])
			if end < len(rest) && len(piece) != end/4*3 {
				err = errEarlyPadding
			}
		case Escaped:
			end = wholeCharacters(rest, end)
			quoted = append(append(append(quoted[:0], '"'), rest[:end]...), '"')
			piece, err = jsontext.AppendUnquote(piece[:0], quoted)
		}
		if err == nil {
			_, err = w.Write(piece)
		}
		if err != nil {
			return written, err
		}
		written += int64(len(piece))
	}
	return written, nil
}

// wholeCharacters returns the first place, from least on, at which the inside of a JSON string can be cut.
func wholeCharacters(text []byte, least int) (end int) {
	for end < least {
		rest := text[end:]
		switch {
		case rest[0] != '\\':
			end++
		case len(rest) < len(`\u0000`) || rest[1] != 'u':
			end += len(`\n`)
		case rest[2]|0x20 == 'd' && bytes.IndexByte([]byte("89abAB"), rest[3]) >= 0:
			end += len(`\ud83d\ude00`) // a surrogate pair
		default:
			end += len(`\u0000`)
		}
	}
	for limit := min(end+utf8.UTFMax, len(text)); end < limit && !utf8.RuneStart(text[end]); {
		end++
	}
	return min(end, len(text))
}
