package postgres

import (
	"log/slog"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

func TestRowsAreReadAsTheyWereWritten(t *testing.T) {
	db := pgtest.NewDatabase(t)
	w, err := New(Options{URL: db.URL, Group: "g", StateSchema: "tailrace", CreateTables: true, Connections: 1, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Writer.Close()
	db.Exec(t, "CREATE TABLE items (a text, b varchar(9), note bpchar, blob bytea, amount numeric, PRIMARY KEY (a, b))")
	writertest.CheckRead(t, w, writer.Name{Table: "items"})
}
