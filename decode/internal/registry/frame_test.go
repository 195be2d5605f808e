package registry

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	someGUID = "0123456789abcdef"
	longFive = "\x00\x00\x00\x00\x00\x00\x00\x05"
)

// frames are values with at most one header.
var frames = map[string]struct {
	header, headerValue, data string
	id                        ID
	datum, complaint          string
}{
	"short prefix": {data: "\x00\xff\x00\x00\x05ab", id: ID{kind: shortPrefixID, number: 0xff000005}, datum: "ab"},
	"empty datum":  {data: "\x00\x00\x00\x00\x05", id: ID{kind: shortPrefixID, number: 5}},
	"long prefix":  {data: "\x00" + longFive + "ab", id: ID{kind: longPrefixID, number: 5}, datum: "ab"},
	"GUID prefix": {data: "\x01" + someGUID + "ab", id: ID{kind: guid, high: binary.BigEndian.Uint64([]byte(someGUID)),
		low: binary.BigEndian.Uint64([]byte(someGUID[8:]))}, datum: "ab"},
	"GUID header": {header: "__value_schema_id", headerValue: "\x01" + someGUID, data: "ab", id: ID{kind: guid,
		high: binary.BigEndian.Uint64([]byte(someGUID)), low: binary.BigEndian.Uint64([]byte(someGUID[8:]))}, datum: "ab"},
	"contentId header": {header: "apicurio.value.contentId", headerValue: longFive, id: ID{kind: contentID, number: 5}},
	"datum like a prefix": {header: "apicurio.value.globalId", headerValue: longFive, data: "\x00\x02abcd",
		id: ID{kind: globalID, number: 5}, datum: "\x00\x02abcd"},
	"the key's header":       {header: "apicurio.key.globalId", headerValue: longFive, data: "{}", datum: "{}"},
	"binary encoding":        {header: "apicurio.value.encoding", headerValue: "BINARY", data: "{}", datum: "{}"},
	"too short for a prefix": {data: "\x00\x00\x00\x05", datum: "\x00\x00\x00\x05"},
	"a bare long":            {data: longFive, datum: longFive},
	"the id 0":               {data: strings.Repeat("\x00", 9), datum: strings.Repeat("\x00", 9)},
	"JSON encoding":          {header: "apicurio.value.encoding", headerValue: "JSON", complaint: "apicurio.registry.avro.encoding"},
	"short Apicurio header":  {header: "apicurio.value.globalId", headerValue: "5", complaint: "malformed"},
	"empty Confluent header": {header: "__value_schema_id", complaint: "malformed"},
	"long Confluent header":  {header: "__value_schema_id", headerValue: "\x01" + someGUID + "\x00", complaint: "malformed"},
}

func TestUnframe(t *testing.T) {
	for name, frame := range frames {
		id, datum, err := HeadersOf("value").Unframe([]kgo.RecordHeader{{Key: frame.header, Value: []byte(frame.headerValue)}},
			[]byte(frame.data))
		if frame.complaint != "" {
			if err == nil || !strings.Contains(err.Error(), frame.complaint) {
				t.Errorf("%s: got %v, want an error about %q", name, err, frame.complaint)
			}
		} else if id != frame.id || string(datum) != frame.datum || err != nil {
			t.Errorf("%s: got %#v, %q, %v; want %#v, %q", name, id, datum, err, frame.id, frame.datum)
		}
	}
}

func TestLastHeaderCounts(t *testing.T) {
	headers := []kgo.RecordHeader{{Key: "__key_schema_id", Value: []byte("\x00\x00\x00\x00\x01")},
		{Key: "__key_schema_id", Value: []byte("\x00\x00\x00\x00\x02")}}
	if id, _, err := HeadersOf("key").Unframe(headers, nil); id.number != 2 || err != nil {
		t.Errorf("got %v, %v; want the id 2", id, err)
	}
}

func FuzzUnframe(f *testing.F) {
	for _, frame := range frames {
		f.Add(frame.header, []byte(frame.headerValue), []byte(frame.data))
	}
	f.Fuzz(func(t *testing.T, header string, headerValue, data []byte) {
		id, datum, err := HeadersOf("value").Unframe([]kgo.RecordHeader{{Key: header, Value: headerValue}}, data)
		if err != nil {
			return
		}
		prefixBytes := map[idKind]int{shortPrefixID: 5, longPrefixID: 9, guid: 17}[id.kind]
		if header == "__value_schema_id" {
			prefixBytes = 0
		}
		if !bytes.Equal(datum, data[prefixBytes:]) {
			t.Errorf("schema %v leaves the datum %q of %q", id, datum, data)
		}
	})
}
