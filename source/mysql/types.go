package mysql

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
)

type column struct {
	source.Column
	// dataType is the type's bare name, such as int.
	dataType, charset string
}

// bounds are the numbers that the catalog has about a type.
type bounds struct {
	length           int64
	precision, scale int
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// typeOf follows Debezium, except where that loses values: a BOOLEAN is an integer, and a BIGINT UNSIGNED is a decimal.
func typeOf(dataType, declared string, size bounds) change.Type {
	if bits, isInteger := integerBits[dataType]; isInteger {
		switch {
		case !strings.Contains(declared, "unsigned"):
			return change.SignedInteger(bits)
		case bits == 64:
			return change.Type{Kind: change.Decimal, Precision: 20}
		}
		return change.Type{Kind: change.Integer, Max: 1<<bits - 1}
	}
	switch dataType {
	case "year":
		return change.Type{Kind: change.Integer, Max: 2155}
	case "decimal":
		return change.Type{Kind: change.Decimal, Precision: size.precision, Scale: size.scale}
	case "float", "double":
		if dataType == "float" && !strings.Contains(declared, "(") { // Debezium widens a FLOAT(M,D)
			return change.Type{Kind: change.Float32}
		}
		return change.Type{Kind: change.Float64}
	case "bit":
		if size.precision == 1 {
			return change.Type{Kind: change.Bool}
		}
		return change.Type{Kind: change.Bits, Length: size.precision, Padded: true}
	case "char", "varchar":
		return change.Type{Kind: change.Text, Length: int(size.length)}
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return change.Type{Kind: change.Bytes}
	case "json": // MariaDB's is a LONGTEXT
		return change.Type{Kind: change.JSON}
	case "uuid":
		return change.Type{Kind: change.UUID}
	case "date":
		return change.Type{Kind: change.Date}
	case "datetime":
		return change.Type{Kind: change.Timestamp, Scale: size.scale}
	case "timestamp":
		return change.Type{Kind: change.TimestampTZ, Scale: size.scale}
	case "time": // from -838 to 838 hours
		return change.Type{Kind: change.Interval, Scale: size.scale}
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection":
		return change.Type{Kind: change.Geometry, Native: "geometry"}
	case "vector":
		return change.Type{Kind: change.Vector, Elem: &change.Type{Kind: change.Float32}, Native: "vector"}
	}
	return change.Type{Kind: change.Text}
}

// cellScanner is the [sql.Scanner] of one selected column.
type cellScanner struct {
	typ   *change.Type
	cell  *change.Cell
	arena *change.Arena
}

var malformed = change.Cell{State: change.Malformed}

func (s *cellScanner) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		*s.cell = change.Cell{State: change.Null}
	case int64:
		*s.cell = change.Cell{Int: value}
		if s.typ.Kind == change.Decimal {
			*s.cell = change.Cell{Bytes: s.arena.Keep(strconv.AppendInt(s.arena.Spare(), value, 10))}
		}
	case float32:
		*s.cell = change.Cell{Float: float64(value)}
	case float64:
		*s.cell = change.Cell{Float: value}
	case []byte:
		s.scanBytes(value)
	default:
		*s.cell = malformed
	}
	return nil
}

// scanBytes keeps nothing of raw, which is the driver's buffer.
func (s *cellScanner) scanBytes(raw []byte) {
	switch s.typ.Kind {
	case change.Decimal, change.UUID, change.Date, change.Timestamp: // a zero date becomes malformed
		textform.Parse(s.typ.Kind, raw, s.cell, s.arena)
	case change.TimestampTZ: // the session is in UTC
		textform.Parse(change.Timestamp, raw, s.cell, s.arena)
	case change.Interval:
		*s.cell = intervalOf(raw)
	case change.Bool:
		*s.cell = change.Cell{Int: int64(bigEndian(raw))}
	case change.Bits:
		text := s.arena.Spare()
		for bits, at := bigEndian(raw), s.typ.Length-1; at >= 0; at-- {
			text = append(text, '0'+byte(bits>>at&1))
		}
		*s.cell = change.Cell{Bytes: s.arena.Keep(text)}
	case change.Geometry:
		*s.cell = geometryOf(raw, s.arena)
	case change.Vector:
		*s.cell = change.Cell{Elems: s.arena.Cells(len(raw) / 4)}
		for i := range s.cell.Elems {
			s.cell.Elems[i].Float = float64(math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:])))
		}
	default:
		*s.cell = change.Cell{Bytes: s.arena.Keep(append(s.arena.Spare(), raw...))}
	}
}

func bigEndian(raw []byte) (number uint64) {
	for _, part := range raw {
		number = number<<8 | uint64(part)
	}
	return number
}

// intervalOf reads a TIME, such as -838:59:59.5.
func intervalOf(text []byte) (cell change.Cell) {
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	clock, fraction, _ := bytes.Cut(text, []byte("."))
	var seconds, nanos int64
	for part := range bytes.SplitSeq(clock, []byte(":")) {
		count, err := strconv.Atoi(string(part))
		if err != nil {
			return malformed
		}
		seconds = 60*seconds + int64(count)
	}
	unit := int64(textform.NanosPerSecond)
	for _, digit := range fraction {
		unit /= 10
		nanos += unit * int64(digit-'0')
	}
	if isNegative {
		seconds, nanos = -seconds, -nanos
	}
	textform.SetInterval(&cell, 0, 0, seconds, nanos)
	return cell
}

// geometryOf turns the server's form, an SRID and then little-endian well-known binary, into extended well-known binary.
func geometryOf(raw []byte, arena *change.Arena) change.Cell {
	const sridBytes, headerBytes, sridFlag = 4, 5, 0x20
	if len(raw) < sridBytes+headerBytes || raw[sridBytes] != 1 {
		return malformed
	}
	srid, header, body := raw[:sridBytes], raw[sridBytes:][:headerBytes], raw[sridBytes+headerBytes:]
	extended := append(arena.Spare(), header...)
	if binary.LittleEndian.Uint32(srid) != 0 {
		extended[headerBytes-1] |= sridFlag
		extended = append(extended, srid...)
	}
	return change.Cell{Bytes: arena.Keep(append(extended, body...))}
}
