package clickhouse

import (
	"context"
	"log/slog"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

func TestMain(m *testing.M) {
	defer chtest.Shutdown()
	m.Run()
}

func newTarget(t *testing.T, address string) *target {
	w, err := New(writer.Options{
		URL: address, Group: "g", CreateTables: true, Evolve: true, Connections: 1, Log: slog.New(slog.DiscardHandler),
	}, Settings{})
	must(t, err)
	t.Cleanup(w.Writer.Close)
	return w.Writer.(*target)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRowsDoNotDependOnBatching(t *testing.T) {
	db := chtest.NewDatabase(t)
	w := newTarget(t, db.URL)
	db.Exec(t, `CREATE TABLE items (a String, b String, note Nullable(String), blob Nullable(String), amount Nullable(Decimal(20, 0)),
		v UInt64, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) ORDER BY (a, b)`)
	name := writer.Name{Table: "items"}
	writertest.CheckBatching(t, w.roles(), name, func(ctx context.Context) ([]writertest.Row, error) {
		defer db.Exec(t, "TRUNCATE items")
		return query[writertest.Row](ctx, w, "SELECT a AS A, b AS B, note AS Note, lower(hex(blob)) AS Blob, toString(amount) AS Amount FROM "+
			qualified(w.resolve(name))+" FINAL")
	})
}

func TestRowsAreReadAsTheyWereWritten(t *testing.T) {
	db := chtest.NewDatabase(t)
	db.Exec(t, `CREATE TABLE items (a String, b String, note LowCardinality(Nullable(String)), blob Nullable(String),
		amount Nullable(Decimal(20, 0)), v UInt64, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) ORDER BY (a, b)`)
	writertest.CheckRead(t, newTarget(t, db.URL).roles(), writer.Name{Table: "items"})
}

func TestStepsAreAppliedInOrder(t *testing.T) {
	w := newTarget(t, chtest.NewDatabase(t).URL)
	writertest.CheckSteps(t, w.roles(), func(table string) (rows []string) {
		found, err := query[struct{ Row string }](t.Context(), w, "SELECT trimRight(concat(id, ' ', name, ' ', ifNull(note, ''))) AS Row FROM "+
			qualified(w.resolve(writer.Name{Table: table}))+" FINAL ORDER BY id")
		must(t, err)
		for _, row := range found {
			rows = append(rows, row.Row)
		}
		return rows
	})
}
