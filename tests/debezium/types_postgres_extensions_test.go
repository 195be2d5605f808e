package debezium_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var extensionTypes = pgTable{
	name:    "extension_types",
	prelude: "CREATE EXTENSION postgis; CREATE EXTENSION vector",
	columns: []pgColumn{
		pgCol("shape", "geometry", "POINT(1 -2.5)", "SRID=3857;LINESTRING(0 0,0.30000000000000004 1e300)", "POINT ZM(1 2 3 4)", "POINT EMPTY",
			"SRID=4326;GEOMETRYCOLLECTION(POLYGON((0 0,4 0,4 4,0 0),(2 1,3 1,3 2,2 1)),MULTIPOINT(1 2,3 4))", "CIRCULARSTRING(0 0,1 1,2 0)"),
		pgCol("place", "geography", "POINT(-179.999999 89.5)", "SRID=4269;LINESTRING(0 0,1 1)"),
		pgCol("shape_list", "geometry[]", "{}", `{"SRID=3857;POINT(1 2)":NULL:"LINESTRING(0 0,1 1)"}`),
		pgCol("place_list", "geography[]", "{}", `{"POINT(1 2)":NULL}`),
		pgCol("embedding", "vector", "[0]", "[0.1,-0,3.4028235e38,1e-45,16777216]"),
		pgCol("halves", "halfvec", "[0]", "[0.1,-0,65504,6e-8,0.333]"),
		pgCol("sparse", "sparsevec", "{1:0.1,20:-3.4028235e38,100:1e-45}/30000", "{}/5"),
	},
}

// rareTypes need a recent PostgreSQL, or include.unknown.datatypes.
var rareTypes = pgTable{
	name:    "rare_types",
	prelude: "CREATE TYPE pair AS (a int, b text); CREATE EXTENSION hstore",
	columns: []pgColumn{
		pgCol("hundreds", "numeric(5,-2)", "0", "-9999900", "100"),
		pgCol("tiny", "numeric(2,5)", "0", "-0.00099"),
		pgCol("endless", "interval", "infinity", "-infinity"),
		pgCol("label", "name", "a name"),
		pgCol("composite", "pair", `(1,"a ""b"" é")`, "(,)"),
		pgCol("ranges", "int4multirange", "{[1,3),[5,9)}", "{}"),
		pgCol("query", "tsquery", "a & !b"),
		pgCol("lsn", "pg_lsn", "16/B374D848"),
		pgCol("json_path", "jsonpath", "$.a[*] ? (@ > 1)"),
		pgCol("transaction_id", "xid8", "18446744073709551615"),
		pgCol("pairs_list", "hstore[]", "{a=>1,NULL}"),
		pgCol("lexemes_list", "tsvector[]", "{a:1,b}", "{a:1,NULL}"),
		pgCol("rectangle_list", "box[]", "{(3,4),(1,2)}"),
	},
}

// The server is always the newest PostgreSQL.
func TestExtensionsAndRareTypesArrive(t *testing.T) {
	t.Parallel()
	server, err := localpg.Start(t.Context(), localpg.Options{
		Extensions: []string{"postgis", "pgvector"}, Settings: map[string]string{"wal_level": "logical", "fsync": "off"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	administrator := pgtest.Connect(t, server.URL("postgres"))
	newDatabase := func(t *testing.T) *pgtest.Database {
		name := strings.ToLower(harness.UniqueName("database"))
		administrator.Exec(t, "CREATE DATABASE "+name)
		return pgtest.Connect(t, server.URL(name))
	}
	for _, mode := range []pgMode{
		{name: "default"},
		{name: "propagated", settings: []string{propagated}},
		{name: "target without extensions", createdWithoutPrelude: map[string]string{
			"shape": "bytea", "place": "bytea", "shape_list": "bytea[]", "place_list": "bytea[]",
			"embedding": "double precision[]", "halves": "real[]", "sparse": "text",
		}},
		{name: "no schemas", settings: []string{noKeySchema, noValueSchema}},
	} {
		t.Run(mode.name, func(t *testing.T) { extensionTypes.wantReplicated(t, mode, newDatabase) })
	}
	asText := map[string]string{"composite": "text", "ranges": "text", "query": "text",
		"lsn": "text", "json_path": "text", "transaction_id": "text"}
	t.Run("rare types", func(t *testing.T) {
		rareTypes.wantReplicated(t, pgMode{settings: []string{unknownTypes}, declared: asText}, newDatabase)
	})
}
