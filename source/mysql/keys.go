package mysql

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// keyColumn is a column of the key. Its text in a [source.Key] is hex for bytes, and a number for a BIT, an ENUM and a SET,
// which the index orders by number.
type keyColumn struct {
	*column
	isDescending bool
}

// name is qualified, so that ORDER BY cannot take it for a selected expression.
func (c keyColumn) name() string { return "t." + quote(c.Name) }

func (c keyColumn) isNumbered() bool {
	return c.dataType == "bit" || c.dataType == "enum" || c.dataType == "set"
}

// roundTripCharsets are those whose every value comes back the same from UTF-8.
var roundTripCharsets = []string{"utf8mb4", "utf8mb3", "utf8", "latin1"}

func (c keyColumn) selectSQL() string {
	switch {
	case c.isNumbered():
		return "CAST(" + c.name() + " AS UNSIGNED)"
	case c.dataType == "decimal": // without ZEROFILL's zeros
		return fmt.Sprintf("CAST(%s AS DECIMAL(65,%d))", c.name(), c.Type.Scale)
	case c.charset != "" && !slices.Contains(roundTripCharsets, c.charset):
		// A page that began after another key than the last one read would skip or repeat rows.
		return fmt.Sprintf("IF(hex(CONVERT(CONVERT(%s USING utf8mb4) USING %s)) = hex(%[1]s), %[1]s, NULL)", c.name(), quote(c.charset))
	}
	return c.name()
}

// parameter gives a key's text the column's own type. The server would compare a number with a string as doubles.
func (c keyColumn) parameter(text string) (placeholder string, value any, err error) {
	switch {
	case c.isNumbered(), c.dataType == "bigint" && c.Type.Kind == change.Decimal:
		value, err = strconv.ParseUint(text, 10, 64)
	case c.Type.Kind == change.Integer:
		value, err = strconv.ParseInt(text, 10, 64)
	case c.Type.Kind == change.Float32, c.Type.Kind == change.Float64:
		value, err = strconv.ParseFloat(text, 64)
	case c.Type.Kind == change.Decimal:
		return fmt.Sprintf("CAST(? AS DECIMAL(65,%d))", c.Type.Scale), text, nil
	case c.Type.Kind == change.Bytes:
		return "unhex(?)", text, nil
	case c.charset != "":
		return "CONVERT(? USING " + quote(c.charset) + ") COLLATE " + quote(c.Collation), text, nil
	default:
		value = text
	}
	return "?", value, err
}

// ordinalsAfter returns the values of an ENUM that follow one in the index. 0 stands for an invalid label.
func (c keyColumn) ordinalsAfter(text string) (ordinals []string) {
	after, _ := strconv.Atoi(text) // any other text starts the column over
	for ordinal := range len(labelsOf(c.Declared)) + 1 {
		if ordinal != after && (ordinal < after) == c.isDescending {
			ordinals = append(ordinals, strconv.Itoa(ordinal))
		}
	}
	return ordinals
}

// keyScanner is the [sql.Scanner] of [keyColumn.selectSQL]. Few rows are asked for their key, so it only keeps the value.
type keyScanner struct {
	column keyColumn
	// number is nil if the value is in raw.
	number any
	raw    []byte
}

func (s *keyScanner) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		return &change.Fault{
			Class: change.Blocked, Column: s.column.Name,
			Cause:  "a key at the source has bytes that do not come back the same from UTF-8, so its row cannot be found again",
			Remedy: "correct the key, or convert the column to utf8mb4",
		}
	case []byte:
		s.number, s.raw = nil, append(s.raw[:0], value...)
	default:
		s.number = value
	}
	return nil
}

func (s *keyScanner) text() string {
	switch number := s.number.(type) {
	case int64:
		return strconv.FormatInt(number, 10)
	case float32:
		return floatText(float64(number))
	case float64:
		return floatText(number)
	}
	switch s.column.Type.Kind {
	case change.Bytes:
		return hex.EncodeToString(s.raw)
	case change.Timestamp, change.TimestampTZ, change.Interval:
		if bytes.ContainsRune(s.raw, '.') {
			return string(bytes.TrimSuffix(bytes.TrimRight(s.raw, "0"), []byte(".")))
		}
	}
	return string(s.raw)
}

// floatText has a double's digits even for a FLOAT, which the server compares as a double.
func floatText(number float64) string { return strconv.FormatFloat(number, 'g', -1, 64) }
