package decode

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
)

// Decoders on different goroutines share these schemas.
func TestReadingLeavesKnownStructsAlone(t *testing.T) {
	for _, token := range []string{`{"a":1,"b":2}`, `{ "\u0061" : 1, "b" : 2}`} {
		schema := knownStruct("pair", memberSchemas{"a": aDouble, "b": aDouble})
		before := slices.Clone(schema.Fields)
		if _, err := new(jsonwire.Reader).Read([]byte(token), schema, new(change.Cell), new(change.Arena)); err != nil ||
			!slices.Equal(schema.Fields, before) {
			t.Errorf("reading %s returns %v, and turns the fields %v into %v", token, err, before, schema.Fields)
		}
	}
}
