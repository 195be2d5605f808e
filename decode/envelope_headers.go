package decode

import "github.com/twmb/franz-go/pkg/kgo"

// Headers that Debezium adds to its records, flattened ones too.
const (
	connectorHeader = "__debezium.context.connectorName"
	// runHeader changes whenever the connector starts, and so whenever its settings change.
	runHeader = "__debezium.context.runId"
)

func header(record *kgo.Record, key string) []byte {
	for i := range record.Headers {
		if record.Headers[i].Key == key {
			return record.Headers[i].Value
		}
	}
	return nil
}

// isFromTable reports whether a record's headers show that Debezium has read it from a relational database.
func isFromTable(record *kgo.Record) bool {
	connector := header(record, connectorHeader)
	return connector != nil && string(connector) != "mongodb"
}
