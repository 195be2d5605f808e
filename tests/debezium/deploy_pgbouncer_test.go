package debezium_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var shopTables = []string{"customers", "products", "orders", "order_lines", "payments", "carts"}

var shopCapture = map[string]string{
	"skipped.operations":         "none",
	"publish.via.partition.root": "true",
	"table.exclude.list":         `public\.payments_.*`,

	// Swapped emails are in order only inside one partition.
	"topic.creation.groups":            "single",
	"topic.creation.single.include":    `.*\.(customers|carts)`,
	"topic.creation.single.partitions": "1",
}

// shopChanges take two different customers, of those that are never deleted.
var shopChanges = []string{
	"CALL sign_up(); INSERT INTO carts (customer) VALUES (%d), (%d)",
	"CALL place_order(%d); CALL place_order(%d)",
	"CALL swap_emails(%d, %d)",
	"CALL swap_emails(%[1]d, %[2]d); CALL swap_emails(%[2]d, 21)",
	"UPDATE orders SET status = (enum_range(status))[1 + (id + %d) %% 3] WHERE customer = %d",
	"UPDATE order_lines SET quantity = %d WHERE product = %d AND \"order\" < 100",
	"UPDATE payments SET due = '2024-12-22'::date + %d WHERE id = %d",
	"DELETE FROM orders WHERE id = (SELECT last_order FROM customers WHERE id IN (%d, %d) LIMIT 1)",
	"DELETE FROM customers WHERE id = (SELECT min(id) FROM customers WHERE id > 21 + %d + %d)",
}

func TestShopStaysEqualThroughPgBouncer(t *testing.T) {
	t.Parallel()
	t.Logf("-seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	schema, err := os.ReadFile("testdata/shop.sql")
	if err != nil {
		t.Fatal(err)
	}
	source.Exec(t, string(schema))
	copySchema(t, source, target)
	capture := harness.CapturePostgres(t, source, shopCapture)
	capture.WaitStreaming(t)
	trade := func(changes int) {
		for range changes {
			customers := random.Perm(20)
			source.Exec(t, fmt.Sprintf(shopChanges[random.IntN(len(shopChanges))], 1+customers[0], 1+customers[1]))
		}
	}
	trade(50)
	capture.WaitCaughtUp(t)

	role, password := newPlainRole(t, target)
	pooler := harness.NewPgBouncer(t, target, role, password)
	r := inPostgres(target).follow(harness.Kafka(t), capture.Topic("public.*"))
	r.config["target.url"] = strconv.Quote(pooler.URL)
	harness.Command(t, r.config, "check").Want(t, 10, "triggers", "GRANT")
	r.config["target.triggers"] = "skip"
	asOwner := maps.Clone(r.config)
	asOwner["target.url"] = strconv.Quote(target.URL)
	harness.Command(t, asOwner, "setup", "--role", role).Want(t, 0)
	wantNoDDLRights(t, target, role)
	harness.Command(t, r.config, "check").Want(t, 0)

	workers := r.startPair(t)
	waitEqual := func() {
		t.Helper()
		capture.WaitCaughtUp(t)
		capture.Eventually(t, func() error { return r.compare(t, source, shopTables...) })
	}
	waitEqual()
	for range 3 {
		trade(60)
		pooler.CloseConnections(t)
		source.Exec(t, "TRUNCATE carts; CALL sign_up()")
		trade(60)
		waitEqual()
	}
	closeInsideWrite(t, pooler, target, role, func() { source.Exec(t, "CALL place_order(1)") })
	waitEqual()
	for _, w := range workers {
		w.Signal(t, syscall.SIGTERM)
		w.WantExit(t, 0)
	}

	// A backlog is folded, so that swaps meet in one write, and is so large that a role with TEMP would stage it.
	trade(200)
	source.Exec(t, "TRUNCATE carts; DO $$ BEGIN FOR n IN 1..2500 LOOP CALL sign_up(); END LOOP; END $$; CALL swap_emails(1, 2)")
	capture.WaitCaughtUp(t)
	r.config["flush.interval"] = "1h"
	r.drainAndCompare(t, source, shopTables...)
}

// closeInsideWrite has the pooler close its connections while a write, which the change causes, waits for a lock.
func closeInsideWrite(t *testing.T, pooler *harness.PgBouncer, target *pgtest.Database, role string, change func()) {
	t.Helper()
	holder, err := target.Pool.Begin(t.Context())
	if err == nil {
		defer holder.Rollback(t.Context()) //nolint:errcheck // A lock that stayed would fail the test.
		_, err = holder.Exec(t.Context(), "LOCK orders IN SHARE MODE")
	}
	if err != nil {
		t.Fatal(err)
	}
	change()
	harness.Eventually(t, func() error {
		const waiting = "SELECT FROM pg_stat_activity WHERE usename = $1 AND wait_event_type = 'Lock'"
		return target.Pool.QueryRow(t.Context(), waiting, role).Scan()
	})
	pooler.CloseConnections(t)
}

// copySchema pipes pg_dump --schema-only into psql.
func copySchema(t *testing.T, source, target *pgtest.Database) {
	t.Helper()
	programs, err := localpg.Find(t.Context(), pgtest.Value[int](t, source, "SELECT current_setting('server_version_num')::int / 10000"))
	if err != nil {
		t.Fatal(err)
	}
	dump := programs.Command(t.Context(), "pg_dump", "--schema-only", source.URL)
	dump.Stderr = t.Output()
	script, err := dump.Output()
	if err != nil {
		t.Fatalf("pg_dump: %v", err)
	}
	restore := programs.Command(t.Context(), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", target.URL)
	restore.Stdin = bytes.NewReader(script)
	if output, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("psql: %v\n%s", err, output)
	}
}

// newPlainRole makes a role that may log in to the database, and do nothing else.
func newPlainRole(t *testing.T, db *pgtest.Database) (role, password string) {
	t.Helper()
	role, password = harness.UniqueName("tailrace_test"), harness.UniqueName("password")
	db.Exec(t, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s';
		REVOKE TEMP ON DATABASE %s FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC`, role, password, db.Pool.Config().ConnConfig.Database))
	t.Cleanup(func() { db.Exec(t, fmt.Sprintf("DROP OWNED BY %s; DROP ROLE %[1]s", role)) })
	return role, password
}

func wantNoDDLRights(t *testing.T, db *pgtest.Database, role string) {
	t.Helper()
	const rights = `SELECT concat_ws(', ',
		(SELECT 'CREATE or TEMP on the database' WHERE has_database_privilege(me, current_database(), 'CREATE, TEMP')),
		(SELECT 'CREATE on ' || min(nspname::text) FROM pg_namespace WHERE has_schema_privilege(me, oid, 'CREATE')),
		(SELECT 'ownership of ' || min(relname::text) FROM pg_class WHERE pg_has_role(me, relowner, 'MEMBER')))
		FROM (SELECT $1::text::name) AS role (me)`
	if found := pgtest.Value[string](t, db, rights, role); found != "" {
		t.Fatalf("the worker's role has %s", found)
	}
}
