package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// The fastest settings that we know. Reading into a tuple skips the schema and the fields that nothing needs.
const createQueue = `
	CREATE TABLE queue_%s (%s) ENGINE = Kafka('%s', '%s', '%s', '%s')
	SETTINGS kafka_num_consumers = %d, kafka_thread_per_consumer = 1, kafka_flush_interval_ms = 1000, format_avro_schema_registry_url = '%s'`

const createInput = `
	CREATE MATERIALIZED VIEW feed_%[1]s TO %[1]s AS
	SELECT if(@op = 'd', @before.id, @after.id) AS id, %[2]s, _offset AS _version, @op = 'd' AS _deleted FROM queue_%[1]s`

const (
	queuedColumns = `customer_id# Int64, quantity# Int32, status# String, email# String, note# Nullable(String), total# %s,
		weight# Float64, paid# Bool, reference# %s, due_on# Int32, updated_at# Int64`
	fedColumns = `@after.customer_id# AS customer_id#, @after.quantity# AS quantity#, @after.status# AS status#,
		@after.email# AS email#, @after.note# AS note#, %s AS total#, @after.weight# AS weight#, @after.paid# AS paid#,
		%s AS reference#, toDate32(@after.due_on#) AS due_on#, fromUnixTimestamp64Micro(@after.updated_at#, 'UTC') AS updated_at#`
	// In JSON a decimal comes as its digits in big-endian two's complement, as short as they allow.
	jsonDecimal = `reinterpret(reverse(base64Decode(@after.total#) AS cents#) ||
		if(reinterpretAsInt8(cents#) < 0, unhex('ffffffffffffff'), ''), 'Decimal(12, 2)')`
)

// kafkaEngine is ClickHouse's own consumer, with a materialized view for each table. Its process is the database's.
type kafkaEngine struct {
	db      clickHouseDatabase
	created chan error
}

func startKafkaEngine(ctx context.Context, r *rig, f input, db database) (sink, error) {
	name, envelope := "JSONEachRow", "payload."
	queued := "payload Tuple(op String, before Tuple(id Int64), after Tuple(id Int64, " +
		f.repeat(fmt.Sprintf(queuedColumns, "String", "UUID")) + "))"
	fed := f.repeat(fmt.Sprintf(fedColumns, jsonDecimal, "@after.reference#"))
	if f.format == asAvro {
		name, envelope = "AvroConfluent", ""
		row := "Tuple(id Int64, " + f.repeat(fmt.Sprintf(queuedColumns, "Decimal(12, 2)", "String")) + ")"
		queued = "op String, before " + row + ", after " + row
		fed = f.repeat(fmt.Sprintf(fedColumns, "@after.total#", "toUUIDOrZero(@after.reference#)"))
	}
	// A group for each table spares them one another's rebalances.
	engine, topics, groups := kafkaEngine{db.(clickHouseDatabase), make(chan error, 1)}, f.topics(), numbered(db.name(), f.tables)
	var queues, inputs []string
	for i, table := range f.tableNames() {
		queues = append(queues,
			fmt.Sprintf(createQueue, table, queued, r.kafka.Address, topics[i], groups[i], name, min(f.partitions, 2), r.registry.URL))
		inputs = append(inputs, strings.ReplaceAll(fmt.Sprintf(createInput, table, fed), "@", envelope))
	}
	if err := engine.db.Exec(ctx, queues...); err != nil {
		return nil, err
	}
	// A view sets its queue reading, so the clock must not wait for the last.
	go func() { engine.created <- engine.db.Exec(ctx, inputs...) }()
	return engine, nil
}

func (e kafkaEngine) pid() int { return e.db.server.Pid() }

// The engine retries a failed block for ever.
func (e kafkaEngine) failure(ctx context.Context) error {
	select {
	case err := <-e.created:
		return err
	default:
	}
	exceptions, err := e.db.Text(ctx,
		"SELECT arrayJoin(exceptions.text) AS text FROM system.kafka_consumers WHERE text LIKE '%DB::Exception%' LIMIT 1")
	if exceptions != "" {
		return errors.New(exceptions)
	}
	return err
}

// stop leaves it to the end of the server, which comes with that of its database. It has nothing left to write.
func (kafkaEngine) stop(context.Context) error { return nil }
