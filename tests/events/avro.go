package events

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An AvroEncoder rewrites a table's events as Connect's Avro converters write them, in Confluent's framing. It knows
// the columns of [OrdersTable], and panics on a record that its table did not make.
type AvroEncoder struct {
	key, value avroSide
	payload    jsontext.Decoder
}

type avroSide struct {
	schema      connectSchema
	frame       []byte
	prefixBytes int
}

// connectSchema is a node of an inline schema.
type connectSchema struct {
	Type, Name, Field string
	Optional          bool
	Version           int
	Default           json.RawMessage
	Parameters        map[string]string
	Fields            []connectSchema
	Items             *connectSchema
}

// Avro returns an encoder, once register has given an id to the schema of the keys and then to that of the values.
func (t *Table) Avro(register func(subject, schema string) (id int)) *AvroEncoder {
	return newAvroEncoder(t.topic, t.keySchema(), t.envelopeSchema(), register)
}

// Avro is like [Table.Avro], for the records of the transaction topic.
func (l *Log) Avro(register func(subject, schema string) (id int)) *AvroEncoder {
	return newAvroEncoder(l.Topic(), boundaryKeySchema, boundarySchema, register)
}

func newAvroEncoder(topic, keySchema, valueSchema string, register func(subject, schema string) (id int)) *AvroEncoder {
	side := func(suffix, inline string) (side avroSide) {
		must(json.Unmarshal([]byte(inline), &side.schema))
		id := register(topic+suffix, side.schema.avro(map[string]bool{}))
		side.frame, side.prefixBytes = binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), len(`{"schema":`+inline+`,"payload":`)
		return side
	}
	return &AvroEncoder{key: side("-key", keySchema), value: side("-value", valueSchema)}
}

// Encode returns a new record, for the same topic and partition.
func (e *AvroEncoder) Encode(record *kgo.Record) *kgo.Record {
	encode := func(side *avroSide, message []byte) []byte {
		if message == nil {
			return nil
		}
		payload := message[side.prefixBytes:]
		e.payload.Reset(bytes.NewBuffer(payload))
		return e.appendDatum(append(make([]byte, 0, len(payload)/2), side.frame...), &side.schema)
	}
	return &kgo.Record{
		Topic: record.Topic, Partition: record.Partition, Headers: record.Headers,
		Key: encode(&e.key, record.Key), Value: encode(&e.value, record.Value),
	}
}

var avroTypes = strings.NewReplacer("int32", "int", "int64", "long", "struct", "record")

func (s *connectSchema) avro(defined map[string]bool) string {
	plain := quote(avroTypes.Replace(s.Type))
	switch {
	case s.Items != nil:
		plain = `{"type":"array","items":` + s.Items.avro(defined) + "}"
	case defined[s.Name]:
		plain = quote(s.Name)
	case s.Name != "":
		plain = `{"type":` + plain + s.avroProperties(defined) + "}"
	}
	switch {
	case s.Default != nil:
		return "[" + plain + `,"null"]`
	case s.Optional:
		return `["null",` + plain + "]"
	}
	return plain
}

func (s *connectSchema) avroProperties(defined map[string]bool) string {
	properties := `,"connect.name":` + quote(s.Name)
	if s.Version > 0 {
		properties += fmt.Sprint(`,"connect.version":`, s.Version)
	}
	if s.Parameters != nil {
		parameters, err := json.Marshal(s.Parameters)
		must(err)
		properties += `,"connect.parameters":` + string(parameters)
	}
	if scale := s.Parameters["scale"]; scale != "" {
		properties += `,"logicalType":"decimal","scale":` + scale + `,"precision":` + s.Parameters["connect.decimal.precision"]
	}
	if s.Type != "struct" {
		return properties
	}
	defined[s.Name] = true
	var fields []string
	for _, field := range s.Fields {
		fields = append(fields, `{"name":`+quote(field.Field)+`,"type":`+field.avro(defined)+"}")
	}
	return properties + `,"name":` + quote(s.Name) + `,"fields":[` + strings.Join(fields, ",") + "]"
}

// appendDatum relies on a payload's members being in the order of its schema.
func (e *AvroEncoder) appendDatum(datum []byte, s *connectSchema) []byte {
	token := e.next()
	isNull := token.Kind() == 'n'
	if s.Optional && isNull == (s.Default == nil) {
		datum = binary.AppendVarint(datum, 0)
	} else if s.Optional {
		datum = binary.AppendVarint(datum, 1)
	}
	switch {
	case isNull:
		return datum
	case s.Items != nil:
		for e.payload.PeekKind() != ']' {
			datum = e.appendDatum(binary.AppendVarint(datum, 1), s.Items)
		}
		e.next()
		return append(datum, 0)
	case s.Type == "struct":
		for i := range s.Fields {
			e.next()
			datum = e.appendDatum(datum, &s.Fields[i])
		}
		e.next()
		return datum
	case s.Type == "boolean" && token.Bool():
		return append(datum, 1)
	case s.Type == "boolean":
		return append(datum, 0)
	case s.Type == "double":
		number, err := strconv.ParseFloat(token.String(), 64)
		must(err)
		return binary.LittleEndian.AppendUint64(datum, math.Float64bits(number))
	case s.Type == "string":
		text := token.String()
		return append(binary.AppendVarint(datum, int64(len(text))), text...)
	case s.Type == "bytes":
		content, err := base64.StdEncoding.DecodeString(token.String())
		must(err)
		return append(binary.AppendVarint(datum, int64(len(content))), content...)
	}
	number, err := strconv.ParseInt(token.String(), 10, 64)
	must(err)
	return binary.AppendVarint(datum, number)
}

func (e *AvroEncoder) next() jsontext.Token {
	token, err := e.payload.ReadToken()
	must(err)
	return token
}

func must(err error) {
	if err != nil {
		panic("synth: " + err.Error())
	}
}
