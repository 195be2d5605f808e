package decode

import (
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/avrowire"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

// avroFormat reads Avro's binary encoding of one schema.
type avroFormat struct {
	reader *avrowire.Plan
}

func newAvroFormat(schema *registry.Schema) (Format, *connect.Schema, error) {
	reader, err := avrowire.Compile(schema.Texts...)
	if err != nil {
		return nil, nil, err
	}
	if schema.BareBytes {
		reader = reader.WithBareBytes()
	}
	return avroFormat{reader}, reader.Schema, nil
}

func (f avroFormat) read(_ *Stream, m message, cell *change.Cell, arena *change.Arena) (*plan, error) {
	return m.plan, f.reader.Read(m.data, cell, arena)
}

func (avroFormat) keepNullsSetting() string {
	return "value.converter.ignore.default.for.nullables=true (Apicurio's converter 2.6 ignores it: use JSON)"
}

func (avroFormat) hasOwnDefaults() bool { return true }
