package clickhouse

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// stringKind lets a String hold binary values as they are, and all others as text.
func stringKind(event change.Type) change.Kind {
	if event.Kind == change.Bytes || event.Kind == change.Geometry {
		return change.Bytes
	}
	return change.Text
}

func appendSize(dst []byte, size int) []byte { return binary.AppendUvarint(dst, uint64(size)) }

func appendString(dst, value []byte) []byte { return append(appendSize(dst, len(value)), value...) }

func writeString(dst []byte, c *change.Cell) []byte { return appendString(dst, c.Bytes) }

// fixedStringCodec pads text with zero bytes, which comparisons ignore. Padding would change any other value.
func fixedStringCodec(size int, event change.Type) codec {
	c := codec{holds: change.Type{Kind: stringKind(event), Max: int64(size)}}
	if event.Kind == change.UUID && size == 16 {
		c.holds.Kind = change.Bytes
	}
	wrongLength := &change.Misfit{Reason: "has the wrong length"}
	c.check = func(cell *change.Cell, _ *change.Arena) *change.Misfit {
		if len(cell.Bytes) != size && (c.holds.Kind == change.Bytes || bytes.HasSuffix(cell.Bytes, []byte{0})) {
			return wrongLength
		}
		return nil
	}
	c.write = func(dst []byte, cell *change.Cell) []byte {
		return append(append(dst, cell.Bytes...), make([]byte, size-len(cell.Bytes))...)
	}
	return c
}

// enumCodec reads members such as 'new' = 1.
func enumCodec(size int, members []string) codec {
	c, numbers, write := codec{holds: change.Type{Kind: change.Text, Labels: []string{}}}, map[string]int64{}, writeInt(size)
	for _, member := range members {
		if at := strings.LastIndex(member, " = "); at >= 0 {
			label := unquote(member[:at])
			numbers[label], _ = strconv.ParseInt(member[at+len(" = "):], 10, 16)
			c.holds.Labels, c.blank = append(c.holds.Labels, label), write(nil, &change.Cell{Int: numbers[label]})
		}
	}
	c.write = func(dst []byte, cell *change.Cell) []byte {
		return write(dst, &change.Cell{Int: numbers[string(cell.Bytes)]})
	}
	return c
}

var (
	notAnObject = &change.Misfit{Reason: "is no JSON object"}
	jsonCodec   = codec{
		holds: change.Type{Kind: change.JSON}, write: writeString, appendPrefix: appendSize, blank: appendString(nil, []byte("{}")),
		check: func(cell *change.Cell, _ *change.Arena) *change.Misfit {
			if bytes.HasPrefix(cell.Bytes, []byte("{")) {
				return nil // packed or not
			}
			cell.Unpack()
			if !bytes.HasPrefix(bytes.TrimSpace(cell.Bytes), []byte("{")) {
				return notAnObject
			}
			return nil
		},
	}
)

// addressCodec's check leaves the address in the cell as RowBinary has it.
func addressCodec(isVersion4 bool) codec {
	notAnAddress := &change.Misfit{Reason: "is no such address"}
	c := codec{holds: change.Type{Kind: change.Text}, blank: make([]byte, 16), write: func(dst []byte, cell *change.Cell) []byte {
		return append(dst, cell.Bytes...)
	}}
	if isVersion4 {
		c.blank = c.blank[:4]
	}
	c.check = func(cell *change.Cell, arena *change.Arena) *change.Misfit {
		address, err := netip.ParseAddr(string(cell.Bytes))
		if err != nil || address.Zone() != "" || (isVersion4 && !address.Is4()) {
			return notAnAddress
		}
		wide := address.As16()
		cell.Bytes = arena.Keep(append(arena.Spare(), wide[16-len(c.blank):]...))
		if isVersion4 {
			slices.Reverse(cell.Bytes)
		}
		return nil
	}
	return c
}
