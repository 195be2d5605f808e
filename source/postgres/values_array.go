package postgres

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// arrayOf reads arrays in the format of their elements. As in an event, the lower bound is dropped. An array of several
// dimensions is malformed.
func arrayOf(elem codec, delimiter byte) codec {
	if elem.format == pgtype.BinaryFormatCode {
		return inBinary(func(value []byte, cell *change.Cell, arena *change.Arena) {
			readBinaryArray(elem.read, value, cell, arena)
		})
	}
	return inText(func(value []byte, cell *change.Cell, arena *change.Arena) {
		readTextArray(elem.read, delimiter, value, cell, arena)
	})
}

func readBinaryArray(read readFunc, value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	dimensions := f.int32()
	f.take(8) // whether it has NULLs, and the elements' type
	if dimensions == 1 {
		cell.Elems = arena.Cells(f.count(4))
		f.take(4) // the lower bound
	}
	for i := range cell.Elems {
		elem, isNull := f.sized()
		if !readElement(read, elem, isNull, &cell.Elems[i], arena) {
			malform(cell)
			return
		}
	}
	f.finish(cell)
}

func readElement(read readFunc, value []byte, isNull bool, cell *change.Cell, arena *change.Arena) (ok bool) {
	if isNull {
		cell.State = change.Null
		return true
	}
	read(value, cell, arena)
	return cell.State != change.Malformed
}

// readTextArray reads what the server prints, which quotes every element that has a special character.
func readTextArray(read readFunc, delimiter byte, value []byte, cell *change.Cell, arena *change.Arena) {
	_, list, opens := bytes.Cut(value, []byte("{"))
	list, closes := bytes.CutSuffix(list, []byte("}"))
	if !opens || !closes || bytes.HasPrefix(list, []byte("{")) {
		malform(cell)
		return
	}
	count := 0
	for rest := list; len(rest) > 0; count++ {
		_, rest = cutElement(rest, delimiter)
	}
	cell.Elems = arena.Cells(count)
	for i := range cell.Elems {
		var elem []byte
		elem, list = cutElement(list, delimiter)
		if !readElement(read, unquote(elem, arena), string(elem) == "NULL", &cell.Elems[i], arena) {
			malform(cell)
			return
		}
	}
}

func cutElement(list []byte, delimiter byte) (elem, rest []byte) {
	inQuotes := false
	for i := 0; i < len(list); i++ {
		switch char := list[i]; {
		case char == '\\':
			i++
		case char == '"':
			inQuotes = !inQuotes
		case char == delimiter && !inQuotes:
			return list[:i:i], list[i+1:]
		}
	}
	return list, nil
}

func unquote(elem []byte, arena *change.Arena) []byte {
	if len(elem) < 2 || elem[0] != '"' {
		return elem
	}
	text := arena.Spare()
	for i := 1; i < len(elem)-1; i++ {
		if elem[i] == '\\' {
			i++
		}
		text = append(text, elem[i])
	}
	return arena.Keep(text)
}
