package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// readVector reads pgvector's text, as Debezium does. So a vector's 0.1 is the nearest double, and not the widened single.
func readVector(elem change.Kind) readFunc {
	return func(value []byte, cell *change.Cell, arena *change.Arena) {
		list := bytes.Trim(value, "[]")
		cell.Elems = arena.Cells(bytes.Count(list, []byte(",")) + 1)
		for i := range cell.Elems {
			var number []byte
			number, list, _ = bytes.Cut(list, []byte(","))
			if !textform.Parse(elem, number, &cell.Elems[i], arena) {
				malform(cell)
				return
			}
		}
	}
}

// readSparseVector spells the numbers of {index:value,...}/dimensions as they are from an event.
func readSparseVector(value []byte, cell *change.Cell, arena *change.Arena) {
	text := arena.Spare()
	for {
		start := bytes.IndexByte(value, ':') + 1
		length := bytes.IndexAny(value[start:], ",}")
		if start == 0 || length < 0 {
			cell.Bytes = arena.Keep(append(text, value...))
			return
		}
		var number change.Cell
		if !textform.Parse(change.Float64, value[start:start+length], &number, arena) {
			malform(cell)
			return
		}
		text, value = textform.Append(append(text, value[:start]...), &float64Type, &number), value[start+length:]
	}
}

type hstorePair struct {
	key, value []byte
	isNull     bool
	bucket     uint32
}

// readHstore writes the same JSON as Debezium, byte for byte, because a target may keep it as text. Debezium's pairs come in the
// order of a Java HashMap.
func readHstore(value []byte, cell *change.Cell, arena *change.Arena) {
	f := fields{rest: value}
	pairs := make([]hstorePair, f.count(8))
	buckets := uint32(16)
	for len(pairs) > int(buckets/4*3) {
		buckets *= 2
	}
	for i := range pairs {
		pair := &pairs[i]
		pair.key, _ = f.sized()
		pair.value, pair.isNull = f.sized()
		pair.bucket = javaHash(pair.key) % buckets
	}
	slices.SortStableFunc(pairs, func(a, b hstorePair) int { return cmp.Compare(a.bucket, b.bucket) })
	text := append(arena.Spare(), '{')
	for i, pair := range pairs {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(appendJSONString(text, pair.key), ':')
		if pair.isNull {
			text = append(text, "null"...)
		} else {
			text = appendJSONString(text, pair.value)
		}
	}
	cell.Bytes = arena.Keep(append(text, '}'))
	f.finish(cell)
}

func javaHash(key []byte) (hash uint32) {
	for _, unit := range utf16.Encode(bytes.Runes(key)) {
		hash = 31*hash + uint32(unit)
	}
	return hash ^ hash>>16
}

// appendJSONString escapes as Debezium does, with hexadecimal digits in upper case.
func appendJSONString(dst, text []byte) []byte {
	const special, letters = "\"\\\b\t\n\f\r", `"\btnfr`
	dst = append(dst, '"')
	for _, char := range text {
		switch at := strings.IndexByte(special, char); {
		case at >= 0:
			dst = append(dst, '\\', letters[at])
		case char < ' ':
			dst = fmt.Appendf(dst, `\u%04X`, char)
		default:
			dst = append(dst, char)
		}
	}
	return append(dst, '"')
}
