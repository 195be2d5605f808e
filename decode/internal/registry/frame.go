package registry

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

type idKind uint8

const (
	shortPrefixID idKind = iota + 1 // Confluent's id, or either of Apicurio's
	longPrefixID                    // either of Apicurio's
	guid
	globalID
	contentID
)

// ID names a schema in a registry. The zero ID names none.
type ID struct {
	kind   idKind
	number int64
	// A GUID is two numbers rather than an array, so that an ID travels in registers.
	high, low uint64
}

func (id ID) String() string {
	switch id.kind {
	case guid:
		return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", id.high>>32, uint16(id.high>>16), uint16(id.high), id.low>>48, id.low<<16>>16)
	case globalID:
		return fmt.Sprintf("globalId %d", id.number)
	case contentID:
		return fmt.Sprintf("contentId %d", id.number)
	}
	return fmt.Sprint(id.number)
}

// Headers are the names of the headers that can give the schema of a key, or of a value.
type Headers struct {
	confluent, globalID, contentID, encoding string
}

// HeadersOf takes "key" or "value".
func HeadersOf(side string) *Headers {
	apicurio := "apicurio." + side
	return &Headers{"__" + side + "_schema_id", apicurio + ".globalId", apicurio + ".contentId", apicurio + ".encoding"}
}

var errHeader = errors.New("its schema id header is malformed")

// Unframe returns a key's or a value's schema id and datum. The id is zero if it has none, as JSON has not. Headers
// count first, since a datum without a prefix can look as if it had one.
func (h *Headers) Unframe(headers []kgo.RecordHeader, data []byte) (id ID, datum []byte, err error) {
	for i := range headers {
		name, value := headers[i].Key, headers[i].Value
		switch {
		case name == h.confluent:
			var rest []byte
			id, rest = cutPrefix(value)
			if id == (ID{}) || len(rest) > 0 {
				return id, nil, errHeader
			}
		case name == h.globalID || name == h.contentID:
			if len(value) != 8 {
				return id, nil, errHeader
			}
			id = ID{kind: contentID, number: int64(binary.BigEndian.Uint64(value))}
			if name == h.globalID {
				id.kind = globalID
			}
		case name == h.encoding && string(value) != "BINARY":
			return id, nil, errors.New("it is not in Avro's binary encoding; leave apicurio.registry.avro.encoding at BINARY")
		}
	}
	if id != (ID{}) {
		return id, data, nil
	}
	id, datum = cutPrefix(data)
	return id, datum, nil
}

func cutPrefix(data []byte) (ID, []byte) {
	switch {
	case len(data) >= 17 && data[0] == 1:
		return ID{kind: guid, high: binary.BigEndian.Uint64(data[1:]), low: binary.BigEndian.Uint64(data[9:])}, data[17:]
	case len(data) < 5 || data[0] != 0:
		return ID{}, data
	case binary.BigEndian.Uint32(data[1:]) != 0:
		return ID{kind: shortPrefixID, number: int64(binary.BigEndian.Uint32(data[1:]))}, data[5:]
	case len(data) >= 9 && binary.BigEndian.Uint64(data[1:]) != 0:
		return ID{kind: longPrefixID, number: int64(binary.BigEndian.Uint64(data[1:]))}, data[9:]
	}
	return ID{}, data // No registry hands out the id 0, but a key from Kafka's LongSerializer starts like it.
}
