package decode

import (
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/avrowire"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

var schemaHeaders = [...]*registry.Headers{keySide: registry.HeadersOf("key"), valueSide: registry.HeadersOf("value")}

// readDatum reads a key's or a value's Avro into a cell, and returns its plan.
func (s *Stream) readDatum(side side, topic string, id registry.ID, datum []byte, cell *change.Cell, arena *change.Arena) (*plan, error) {
	p := s.last[side]
	if p == nil || p.registryID != id {
		var err error
		if p, err = s.decoder.avroPlan(side, topic, id); err != nil {
			return nil, err
		}
	}
	return p, p.avro.Read(datum, cell, arena)
}

func (d *Decoder) avroPlan(side side, topic string, id registry.ID) (*plan, error) {
	cacheID := planID{side: side, registryID: id}
	if p := d.plans[cacheID]; p != nil {
		return p, nil
	}
	if d.options.Registry == nil {
		cause := fmt.Sprintf("the record's %s is framed as Avro, and no schema registry is configured", side)
		if side == keySide {
			cause += "; or it is " + binaryKey
		}
		return nil, blocked("", cause, "set schema_registry.url")
	}
	name := schemaName{id, topic + "-" + side.String()}
	schema := d.options.Registry.known(name)
	if schema == nil {
		return nil, &UnknownSchema{d.options.Registry, name}
	}
	avro, err := avrowire.Compile(schema.Texts...)
	if err != nil {
		return nil, blocked("", fmt.Sprintf("schema %s cannot be used: %v", id, err), "check that schema_registry.url names the registry that the producer uses")
	}
	p, err := d.compile(side, avro.Schema, "")
	if err != nil {
		return nil, err
	}
	if err := refuseCiphertext(p, schema); err != nil {
		return nil, err
	}
	if schema.BareBytes {
		avro = avro.WithBareBytes()
	}
	p.avro, p.registryID = avro, id
	d.plans.put(cacheID, p, maxCached)
	return p, nil
}

// refuseCiphertext blocks on a column that is encrypted, or has a part that is, unless the config drops it.
func refuseCiphertext(p *plan, schema *registry.Schema) error {
	for _, f := range p.fields {
		if !f.unused && (schema.Encrypts(f.name) || hasEncryptedPart(f.schema, schema)) {
			return blocked(f.name, "a rule of the schema encrypts it, and Tailrace cannot decrypt, so it would store the ciphertext",
				registry.DecryptRemedy+"  or, to leave the column out, set "+change.ColumnSetting(f.name, "drop: true"))
		}
	}
	return nil
}

func hasEncryptedPart(part *connect.Schema, schema *registry.Schema) bool {
	if part == nil {
		return false
	}
	return hasEncryptedPart(part.Items, schema) || slices.ContainsFunc(part.Fields, func(f connect.Field) bool {
		return schema.Encrypts(f.Name) || hasEncryptedPart(f.Schema, schema)
	})
}
