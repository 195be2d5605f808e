package logical

import (
	"bytes"
	"crypto/md5" //nolint:gosec // it is how Debezium derives a UUID, and protects nothing
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// DefaultPlaceholder is what Debezium sends in place of a large value that has not changed.
const DefaultPlaceholder = "__debezium_unavailable_value"

// Placeholder is Debezium's unavailable.value.placeholder, in all the forms that it takes.
type Placeholder struct {
	raw []byte
	// texts are its forms as a string, encoded those of a binary column in a string mode, and documents those in JSON.
	texts, encoded, documents [][]byte
	uuid                      []byte
}

// NewPlaceholder takes the setting as the connector has it, where "hex:" may introduce bytes.
func NewPlaceholder(setting string) *Placeholder {
	p := &Placeholder{raw: []byte(setting), texts: [][]byte{[]byte(setting)}}
	if digits, ok := strings.CutPrefix(setting, "hex:"); ok {
		if decoded, err := hex.DecodeString(digits); err == nil {
			asText, _ := unicode.UTF8.NewDecoder().Bytes(decoded) // which, like Java, replaces what is invalid and never fails
			p.raw, p.texts = decoded, [][]byte{asText, []byte(setting)}
		}
	}
	p.encoded = [][]byte{
		base64.StdEncoding.AppendEncode(nil, p.raw), base64.URLEncoding.AppendEncode(nil, p.raw),
		hex.AppendEncode(nil, p.raw),
	}

	id := md5.Sum(p.raw) //nolint:gosec // see the import
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	p.uuid = textform.Append(nil, &change.Type{Kind: change.UUID}, &change.Cell{Bytes: id[:]})

	quoted := func(text []byte) []byte {
		return textform.AppendJSON(nil, &change.Type{Kind: change.Text}, &change.Cell{Bytes: text})
	}
	numbers := make([]change.Cell, len(p.raw))
	for i, b := range p.raw {
		numbers[i].Int = int64(int8(b))
	}
	integers, text := change.ArrayOf(change.SignedInteger(8)), quoted(p.texts[0])
	p.documents = [][]byte{
		slices.Concat([]byte("{"), text, []byte(":"), text, []byte("}")),
		textform.AppendJSON(nil, &integers, &change.Cell{Elems: numbers}),
	}
	for _, only := range [][]byte{p.texts[0], p.encoded[0], p.uuid} {
		p.documents = append(p.documents, slices.Concat([]byte("["), quoted(only), []byte("]")))
	}
	return p
}

// Recognizer returns the test of whether a physical value of a schema is the placeholder, or nil if none can be.
func (p *Placeholder) Recognizer(schema *connect.Schema, source Source) func(*change.Cell) bool {
	switch schema.Type {
	case connect.String, connect.Bytes, connect.RawJSON:
		return among(p.forms(schema, source))
	case connect.Map:
		isText := among(p.texts)
		return func(cell *change.Cell) bool {
			return len(cell.Elems) == 2 && isText(&cell.Elems[0]) && isText(&cell.Elems[1])
		}
	case connect.Array:
		if schema.Items.Type == connect.Number || schema.Items.Type.IntegerBits() > 0 {
			return p.spelledInNumbers
		}
		isForm := among(append(p.forms(schema.Items, source), p.uuid))
		return func(cell *change.Cell) bool { return len(cell.Elems) == 1 && isForm(&cell.Elems[0]) }
	}
	return nil
}

func (p *Placeholder) forms(schema *connect.Schema, source Source) [][]byte {
	switch {
	case schema.Type == connect.Bytes:
		return [][]byte{p.raw}
	case schema.Type == connect.RawJSON:
		return p.documents
	case schema.Name == "io.debezium.data.Json":
		return slices.Concat(p.texts, p.documents[:1]) // an hstore
	case schema.Inferred:
		return slices.Concat(p.texts, p.encoded, p.documents[:1])
	case source != PostgreSQL:
		return slices.Concat(p.texts, p.encoded)
	}
	return slices.Clip(p.texts)
}

func among(forms [][]byte) func(*change.Cell) bool {
	return func(cell *change.Cell) bool {
		for _, form := range forms {
			if bytes.Equal(form, cell.Bytes) {
				return true
			}
		}
		return false
	}
}

func (p *Placeholder) spelledInNumbers(cell *change.Cell) bool {
	return slices.EqualFunc(cell.Elems, p.raw, func(elem change.Cell, b byte) bool {
		if elem.Bytes != nil { // a JSON number, read as a decimal
			var arena change.Arena
			textform.Parse(change.Integer, textform.Append(nil, &change.Type{Kind: change.Decimal}, &elem), &elem, &arena)
		}
		return elem.State == change.Value && elem.Int == int64(int8(b))
	})
}

// LacksPlaceholder reports whether a PostgreSQL column can be large enough for TOAST, and is then sent as NULL when it
// is unchanged. A numeric would need thousands of digits, and does not count. The declaration may be nil.
func LacksPlaceholder(schema *connect.Schema, t change.Type, declared *Declared) bool {
	switch {
	case declared != nil && t.Kind == change.Bytes:
		return schema.Type == connect.String && declared.name != "hex"
	case schema.Column != nil && t.Scalar().Kind == change.Bytes:
		return !schema.Column.KeepsPlaceholder
	case schema.Column != nil && t.Native == "sparsevec":
		return true
	case t.Kind == change.Vector, t.Kind == change.Geometry, t.Kind == change.Bits && !t.Padded, schema.Name == SparseVectorName:
		return true
	case schema.Inferred && t.Kind == change.Array: // without a schema, the type is the column's
		if t.Elem.Kind == change.Integer {
			return t.Elem.Max <= math.MaxInt16
		}
		return !slices.Contains([]change.Kind{change.Text, change.Bytes, change.JSON, change.UUID, change.Date}, t.Elem.Kind)
	case schema.Type != connect.Array:
		return false
	}
	switch items := schema.Items; items.Type {
	case connect.String:
		return !slices.Contains([]string{"", "io.debezium.data.Json", "io.debezium.data.Uuid"}, items.Name)
	case connect.Bytes, connect.Int32, connect.Int64:
		return !slices.Contains([]string{"", DateName, "org.apache.kafka.connect.data.Date"}, items.Name)
	}
	return true
}
