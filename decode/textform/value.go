package textform

import (
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// ParseValue reads what [Append] has written, or a person has typed, for a type. Arrays are JSON. It returns false if
// the text spells no value of the type, or if no text does.
func ParseValue(t *change.Type, text string) (cell change.Cell, ok bool) {
	switch t.Kind {
	case change.Text, change.Opaque:
		return change.Cell{Bytes: []byte(text)}, true
	case change.JSON:
		return change.Cell{Bytes: []byte(text)}, json.Valid([]byte(text))
	case change.Bytes:
		digits, isHex := strings.CutPrefix(text, `\x`)
		value, err := hex.DecodeString(digits)
		return change.Cell{Bytes: value}, isHex && err == nil
	case change.Array:
		return parseArray(t.Elem, text)
	}
	ok = Readable(t.Kind) && Parse(t.Kind, []byte(text), &cell, new(change.Arena))
	return cell, ok
}

func parseArray(elem *change.Type, text string) (array change.Cell, ok bool) {
	var tokens []json.RawMessage
	if json.Unmarshal([]byte(text), &tokens) != nil || tokens == nil {
		return array, false
	}
	for _, token := range tokens {
		cell, spelt := change.Cell{State: change.Null}, string(token)
		if spelt != "null" {
			if token[0] == '"' && elem.Kind != change.JSON && json.Unmarshal(token, &spelt) != nil {
				return array, false
			}
			cell, ok = ParseValue(elem, spelt)
			if !ok {
				return array, false
			}
		}
		array.Elems = append(array.Elems, cell)
	}
	return array, true
}
