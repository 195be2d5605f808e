package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const jdbcConnector = "sink"

// jdbcSink is Debezium's JDBC sink in a Kafka Connect worker of its own, with the fastest settings that we know.
type jdbcSink struct{ connect *harness.Connect }

func startJDBCSink(ctx context.Context, r *rig, f input, db database) (sink, error) {
	plugins, settings := []harness.Jars{harness.DebeziumJDBCSink}, map[string]string{}
	if f.format == asAvro {
		plugins, settings = append(plugins, harness.ApicurioConverter), r.registry.ConverterSettings(true)
	}
	connect, err := harness.StartConnect(ctx, harness.ConnectOptions{
		Brokers:  []string{r.kafka.Address},
		Plugins:  plugins,
		JVMFlags: []string{"-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"},
	})
	if err != nil {
		return nil, err
	}
	maps.Copy(settings, map[string]string{
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"topics":                 strings.Join(f.topics(), ","),
		"connection.url":         fmt.Sprintf("jdbc:postgresql://127.0.0.1:%d/%s?reWriteBatchedInserts=true", r.postgres.Port, db.name()),
		"connection.username":    "postgres",
		"connection.password":    "unused",
		"collection.name.format": "${source.table}",

		"insert.mode":          "upsert",
		"primary.key.mode":     "record_key",
		"delete.enabled":       "true",
		"use.reduction.buffer": "true",
		"tasks.max":            "2",
		"batch.size":           "10000",

		"consumer.override.group.id":                  db.name(),
		"consumer.override.max.poll.records":          "10000",
		"consumer.override.max.partition.fetch.bytes": "16777216",

		// Each tombstone would force a flush, and the delete before it has done its work.
		"transforms":                "drop",
		"transforms.drop.type":      "org.apache.kafka.connect.transforms.Filter",
		"transforms.drop.predicate": "tombstone",
		"predicates":                "tombstone",
		"predicates.tombstone.type": "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
	})
	if err := connect.Create(ctx, jdbcConnector, settings); err != nil {
		return nil, errors.Join(err, connect.Close())
	}
	return jdbcSink{connect}, nil
}

func (s jdbcSink) pid() int { return s.connect.Pid() }

func (s jdbcSink) failure(ctx context.Context) error { return s.connect.Failure(ctx, jdbcConnector) }

func (s jdbcSink) stop(ctx context.Context) error {
	return errors.Join(s.connect.Delete(ctx, jdbcConnector), s.connect.Close())
}
