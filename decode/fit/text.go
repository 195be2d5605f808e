package fit

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

var replacement = []byte(string(utf8.RuneError))

func checkText(to change.Type) Func {
	refusesEscapedNUL := to.Native == "jsonb"
	return func(cell *change.Cell, _ *change.Arena) *change.Misfit {
		var misfit *change.Misfit
		if to.Unicode && !utf8.Valid(cell.Bytes) {
			cell.Bytes, misfit = bytes.ToValidUTF8(cell.Bytes, replacement), notUnicode
		}
		if to.Unicode && bytes.IndexByte(cell.Bytes, 0) >= 0 {
			cell.Bytes, misfit = bytes.ReplaceAll(cell.Bytes, []byte{0}, replacement), holdsNUL
		}
		if refusesEscapedNUL && replaceEscapedNULs(cell) {
			misfit = holdsNUL
		}
		if to.Padded {
			cell.Bytes = bytes.TrimRight(cell.Bytes, " ")
		}
		if to.Length > 0 && len(cell.Bytes) > to.Length && cutToCharacters(cell, to.Length) {
			misfit = tooLong
		}
		if to.Max > 0 && int64(len(cell.Bytes)) > to.Max {
			cell.Bytes, misfit = bytes.ToValidUTF8(cell.Bytes[:to.Max], nil), tooLong
		}
		return misfit
	}
}

func cutToCharacters(cell *change.Cell, count int) (cut bool) {
	rest := cell.Bytes
	for ; count > 0 && len(rest) > 0; count-- {
		_, size := utf8.DecodeRune(rest)
		rest = rest[size:]
	}
	cell.Bytes = cell.Bytes[:len(cell.Bytes)-len(rest)]
	return len(rest) > 0
}

func replaceEscapedNULs(cell *change.Cell) (replaced bool) {
	escapedNUL := []byte(`\u0000`)
	if !bytes.Contains(cell.Bytes, escapedNUL) {
		return false
	}
	text := bytes.Clone(cell.Bytes)
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if bytes.HasPrefix(text[i:], escapedNUL) {
			copy(text[i:], `\ufffd`)
			replaced = true
		}
		i++ // what is escaped starts no escape
	}
	cell.Bytes = text
	return replaced
}

func requireJSON(cell *change.Cell, _ *change.Arena) *change.Misfit {
	if !jsontext.Value(cell.Bytes).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return notJSON
	}
	return nil
}

// nestedTextIsUnicode reports whether the strings inside a value can be written as JSON strings.
func nestedTextIsUnicode(t *change.Type, cell *change.Cell) bool {
	for i := range cell.Elems {
		elemType := t.Elem
		switch {
		case t.Kind == change.Struct:
			elemType = &t.Fields[i].Type
		case t.Kind == change.Map && i%2 == 0:
			elemType = &t.Fields[0].Type
		case elemType == nil:
			return true
		}
		elem := &cell.Elems[i]
		if (elemType.Kind == change.Text && !utf8.Valid(elem.Bytes)) || !nestedTextIsUnicode(elemType, elem) {
			return false
		}
	}
	return true
}
