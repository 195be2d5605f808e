package harness

import (
	"archive/zip"
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// Jars is a set of Maven artifacts, with what they need at run time.
type Jars struct {
	name      string
	artifacts []string // group:artifact:version
	without   []string // groups to leave out
	converter string   // the class of a converter that the jars have but do not announce
}

const kafkaVersion = "4.4.0"

var kafkaJars = Jars{name: "kafka", artifacts: []string{
	"org.apache.kafka:kafka_2.13:" + kafkaVersion,
	"org.apache.kafka:connect-runtime:" + kafkaVersion,
	"org.apache.kafka:connect-json:" + kafkaVersion,
	"org.apache.kafka:connect-transforms:" + kafkaVersion,
	"org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
}}

// The plugins of Kafka Connect. Each leaves out the libraries that it must share with the worker.
var (
	DebeziumPostgres = Jars{
		name:      "debezium-postgres",
		artifacts: []string{"io.debezium:debezium-connector-postgres:3.7.1.Final"},
		without:   []string{"org.apache.kafka", "org.slf4j"},
	}
	DebeziumMySQL = Jars{
		name:      "debezium-mysql",
		artifacts: []string{"io.debezium:debezium-connector-mysql:3.7.1.Final"},
		without:   []string{"org.apache.kafka", "org.slf4j"},
	}
	DebeziumMariaDB = Jars{
		name:      "debezium-mariadb",
		artifacts: []string{"io.debezium:debezium-connector-mariadb:3.7.1.Final"},
		without:   []string{"org.apache.kafka", "org.slf4j"},
	}
	ApicurioConverter = Jars{
		name:      "apicurio-converter",
		artifacts: []string{"io.apicurio:apicurio-registry-utils-converter:" + apicurioVersion},
		without:   []string{"org.apache.kafka", "org.slf4j"},
		converter: "io.apicurio.registry.utils.converter.AvroConverter",
	}
	DebeziumJDBCSink = Jars{
		name:      "debezium-jdbc",
		artifacts: []string{"io.debezium:debezium-connector-jdbc:3.3.1.Final"},
		without:   []string{"org.apache.kafka", "org.slf4j", "com.fasterxml.jackson.core"},
	}
)

// fetch returns the cache's folder that holds the jars.
func (j Jars) fetch(ctx context.Context) (string, error) {
	return toolcache.Maven(ctx, j.name, j.artifacts, j.without)
}

// plugIn makes the jars a plugin in a worker's folder of plugins.
func (j Jars) plugIn(ctx context.Context, plugins string) error {
	jars, err := j.fetch(ctx)
	if err != nil {
		return err
	}
	dir := filepath.Join(plugins, j.name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := os.Symlink(jars, filepath.Join(dir, "lib")); err != nil || j.converter == "" {
		return err
	}
	// One more jar announces the converter, which Connect could otherwise find only by scanning every class.
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	services := fstest.MapFS{"META-INF/services/org.apache.kafka.connect.storage.Converter": {Data: []byte(j.converter)}}
	if err := archive.AddFS(services); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "services.jar"), jar.Bytes(), 0o600)
}
