// Package textform writes cells as text and reads them from it. The forms are PostgreSQL's, with ISO 8601 read too, and
// none of them depends on a time zone or a locale.
//
// [Append] and [AppendJSON] write a cell. [Parse] reads a scalar, and [ParseValue] also reads text, bytes and arrays.
//
// It is not a promised API; only package connector is.
package textform

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Append writes a cell that is not NULL. Nested values are written as JSON.
func Append(dst []byte, t *change.Type, cell *change.Cell) []byte {
	if cell.State != change.Value {
		return appendSpecial(dst, t.Kind, cell.State)
	}
	switch t.Kind {
	case change.Bool:
		return strconv.AppendBool(dst, cell.Int != 0)
	case change.Integer:
		return strconv.AppendInt(dst, cell.Int, 10)
	case change.Float32:
		return appendFloat(dst, cell.Float, 32)
	case change.Float64:
		return appendFloat(dst, cell.Float, 64)
	case change.Decimal:
		return appendDecimal(dst, cell)
	case change.Bytes:
		return hex.AppendEncode(append(dst, `\x`...), cell.Bytes)
	case change.Geometry:
		return hex.AppendEncode(dst, cell.Bytes)
	case change.Date, change.Timestamp, change.TimestampTZ:
		return appendMoment(dst, t.Kind, cell)
	case change.Time:
		return appendClock(dst, cell.Int)
	case change.TimeTZ:
		return appendZone(appendClock(dst, cell.Int), cell.ZoneSeconds)
	case change.Interval:
		return appendInterval(dst, cell)
	case change.UUID:
		return appendUUID(dst, cell.Bytes)
	case change.Point:
		dst = appendFloat(append(dst, '('), cell.Elems[0].Float, 64)
		return append(appendFloat(append(dst, ','), cell.Elems[1].Float, 64), ')')
	case change.Array, change.Map, change.Struct, change.Vector:
		return AppendJSON(dst, t, cell)
	}
	return append(dst, cell.Bytes...)
}

func appendSpecial(dst []byte, kind change.Kind, state change.State) []byte {
	switch {
	case kind == change.Decimal:
		return appendFloat(dst, FloatOf(state), 64)
	case state == change.MinusInfinity:
		return append(dst, "-infinity"...)
	}
	return append(dst, "infinity"...)
}

// AppendQuoted writes text in double quotes, as PostgreSQL reads it inside an array or an hstore.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, char := range text {
		if char == '"' || char == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, char)
	}
	return append(dst, '"')
}

// Readable reports whether [Parse] can read values of a kind.
func Readable(kind change.Kind) bool {
	switch kind {
	case change.Bool, change.Integer, change.Float32, change.Float64, change.Decimal, change.UUID, change.Bits,
		change.Date, change.Time, change.TimeTZ, change.Timestamp, change.TimestampTZ, change.Interval:
		return true
	}
	return false
}

// Parse replaces the cell with the value that text spells. If it spells none, the cell becomes malformed.
func Parse(kind change.Kind, text []byte, cell *change.Cell, arena *change.Arena) bool {
	*cell = change.Cell{}
	var ok bool
	switch kind {
	case change.Bool:
		ok = parseBool(text, cell)
	case change.Integer:
		ok = parseInteger(text, cell)
	case change.Float32:
		ok = parseFloat(text, cell, 32)
	case change.Float64:
		ok = parseFloat(text, cell, 64)
	case change.Decimal:
		ok = parseDecimal(text, cell, arena)
	case change.UUID:
		ok = parseUUID(text, cell, arena)
	case change.Bits:
		cell.Bytes, ok = text, len(bytes.Trim(text, "01")) == 0
	case change.Interval:
		ok = parseInterval(text, cell)
	case change.Date, change.Time, change.TimeTZ, change.Timestamp, change.TimestampTZ:
		ok = parseTemporal(kind, text, cell)
	}
	if !ok {
		*cell = change.Cell{State: change.Malformed}
	}
	return ok
}

// uuidGroups are the byte counts between a UUID's hyphens.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

func appendUUID(dst, id []byte) []byte {
	for i, size := range uuidGroups {
		if i > 0 {
			dst = append(dst, '-')
		}
		dst, id = hex.AppendEncode(dst, id[:size]), id[size:]
	}
	return dst
}

func parseUUID(text []byte, cell *change.Cell, arena *change.Arena) bool {
	if len(text) != 32 && len(text) != 36 {
		return false
	}
	id, digits := arena.Spare()[:16], text
	if len(text) == 36 {
		if text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
			return false
		}
		var joined [32]byte
		copy(joined[:8], text[:8])
		copy(joined[8:12], text[9:13])
		copy(joined[12:16], text[14:18])
		copy(joined[16:20], text[19:23])
		copy(joined[20:], text[24:36])
		digits = joined[:]
	}
	if _, err := hex.Decode(id, digits); err != nil {
		return false
	}
	cell.Bytes = arena.Keep(id)
	return true
}
