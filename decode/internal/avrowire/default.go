package avrowire

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// connectDefault respells a field's default as JsonConverter would. The two differ in bytes, which Avro writes as a
// string with one code point for each.
func connectDefault(text jsontext.Value, schema *connect.Schema) string {
	var codePoints string
	isBytes := schema.Type == connect.Bytes || schema.Type == connect.Decimal
	if !isBytes || text.Kind() != '"' || json.Unmarshal(text, &codePoints) != nil {
		return connect.Default(text)
	}
	raw := []byte{}
	for _, codePoint := range codePoints {
		raw = append(raw, byte(codePoint))
	}
	base64, _ := json.Marshal(raw) // any bytes can be
	return string(base64)
}
