package events

import (
	"fmt"
	"strings"
)

// commonSourceSchema has the fields that every connector's source starts with.
const commonSourceSchema = `{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"version"},` +
	`{"type":"string","optional":false,"field":"connector"},` +
	`{"type":"string","optional":false,"field":"name"},` +
	`{"type":"int64","optional":false,"field":"ts_ms"},` +
	`{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,"parameters":` +
	`{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},` +
	`"default":"false","field":"snapshot"},` +
	`{"type":"string","optional":false,"field":"db"},` +
	`{"type":"string","optional":true,"field":"sequence"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},` +
	`{"type":"int64","optional":true,"field":"ts_ns"},`

const postgresSourceSchema = `{"type":"string","optional":false,"field":"schema"},` +
	`{"type":"string","optional":false,"field":"table"},` +
	`{"type":"int64","optional":true,"field":"txId"},` +
	`{"type":"int64","optional":true,"field":"lsn"},` +
	`{"type":"int64","optional":true,"field":"xmin"},` +
	`{"type":"string","optional":true,"field":"origin"},` +
	`{"type":"int64","optional":true,"field":"origin_lsn"}` +
	`],"optional":false,"name":"io.debezium.connector.postgresql.Source","version":1,"field":"source"},`

const mariaDBSourceSchema = `{"type":"string","optional":true,"field":"table"},` +
	`{"type":"int64","optional":false,"field":"server_id"},` +
	`{"type":"string","optional":true,"field":"gtid"},` +
	`{"type":"string","optional":false,"field":"file"},` +
	`{"type":"int64","optional":false,"field":"pos"},` +
	`{"type":"int32","optional":false,"field":"row"},` +
	`{"type":"int64","optional":true,"field":"thread"},` +
	`{"type":"string","optional":true,"field":"query"}` +
	`],"optional":false,"name":"io.debezium.connector.mariadb.Source","version":1,"field":"source"},`

// envelopeTail describes the fields that follow before and after, which are the same for every table.
const envelopeTail = commonSourceSchema + postgresSourceSchema +
	`{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"id"},` +
	`{"type":"int64","optional":false,"field":"total_order"},` +
	`{"type":"int64","optional":false,"field":"data_collection_order"}` +
	`],"optional":true,"name":"event.block","version":1,"field":"transaction"},` +
	`{"type":"string","optional":false,"field":"op"},` +
	`{"type":"int64","optional":true,"field":"ts_ms"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},` +
	`{"type":"int64","optional":true,"field":"ts_ns"}`

const boundaryKeySchema = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"}],` +
	`"optional":false,"name":"io.debezium.connector.common.TransactionMetadataKey","version":1}`

const boundarySchema = `{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"status"},` +
	`{"type":"string","optional":false,"field":"id"},` +
	`{"type":"int64","optional":true,"field":"event_count"},` +
	`{"type":"array","items":{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"data_collection"},` +
	`{"type":"int64","optional":false,"field":"event_count"}` +
	`],"optional":true,"name":"event.collection","version":1},"optional":true,"field":"data_collections"},` +
	`{"type":"int64","optional":false,"field":"ts_ms"}` +
	`],"optional":false,"name":"io.debezium.connector.common.TransactionMetadataValue","version":1}`

func (t *Table) keySchema() string {
	return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":false,"name":%s}`,
		t.fieldSchemas(t.key), quote(t.topic+".Key"))
}

func (t *Table) envelopeSchema() string {
	row := fmt.Sprintf(`"type":"struct","fields":[%s],"optional":true,"name":%s`,
		t.fieldSchemas(t.all), quote(t.topic+".Value"))
	return fmt.Sprintf(`{"type":"struct","fields":[{%s,"field":"before"},{%s,"field":"after"},%s],"optional":false,"name":%s,"version":2}`,
		row, row, envelopeTail, quote(t.topic+".Envelope"))
}

func (t *Table) fieldSchemas(columns []int) string {
	var schemas []string
	for _, i := range columns {
		schemas = append(schemas, t.columns[i].schema())
	}
	return strings.Join(schemas, ",")
}
