package textform

import (
	"encoding/base64"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// AppendJSON writes a cell as JSON. Numbers keep all their digits, bytes become base64, and a value that JSON has no
// form for becomes a string of its text.
func AppendJSON(dst []byte, t *change.Type, cell *change.Cell) []byte {
	if cell.State == change.Null {
		return append(dst, "null"...)
	}
	switch t.Kind {
	case change.Bool, change.Integer, change.JSON:
		return Append(dst, t, cell)
	case change.Decimal, change.Float32, change.Float64:
		if cell.State == change.Value && !math.IsNaN(cell.Float) && !math.IsInf(cell.Float, 0) {
			return Append(dst, t, cell)
		}
	case change.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), cell.Bytes), '"')
	case change.Array, change.Vector:
		dst = append(dst, '[')
		for i := range cell.Elems {
			dst = AppendJSON(separate(dst, i), t.Elem, &cell.Elems[i])
		}
		return append(dst, ']')
	case change.Struct:
		dst = append(dst, '{')
		for i := range t.Fields {
			dst = append(appendJSONString(separate(dst, i), []byte(t.Fields[i].Name)), ':')
			dst = AppendJSON(dst, &t.Fields[i].Type, &cell.Elems[i])
		}
		return append(dst, '}')
	case change.Map:
		dst = append(dst, '{')
		for i := 0; i < len(cell.Elems); i += 2 {
			dst = append(appendJSONString(separate(dst, i), Append(nil, &t.Fields[0].Type, &cell.Elems[i])), ':')
			dst = AppendJSON(dst, t.Elem, &cell.Elems[i+1])
		}
		return append(dst, '}')
	}
	return appendJSONString(dst, Append(nil, t, cell))
}

func separate(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}

func appendJSONString(dst, text []byte) []byte {
	// The only error is for invalid UTF-8, which those who keep the result have looked for beforehand.
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
