package debezium_test

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// Among a connector's settings, these choose Avro and its framing.
const (
	apicurioFraming  = "value.converter.apicurio.registry.as-confluent=false"
	confluentFraming = "value.converter.apicurio.registry.as-confluent=true"
)

// withConverter completes a connector's settings, and returns the worker's schema_registry.url as YAML.
func withConverter(t *testing.T, settings []string) (all map[string]string, registryURL string) {
	all, asConfluent := connectorSettings(settings...), slices.Contains(settings, confluentFraming)
	if !asConfluent && !slices.Contains(settings, apicurioFraming) {
		return all, `""`
	}
	registry := harness.SharedApicurio(t)
	maps.Copy(all, registry.ConverterSettings(asConfluent))
	if asConfluent {
		return all, strconv.Quote(registry.ConfluentURL)
	}
	return all, strconv.Quote(registry.URL)
}

// laterGeometries lose their propagated types, since the converter spells out each kind of struct only once.
var laterGeometries = []string{"segment", "route", "area"}

func TestAvroGivesTheRowsThatJSONDoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, framings []string }{
		"default":    {nil, []string{apicurioFraming, confluentFraming}},
		"structured": {[]string{decimalString, timeStructured, hstoreMap, propagated}, []string{apicurioFraming}},
		"connect":    {[]string{timeConnect, intervalString, propagated}, []string{confluentFraming}},
	} {
		t.Run(name, func(t *testing.T) {
			table, source := everyPGType, pgtest.NewDatabase(t)
			table.create(t, source)
			table.insert(t, source, snapshotBatch)
			// follow starts a connector, and returns what copies its topic into a new database.
			follow := func(settings ...string) func() *pgtest.Database {
				all, registryURL := withConverter(t, slices.Concat(c.settings, settings))
				capture := harness.CapturePostgres(t, source, all)
				capture.WaitStreaming(t)
				return func() *pgtest.Database {
					capture.WaitCaughtUp(t)
					target := pgtest.NewDatabase(t)
					target.Exec(t, table.prelude)
					config := harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("public."+table.name))
					config["schema_registry.url"] = registryURL
					harness.Drain(t, config)
					return target
				}
			}
			copyJSON, avroCopiers := follow(), []func() *pgtest.Database{}
			for _, framing := range c.framings {
				avroCopiers = append(avroCopiers, follow(framing))
			}
			for _, batch := range []string{"inserted", "moving", "deleted"} {
				table.insert(t, source, batch)
			}
			source.Exec(t,
				"UPDATE "+table.name+" SET batch = 'moved' WHERE batch = 'moving'; UPDATE "+table.name+" SET i4 = n WHERE batch = 'moved';"+
					"DELETE FROM "+table.name+" WHERE batch = 'deleted'")

			fromJSON := copyJSON()
			// The converter writes a column's default in place of NULL, whatever it is told.
			fromJSON.Exec(t, "UPDATE "+table.name+" SET defaulted = 7 WHERE defaulted IS NULL")
			for _, copyAvro := range avroCopiers {
				fromAvro := copyAvro()
				for _, column := range table.columns {
					got, want := pgTypeOf(t, fromAvro, table.name, column.name), pgTypeOf(t, fromJSON, table.name, column.name)
					if slices.Contains(c.settings, propagated) && slices.Contains(laterGeometries, column.name) {
						want = "bytea" // as without propagated types, where the values are compared
						for _, target := range []*pgtest.Database{fromJSON, fromAvro} {
							target.Exec(t, "ALTER TABLE "+table.name+" DROP IF EXISTS "+column.name)
						}
					}
					if got != want {
						t.Errorf("column %s is %s from Avro, want %s", column.name, got, want)
					}
				}
				wantEqualTables(t, fromJSON, fromAvro, table.name)
			}
		})
	}
}
