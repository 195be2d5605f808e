package mysql

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// MySQL keeps JSON in a binary form. A snapshot has the server's text for it, but Debezium prints the binlog's values itself:
// without spaces, and with all the digits of a very small or large double. It also prints SQL's own decimals, times and bytes
// in another way, and the server's text does not tell those from doubles and strings. So a value can have two more spellings.

// jsonOrigin is a guess at how a document was made.
type jsonOrigin bool

const parsedText, sqlValues jsonOrigin = false, true

// spellings returns the row as the binlog's events may have it, where that differs.
func (r *reader) spellings() (rows [][]change.Cell) {
	if r.jsonCells == nil {
		return nil
	}
	last := r.cells
	for _, origin := range []jsonOrigin{parsedText, sqlValues} {
		cells := r.arena.Cells(len(r.cells))
		for _, i := range r.jsonCells {
			cells[i] = change.Cell{State: r.cells[i].State, Bytes: r.arena.Keep(origin.respell(r.arena.Spare(), r.cells[i].Bytes))}
		}
		if !slices.ContainsFunc(r.jsonCells, func(i int) bool { return !bytes.Equal(cells[i].Bytes, last[i].Bytes) }) {
			continue
		}
		for i, cell := range r.cells {
			if !slices.Contains(r.jsonCells, i) { // a visit may change the cells of each spelling
				cell.Bytes, cell.Elems = r.arena.Keep(append(r.arena.Spare(), cell.Bytes...)), slices.Clone(cell.Elems)
				cells[i] = cell
			}
		}
		rows, last = append(rows, cells), cells
	}
	return rows
}

func (o jsonOrigin) respell(dst, text []byte) []byte {
	for len(text) > 0 {
		size := 1
		switch first := text[0]; {
		case first == '"':
			for ; size < len(text)-1 && text[size] != '"'; size++ {
				if text[size] == '\\' {
					size++
				}
			}
			size = min(size+1, len(text))
			dst = o.appendString(dst, text[:size])
		case first >= '0' && first <= '9':
			size = len(text) - len(bytes.TrimLeft(text, "0123456789.e+-"))
			dst = o.appendNumber(dst, text[:size])
		case first != ' ':
			dst = append(dst, first)
		}
		text = text[size:]
	}
	return dst
}

var (
	sqlTime  = regexp.MustCompile(`^"(\d{4}-\d\d-\d\d )?\d+:\d\d:\d\d\.\d{6}"$`)
	sqlBytes = regexp.MustCompile(`^"base64:type\d+:`)
)

func (o jsonOrigin) appendString(dst, quoted []byte) []byte {
	switch {
	case o == sqlValues && bytes.HasSuffix(quoted, []byte(`0"`)) && sqlTime.Match(quoted):
		return append(append(dst, bytes.TrimSuffix(bytes.TrimRight(quoted, `0"`), []byte("."))...), '"')
	case o == sqlValues && bytes.HasPrefix(quoted, []byte(`"base64:`)) && sqlBytes.Match(quoted):
		quoted = bytes.ReplaceAll(quoted[len(sqlBytes.Find(quoted)):], []byte(`\n`), nil)
		return append(append(dst, '"'), quoted...)
	}
	const escapeBytes = len(`\u001f`)
	for i := 0; i < len(quoted); i++ {
		switch {
		case quoted[i] != '\\' || i+1 == len(quoted):
			dst = append(dst, quoted[i])
		case quoted[i+1] == 'u' && i+escapeBytes < len(quoted):
			dst = append(append(dst, `\u`...), bytes.ToUpper(quoted[i+2:i+escapeBytes])...)
			i += escapeBytes - 1
		default:
			dst = append(dst, quoted[i:i+2]...)
			i++
		}
	}
	return dst
}

func (o jsonOrigin) appendNumber(dst, number []byte) []byte {
	const smallestShort, largestShort = 1e-3, 1e7 // Java prints the doubles between them without an exponent
	if isDouble := bytes.ContainsRune(number, 'e') || (o == parsedText && bytes.ContainsRune(number, '.')); !isDouble {
		return append(dst, number...)
	}
	value, _ := strconv.ParseFloat(string(number), 64)
	if value == 0 || math.IsInf(value, 0) || (value >= smallestShort && value < largestShort) {
		return append(dst, number...)
	}
	exact := new(big.Rat).SetFloat64(value)
	digits, _ := exact.FloatPrec()
	return append(dst, exact.FloatString(digits)...)
}
