package debezium_test

import (
	"fmt"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A wider key is other bytes, so most keys go to another partition.
func TestWidenedKeyKeepsItsOrder(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT n, 'old' FROM generate_series(1, 3000) n")
	capture := harness.CapturePostgres(t, source, nil)
	capture.WaitStreaming(t)
	source.Exec(t, "ALTER TABLE t ALTER id TYPE bigint")
	source.Exec(t, "UPDATE t SET v = 'new'")
	source.Exec(t, "DELETE FROM t WHERE id % 2 = 0")
	capture.WaitCaughtUp(t)
	for _, r := range newReplicas(t, capture.Topic("public.t")) {
		r.drainAndCompare(t, source, "t")
		harness.Command(t, r.config, "verify").Want(t, 0, "equal")
	}
}

func TestToastValuesThroughKeyChangesAndTruncates(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	source.Exec(t, `
		CREATE TABLE notes (id int PRIMARY KEY, title text, body text, data bytea);
		ALTER TABLE notes ALTER body SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL;
		INSERT INTO notes SELECT n, 'moves', repeat(md5(n::text), 300), repeat(md5((-n)::text), 300)::bytea FROM generate_series(1, 60) n`)
	capture := harness.CapturePostgres(t, source, map[string]string{"skipped.operations": "none"})
	capture.WaitStreaming(t)
	source.Exec(t, "UPDATE notes SET id = id + 100")
	source.Exec(t, "UPDATE notes SET id = id - 100, title = 'and back' WHERE id % 3 = 0")
	capture.WaitCaughtUp(t)
	replicas := newReplicas(t, capture.Topic("public.notes"))
	check := func() {
		for _, r := range replicas {
			r.drainAndCompare(t, source, "notes")
			harness.Command(t, r.config, "verify", "--repair").Want(t, 0, "equal")
			r.wantEqual(t, source, "notes")
		}
	}
	check()

	// In one transaction, only the position tells what came first. The topic has three partitions.
	const insert = "INSERT INTO notes SELECT n, '%s', repeat(md5(n::text), 300), '' FROM generate_series(%d, %d) n;"
	source.Exec(t, "UPDATE notes SET id = id + 1000 WHERE id % 5 = 0; TRUNCATE notes;"+fmt.Sprintf(insert, "between", 1, 40)+
		"UPDATE notes SET title = 'changed'; TRUNCATE notes;"+fmt.Sprintf(insert, "after", 30, 110)+"UPDATE notes SET id = -id WHERE id < 40")
	capture.WaitCaughtUp(t)
	check()
	for _, r := range replicas {
		r.config["source.url"] = source.URL
		harness.Command(t, r.config, "verify", "--source").Want(t, 0, "equal")
	}
}

func TestTablesThatARouterMixes(t *testing.T) {
	t.Parallel()
	source := pgtest.NewDatabase(t)
	for _, table := range []string{"colours", "sizes", "orders_1", "orders_2"} {
		source.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY, v text); INSERT INTO "+table+" VALUES (1, '"+table+"'), (2, '"+table+"')")
	}
	capture := harness.CapturePostgres(t, source, map[string]string{
		"skipped.operations": "none", "transforms": "plain,logical",
		"transforms.plain.type":  "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.plain.regex": `(.*)\.(colours|sizes)`, "transforms.plain.replacement": "$1.lookups",
		"transforms.logical.type":        "io.debezium.transforms.ByLogicalTableRouter",
		"transforms.logical.topic.regex": `(.*)\.orders_\d`, "transforms.logical.topic.replacement": "$1.orders",
	})
	capture.WaitStreaming(t)
	source.Exec(t, "TRUNCATE orders_1")
	source.Exec(t, "INSERT INTO orders_1 VALUES (3, 'after')")
	capture.WaitCaughtUp(t)

	for _, r := range newReplicas(t, capture.Topic("public.lookups")) {
		r.drainUntilStopped(t).WaitLog(t, "topic blocked", "public.colours", "public.sizes")
	}
	want := pgtest.NewDatabase(t)
	want.Exec(t, `CREATE TABLE orders (id int, v text, "__dbz__physicalTableIdentifier" text)`)
	want.Exec(t, "INSERT INTO orders VALUES (1, 'orders_2', '"+capture.Topic("public.orders_2")+
		"'), (2, 'orders_2', '"+capture.Topic("public.orders_2")+"'), "+
		"(3, 'after', '"+capture.Topic("public.orders_1")+"')")
	for _, r := range newReplicas(t, capture.Topic("public.orders")) {
		r.drainAndCompare(t, want, "orders")
	}
}
