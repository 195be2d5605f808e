package debezium_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const (
	unsignedPrecise = "bigint.unsigned.handling.mode=precise"
	noTimeAdjuster  = "enable.time.adjuster=false"
)

func mariaBinariesAs(encoding string) map[string]string {
	declared := map[string]string{}
	for _, column := range everyMariaType {
		if column.family == binaries {
			declared[column.name] = encoding
		}
	}
	return declared
}

var mariaModes = []pgMode{
	{name: "default", alsoClickHouse: true},
	{name: "propagated", settings: []string{propagated, noTimeAdjuster}, alsoClickHouse: true},
	{name: "strings", settings: []string{decimalString, timeISO, binaryBase64, unsignedPrecise}, declared: mariaBinariesAs("base64")},
	{name: "structured", settings: []string{decimalString, timeStructured, propagated}},
	{name: "connect", settings: []string{decimalDouble, timeConnect, binaryURLSafe, unsignedPrecise}, declared: mariaBinariesAs("base64url")},
	{name: "microseconds", settings: []string{timeMicros, unsignedPrecise, numericJSON}},
	{name: "nanoseconds", settings: []string{timeNanos, binaryHex, propagated}, declared: mariaBinariesAs("hex")},
	{name: "no schemas", settings: []string{noKeySchema, noValueSchema}},
	{name: "Avro", settings: []string{apicurioFraming}},
	{name: "Avro as Confluent's", settings: []string{confluentFraming, propagated, noTimeAdjuster}},
}

// Each mode is a connector on one server. A table's types can depend on whether the connector saw it being created.
func TestEveryMariaDBTypeArrives(t *testing.T) {
	t.Parallel()
	source := harness.NewMariaDB(t)
	createMariaTable(t, source, "early")
	insertMariaBatch(t, source, "early", snapshotBatch)
	waitPastCreation(t, source)
	captures, registries := make([]*harness.BinlogCapture, len(mariaModes)), make([]string, len(mariaModes))
	for i, mode := range mariaModes {
		var settings map[string]string
		settings, registries[i] = withConverter(t, mode.settings)
		captures[i] = harness.CaptureMariaDB(t, source, settings)
	}
	for _, capture := range captures {
		capture.WaitStreaming(t)
	}
	streamMariaChanges(t, source)

	for i, mode := range mariaModes {
		capture := captures[i]
		capture.WaitCaughtUp(t)
		newTarget := func(t *testing.T) (*pgtest.Database, harness.Config) {
			target := pgtest.NewDatabase(t)
			// The topic that is just the prefix has the schema's changes, which are to be skipped.
			config := harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("shop.early"), capture.Topic("shop.late"), capture.Prefix)
			config["target.table"], config["schema_registry.url"] = "public.{table}", registries[i]
			return target, config
		}
		if mode.has(noValueSchema) || mode.name == "Avro" {
			t.Run(mode.name+"/catalog", func(t *testing.T) {
				mode := mode.withCatalog(source.ReaderURL(t), capture.URL())
				target, config := newTarget(t)
				maps.Copy(config, mode.config)
				if !mode.has(noValueSchema) {
					delete(config, "source.connector") // or a worker would heal what Debezium has lost
				}
				drainMaria(t, config, mode, nil)
				wantMariaValues(t, source, postgresCells(t, target), mode)
				for column, want := range map[string]string{"short": "character varying(10)", "u8": "numeric(20,0)", "amount": "numeric(12,2)"} {
					if got := pgTypeOf(t, target, "late", column); got != want {
						t.Errorf("%s is %s, want %s", column, got, want)
					}
				}
				if mode.has(noValueSchema) {
					target := chtest.NewDatabase(t)
					config := harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("shop.early"), capture.Topic("shop.late"))
					maps.Copy(config, mode.config)
					harness.Drain(t, config)
					wantMariaValues(t, source, clickHouseCells(t, target), mode)
				}
			})
		}
		if mode.has(noValueSchema) {
			continue
		}
		t.Run(mode.name+"/created", func(t *testing.T) {
			target, config := newTarget(t)
			declare(config, mode.declared)
			drainMaria(t, config, mode, nil)
			wantMariaValues(t, source, postgresCells(t, target), mode)
			if mode.settings == nil || slices.Equal(mode.settings, []string{apicurioFraming}) {
				wantMariaTypes(t, target)
			}
			wantMariaVerified(t, source, config, mode)
		})
		t.Run(mode.name+"/existing", func(t *testing.T) {
			target, config := newTarget(t)
			createMariaCopies(t, target)
			drainMaria(t, config, mode, mode.declared)
			wantMariaValues(t, source, postgresCells(t, target), mode)
			if mode.settings == nil {
				verifyMaria(t, source, config, mode, "--repair")
				wantMariaValues(t, source, postgresCells(t, target), pgMode{settings: []string{repaired}})
			}
		})
		if mode.alsoClickHouse {
			t.Run(mode.name+"/"+clickHouse, func(t *testing.T) {
				target := chtest.NewDatabase(t)
				config := harness.NewConfig(harness.Kafka(t), target.URL, capture.Topic("shop.early"), capture.Topic("shop.late"))
				harness.Drain(t, config)
				wantMariaValues(t, source, clickHouseCells(t, target), mode)
				wantMariaVerified(t, source, config, mode)
			})
		}
	}
}

