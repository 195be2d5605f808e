package mysql

import (
	"encoding/hex"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
)

func (*database) KeyOf(table *source.Table, cells []change.Cell, types []change.Type) (source.Key, bool) {
	return source.SpellKey(table, cells, types, spellKey)
}

// spellKey gives an event's value the text that [keyScanner] gives the row's.
func spellKey(column *source.Column, event *change.Type, cell change.Cell) (string, bool) {
	kind := column.Type.Kind
	switch {
	case cell.State != change.Value:
		return "", false
	case isExactNumber(kind) && isExactNumber(event.Kind):
		return spellNumber(column, event, cell)
	case event.Kind != kind: // text may be in any encoding, and a float rounded
		return "", false
	case strings.HasPrefix(column.Declared, "enum("):
		return spellEnum(labelsOf(column.Declared), string(cell.Bytes))
	case strings.HasPrefix(column.Declared, "set("):
		return spellSet(labelsOf(column.Declared), string(cell.Bytes))
	}
	switch kind {
	case change.Bytes:
		return hex.EncodeToString(cell.Bytes), true
	case change.Float32:
		return floatText(float64(float32(cell.Float))), true
	case change.Float64:
		return floatText(cell.Float), true
	case change.Bits:
		number, err := strconv.ParseUint(string(cell.Bytes), 2, 64)
		return strconv.FormatUint(number, 10), err == nil
	case change.Interval:
		clock := change.Cell{Int: cell.Int*textform.NanosPerSecond + int64(cell.Nanos)}
		return string(textform.Append(nil, &change.Type{Kind: change.Time}, &clock)), cell.Months == 0 && cell.Days == 0
	case change.Date, change.Timestamp, change.TimestampTZ:
		text := strings.TrimSuffix(string(textform.Append(nil, event, &cell)), "+00")
		return text, !strings.HasSuffix(text, "BC")
	}
	return string(textform.Append(nil, event, &cell)), true
}

func isExactNumber(kind change.Kind) bool {
	return kind == change.Bool || kind == change.Integer || kind == change.Decimal
}

func spellNumber(column *source.Column, event *change.Type, cell change.Cell) (string, bool) {
	isUnsigned64 := strings.HasPrefix(column.Declared, "bigint") && column.Type.Kind == change.Decimal
	number := big.NewRat(cell.Int, 1)
	switch {
	case event.Kind == change.Decimal:
		number.SetString(string(textform.Append(nil, event, &cell)))
	case isUnsigned64: // by default Debezium wraps it
		number.SetUint64(uint64(cell.Int))
	}
	digits, _ := number.FloatPrec()
	fits := column.Type.Kind == change.Decimal || number.Num().IsInt64()
	if isUnsigned64 {
		fits = number.Num().IsUint64()
	}
	return number.FloatString(column.Type.Scale), fits && digits <= column.Type.Scale
}

var (
	quotedLabel  = regexp.MustCompile(`'(?:[^']|'')*'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// labelsOf reads a type such as enum('a','b'). The catalog has a question mark for each character beyond three bytes.
func labelsOf(declared string) []string {
	labels := quotedLabel.FindAllString(declared, -1)
	for i, label := range labels {
		labels[i] = labelEscapes.Replace(label[1 : len(label)-1])
	}
	return labels
}

// labelIndex returns -1 for a label that is missing, or that the catalog does not tell from another.
func labelIndex(labels []string, label string) int {
	at := slices.Index(labels, label)
	if slices.Contains(labels[at+1:], label) {
		return -1
	}
	return at
}

func spellEnum(labels []string, label string) (string, bool) {
	at := labelIndex(labels, label)
	return strconv.Itoa(at + 1), at >= 0 || label == "" // an invalid value is empty, and has the number 0
}

func spellSet(labels []string, members string) (string, bool) {
	var bits uint64
	for label := range strings.FieldsFuncSeq(members, func(char rune) bool { return char == ',' }) {
		at := labelIndex(labels, label)
		if at < 0 {
			return "", false
		}
		bits |= 1 << at
	}
	return strconv.FormatUint(bits, 10), true
}
