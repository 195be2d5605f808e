package clickhouse

import (
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

func TestRowsAreReadAsTheyWereWritten(t *testing.T) {
	db := chtest.NewDatabase(t)
	db.Exec(t, `CREATE TABLE items (a String, b String, note LowCardinality(Nullable(String)), blob Nullable(String),
		amount Nullable(Decimal(20, 0)), v UInt64, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) ORDER BY (a, b)`)
	writertest.CheckRead(t, newTarget(t, db.URL).roles(), writer.Name{Table: "items"})
}