// streamMariaChanges adds the table late, and sends every value of both tables through the binlog.
func streamMariaChanges(t *testing.T, source *harness.MySQL) {
	t.Helper()
	createMariaTable(t, source, "late")
	waitPastCreation(t, source)
	for _, table := range []string{"early", "late"} {
		for _, batch := range []string{"inserted", "moving", "deleted"} {
			insertMariaBatch(t, source, table, batch)
		}
		source.Exec(t, fmt.Sprintf(`UPDATE %s SET batch = 'moved' WHERE batch = 'moving'; UPDATE %[1]s SET i4 = n WHERE batch = 'moved';
			DELETE FROM %[1]s WHERE batch = 'deleted'`, table))
	}
}

// waitPastCreation waits until the catalog, which counts seconds, shows that the tables are older than their next events.
func waitPastCreation(t *testing.T, source *harness.MySQL) {
	t.Helper()
	harness.Eventually(t, func() error {
		const query = "SELECT 1 FROM information_schema.tables WHERE table_schema = 'shop' HAVING max(create_time) < now()"
		return source.DB.QueryRowContext(t.Context(), query).Scan(new(int))
	})
}

// drainMaria drains, and checks that it is stopped on the way for just the settings that are expected.
func drainMaria(t *testing.T, config harness.Config, mode pgMode, toDeclare map[string]string) {
	t.Helper()
	if mode.has(timeStructured) { // Only this mode sends zero dates as they are.
		worker := harness.Run(t, config, "--drain")
		worker.WaitLog(t, "hint:", "invalid: set_null")
		worker.Wait(t)
		config["tables"] = "[{topic: '*', columns: {day: {invalid: set_null}, moment: {invalid: set_null}, instant: {invalid: set_null}}}]"
	}
	if asked := drainDeclaring(t, config, toDeclare); !maps.Equal(asked, toDeclare) {
		t.Errorf("the blocks asked for %v, want %v", asked, toDeclare)
	}
}

