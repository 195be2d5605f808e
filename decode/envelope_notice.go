package decode

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// A notice is a message of Debezium's that is about no row, such as a heartbeat, a schema change or the end of a
// transaction. Notices are skipped.

var noticeName = regexp.MustCompile(
	`^io\.debezium\.connector\.\w+\.(Heartbeat|SchemaChangeValue|TransactionMetadataValue|MessageValue|Notification)$`)

// fieldTypes has the physical types that each field may have.
type fieldTypes map[string][]connect.Type

var (
	aCount, aText = []connect.Type{connect.Int64}, []connect.Type{connect.String}
	aNest         = []connect.Type{connect.RawJSON, connect.Struct, connect.Array}

	// noticeLayouts identify notices whose schema has no name. A notice has all of the required fields, and no others
	// than the optional ones.
	noticeLayouts = []struct{ required, optional fieldTypes }{
		{
			fieldTypes{"source": aNest, "databaseName": orNull(aText), "ddl": orNull(aText), "tableChanges": aNest},
			fieldTypes{"schemaName": orNull(aText), "ts_ms": aCount, "ts_us": aCount, "ts_ns": aCount},
		},
		{fieldTypes{"status": aText, "id": aText, "event_count": orNull(aCount), "data_collections": orNull(aNest)}, noticeTimes},
		{
			fieldTypes{"op": aText, "source": aNest, "message": aNest},
			fieldTypes{"transaction": orNull(aNest), "ts_ms": orNull(aCount), "ts_us": orNull(aCount), "ts_ns": orNull(aCount)},
		},
		{required: fieldTypes{"id": aText, "type": aText, "aggregate_type": aText, "additional_data": orNull(aNest), "timestamp": aCount}},
		{ // the connector's own history of schemas
			fieldTypes{"source": aNest, "position": aNest, "tableChanges": aNest},
			fieldTypes{"databaseName": orNull(aText), "schemaName": orNull(aText), "ddl": orNull(aText), "ts_ms": aCount},
		},
	}
	noticeTimes = fieldTypes{"ts_ms": orNull(aCount), "ts_us": orNull(aCount), "ts_ns": orNull(aCount)}
)

func orNull(types []connect.Type) []connect.Type { return append(slices.Clip(types), connect.Void) }

// count returns how many of a struct's fields are among these.
func (f fieldTypes) count(schema *connect.Schema) (count int) {
	for name, types := range f {
		if index := schema.FieldIndex(name); index >= 0 && slices.Contains(types, schema.Fields[index].Schema.Type) {
			count++
		}
	}
	return count
}

// looksLikeHeartbeat is also true of a plain row whose only field is ts_ms.
func looksLikeHeartbeat(schema *connect.Schema) bool {
	return schema.Name == "" && len(schema.Fields) == 1 && schema.Fields[0].Name == "ts_ms" && schema.Fields[0].Schema.Type == connect.Int64
}

// isNotice distinguishes a heartbeat from such a row by its key, which contains serverName in every text format.
func (p *plan) isNotice(record *kgo.Record) bool {
	return p.role == noticeRole || (looksLikeHeartbeat(p.schema) && bytes.Contains(record.Key, []byte("serverName")))
}

// isNotice reports whether all records of a schema are about no row.
func (d *Decoder) isNotice(schema *connect.Schema) bool {
	if schema.Name != "" {
		return noticeName.MatchString(schema.Name)
	}
	if looksLikeHeartbeat(schema) {
		return !d.traits.anyProducer
	}
	for _, notice := range noticeLayouts {
		if count := notice.required.count(schema); count == len(notice.required) && count+notice.optional.count(schema) == len(schema.Fields) {
			return true
		}
	}
	return false
}
