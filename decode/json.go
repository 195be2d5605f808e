package decode

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
)

// readJSON reads a key or a value into a cell, and returns its plan. A null has none.
func (s *Stream) readJSON(side side, data []byte, cell *change.Cell, arena *change.Arena) (*plan, error) {
	if last := s.last[side]; last != nil && s.readAsBefore(last, side, data, cell, arena) {
		return last, nil
	}
	d := s.decoder
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if trimmed := jsonwire.Trim(data); side == keySide && (len(trimmed) == 0 || (trimmed[0] != '{' && trimmed[0] != '"')) {
		return s.readBareKey(data, cell, arena)
	}
	if err := jsonwire.Check(data); err != nil {
		return nil, err
	}
	schema, payload, err := unwrap(jsonwire.Trim(data))
	if err != nil || payload[0] == 'n' && schema == nil {
		*cell = change.Cell{State: change.Null}
		return nil, err
	}
	var p *plan
	if schema != nil {
		p, err = d.inlinePlan(side, schema)
	} else {
		p, err = s.inferPlan(side, payload)
	}
	if err != nil {
		return nil, err
	}
	_, err = d.json.Read(payload, p.schema, cell, arena)
	return p, err
}

// readAsBefore is the fast path. An inline schema is most of a record and repeats byte for byte, so it is recognised by
// comparison, and only the payload is parsed. Whatever goes wrong here, the slow path finds it again.
func (s *Stream) readAsBefore(last *plan, side side, data []byte, cell *change.Cell, arena *change.Arena) bool {
	payload, closing := data, ""
	switch {
	case last.prefix != nil && bytes.HasPrefix(data, last.prefix):
		payload, closing = data[len(last.prefix):], "}"
	case !last.schema.Inferred || last.era != s.decoder.targetVersion || last.role == scalarRole || (side == keySide && last.beside != s.last[valueSide]):
		return false
	case len(last.schema.Fields) == 2 && last.schema.FieldIndex("schema") >= 0 && last.schema.FieldIndex("payload") >= 0:
		return false // only its values tell such a row from a payload and its schema
	}
	rest, err := s.decoder.json.Read(payload, last.schema, cell, arena)
	return err == nil && (string(rest) == closing || string(jsonwire.Trim(rest)) == closing)
}

// unwrap takes apart what JsonConverter writes with schemas.enable. Any other JSON is a payload without a schema.
func unwrap(data []byte) (schema, payload []byte, err error) {
	if data[0] != '{' {
		return nil, data, nil
	}
	parts, err := jsonwire.Split(data)
	schema, payload = parts.Get("schema"), parts.Get("payload")
	switch {
	case err != nil || len(parts) != 2 || schema == nil || payload == nil || (schema[0] != '{' && schema[0] != 'n'):
		return nil, data, err
	case schema[0] == 'n':
		return nil, payload, nil
	}
	return schema, payload, nil
}

func (d *Decoder) inlinePlan(side side, text []byte) (*plan, error) {
	id := planID{side: side, schema: "inline " + string(text)}
	if p := d.plans[id]; p != nil {
		return p, nil
	}
	schema, err := jsonwire.ParseSchema(text)
	if err != nil {
		return nil, err
	}
	p, err := d.compile(side, schema, "")
	if err != nil {
		return nil, err
	}
	p.prefix = []byte(`{"schema":` + string(text) + `,"payload":`)
	d.plans.put(id, p, maxCached)
	return p, nil
}

// readBareKey reads a key that is neither an object nor a JSON string: a number, or text as StringSerializer writes it.
// The two cannot be told apart, so it is text, which its column then parses, unless something says otherwise.
func (s *Stream) readBareKey(data []byte, cell *change.Cell, arena *change.Arena) (*plan, error) {
	d := s.decoder
	if len(data) == 0 || string(data) == "null" {
		*cell = change.Cell{State: change.Null}
		return nil, nil
	}
	if data[0] == 0 {
		return nil, errors.New("it is neither JSON nor text, but Avro without a schema id, or " + binaryKey)
	}
	if len(d.options.Key) == 1 {
		isText, err := s.bareKeyIsText(d.options.Key[0], data)
		if err != nil {
			return nil, err
		}
		if !isText {
			p, err := s.inferPlan(keySide, jsonwire.Trim(data))
			if err == nil {
				_, err = d.json.Read(data, p.schema, cell, arena)
			}
			return p, err
		}
	}
	*cell = change.Cell{Bytes: data}
	id := planID{side: keySide, schema: "bare"}
	if p := d.plans[id]; p != nil {
		return p, nil
	}
	p, err := d.compile(keySide, &connect.Schema{Type: connect.String}, "")
	if err == nil {
		d.plans.put(id, p, maxCached)
	}
	return p, err
}

const binaryKey = "a binary key such as LongSerializer writes, which is not supported"

// plainNumber matches one spelling of each number.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9])$`)

// bareKeyIsText refuses keys such as 007 and 7.0 for a numeric column, where they would become one with another key.
func (s *Stream) bareKeyIsText(name string, key []byte) (bool, error) {
	d, inRow := s.decoder, s.last[valueSide].fieldIndex(name)
	existing, _ := d.existing(name)
	isNumeric := isNumber(existing.Kind) || (inRow >= 0 && isNumber(s.last[valueSide].fields[inRow].Type.Kind))
	if isNumeric && !plainNumber.Match(key) && (d.declared(name) == nil || d.declared(name).IsText()) {
		return false, &change.Fault{
			Class: change.BadRecord, Column: name, Cause: "the column is numeric, and the record's key is not a number in its plainest spelling, so it may be another key than that number",
			Remedy: "if the keys are text, make the column text and set " + change.ColumnSetting(name, "type: text") + "; if they are numbers, declare their type instead",
		}
	}
	if inRow >= 0 || existing.Kind == change.Text || jsonwire.Check(key) != nil {
		return true, nil
	}
	declared := d.declared(name)
	return declared.IsText() || (declared == nil && existing.Kind == change.Unknown && !plainNumber.Match(key)), nil
}

func isNumber(kind change.Kind) bool {
	return kind == change.Integer || kind == change.Decimal || kind == change.Float32 || kind == change.Float64
}