// wantMariaTypes checks the columns that are created under the default modes.
func wantMariaTypes(t *testing.T, target *pgtest.Database) {
	t.Helper()
	for want, columns := range map[string]string{
		"boolean": "late.flag early.bit1", "smallint": "early.flag early.i1 early.u1 early.i2",
		"integer": "early.u2 early.u3 early.i4 early.annum",
		"bigint":  "early.u4 early.i8 early.u8", "numeric(65,30)": "early.wide", "real": "early.f4",
		"double precision": "early.f4_scaled early.f8",
		"bit(11)":          "early.bit11", "text": "early.short early.mood early.tags early.doc", "json": "late.doc", "uuid": "early.id",
		"bytea": "early.fixed early.long_blob early.shape early.spot", "date": "early.day", "timestamp without time zone": "early.moment",
		"timestamp with time zone": "early.instant", "interval": "early.clock",
	} {
		for _, name := range strings.Fields(columns) {
			if table, column, _ := strings.Cut(name, "."); pgTypeOf(t, target, table, column) != want {
				t.Errorf("%s is %s, want %s", name, pgTypeOf(t, target, table, column), want)
			}
		}
	}
}

// naturalTypes are those that a user would give a copy's columns, by the column's name or else by its family.
var (
	naturalTypes = map[string]string{
		"flag": "smallint", "i1": "smallint", "u1": "smallint", "u2": "integer", "u4": "bigint",
		"i8": "bigint", "u8": "numeric(20)", "annum": "smallint",
		"amount": "numeric(12,2)", "f8": "double precision", "bit1": "boolean", "bit11": "bit(11)", "bit64": "bit(64)", "short": "varchar(10)",
		"doc": "json", "id": "uuid", "day": "date", "instant": "timestamptz(0)", "instant_us": "timestamptz", "moment_ms": "timestamp(3)",
	}
	naturalFamilyTypes = map[family]string{
		numbers: "numeric", floats: "real", texts: "text", binaries: "bytea", moments: "timestamp", durations: "interval", shapes: "bytea",
	}
)

func createMariaCopies(t *testing.T, target *pgtest.Database) {
	t.Helper()
	var columns strings.Builder
	for _, column := range everyMariaType {
		fmt.Fprintf(&columns, "%s %s, ", column.name, cmp.Or(naturalTypes[column.name], naturalFamilyTypes[column.family]))
	}
	target.Exec(t,
		fmt.Sprintf("CREATE TABLE early (batch text, n int, %s PRIMARY KEY (batch, n)); CREATE TABLE late (LIKE early INCLUDING ALL)", &columns))
}

var mariaTables = map[string]mariaPaths{"early": earlyTableChanges, "late": lateTableChanges}

// lossIn returns what Debezium does to a cell, or nil.
func (c mariaColumn) lossIn(source *harness.MySQL, table string, row pgRowID, mode pgMode) (found *mariaLoss) {
	path := mariaTables[table]
	if row.batch == snapshotBatch {
		path = snapshotRows
	}
	for _, loss := range lossesOf(source) {
		isRepaired := mode.has(repaired) && loss.arrives != null // no target holds a zero date
		if loss.column == c.name && loss.value == c.value(row) && loss.in&path != 0 && loss.when.holds(mode) && !isRepaired {
			found = &loss
		}
	}
	return found
}

// wantMariaValues checks that each cell of the target is the source's, or else is just what a loss says.
func wantMariaValues(t *testing.T, source *harness.MySQL, target cellReader, mode pgMode) {
	t.Helper()
	differences := map[string][]string{}
	for table := range mariaTables {
		for _, column := range typesOf(source) {
			want, got := column.read(t, source, table), target(table, column)
			if len(want) == 0 || len(got) != len(want) {
				t.Errorf("%s.%s: the source has %d rows, the target %d", table, column.name, len(want), len(got))
				continue
			}
			for row, text := range want {
				if loss := column.lossIn(source, table, row, mode); loss != nil {
					text = loss.arrives
				}
				if arrived := column.family.canonical(got[row]); arrived != text {
					difference := fmt.Sprintf("%s: %.80s arrived as %.80q, want %.80q", column.name, column.value(row), arrived, text)
					differences[difference] = append(differences[difference], table+"/"+row.batch)
				}
			}
		}
	}
	for _, difference := range slices.Sorted(maps.Keys(differences)) {
		t.Errorf("%s, in %v", difference, differences[difference])
	}
}
