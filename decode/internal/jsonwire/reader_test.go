package jsonwire

import (
	"encoding/json"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// No change of one byte makes the reader take what is not JSON, and white space between tokens never stops it.
func TestReaderTakesOnlyJSON(t *testing.T) {
	schema, err := ParseSchema([]byte(`{"type":"struct","fields":[
		{"field":"n","type":"int32"}, {"field":"q\"","type":"string"}, {"field":"a","type":"array","items":{"type":"double"}},
		{"field":"m","type":"map","keys":{"type":"string"},"values":{"type":"boolean"}},
		{"field":"p","type":"map","keys":{"type":"int8"},"values":{"type":"string"}}, {"field":"s","type":"struct","fields":[]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	const payload = `{"n":10,"q\"":"a\n","a":[0,-1.5e3,null,7],"m":{"k":true,"l":false},"p":[[1,"x"],[2,""]],"s":{}}`
	var reader Reader
	reads := func(text string) bool {
		rest, err := reader.Read([]byte(text), schema, new(change.Cell), new(change.Arena))
		return err == nil && len(Trim(rest)) == 0
	}
	for at := range len(payload) {
		texts := []string{payload[:at], payload[:at] + payload[at+1:]}
		for char := range 256 {
			odd := string([]byte{byte(char)})
			texts = append(texts, payload[:at]+odd+payload[at:], payload[:at]+odd+payload[at+1:])
		}
		for _, text := range texts {
			if reads(text) && !json.Valid([]byte(text)) {
				t.Errorf("%q was read", text)
			}
		}
		// A line feed is valid only outside strings.
		if spaced := payload[:at] + " \t\r\n" + payload[at:]; json.Valid([]byte(spaced)) && !reads(spaced) {
			t.Errorf("%q was refused", spaced)
		}
	}
	if unescaped := `{"n":1,"q"":"","a":[],"m":{},"p":[],"s":{}}`; reads(unescaped) {
		t.Errorf("%q was read", unescaped)
	}
}
