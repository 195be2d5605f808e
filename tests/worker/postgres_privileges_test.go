package worker_test

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// asSetUpRole has the workers log in as a role that has only what `tailrace setup` grants, and returns its quoted name.
func (s postgresScene) asSetUpRole() string {
	s.t.Helper()
	asOwner := maps.Clone(s.config)
	role := s.asPlainRole()
	harness.Command(s.t, asOwner, "setup", "--role", role).Want(s.t, 0)
	quoted := pgx.Identifier{role}.Sanitize()
	s.t.Cleanup(func() { s.target.revokeSkipping(quoted) })
	return quoted
}

// pasteFirstWay runs the statements of the first way out that a partition's stored problem gives.
func (s postgresScene) pasteFirstWay(p harness.Partition, cause string) {
	s.t.Helper()
	problem := s.waitProblem(p, true)
	holds(s.t, problem, cause)
	for way := range strings.SplitSeq(problem, "  or, ") {
		if remedyStatement.MatchString(way) {
			s.applyAll(way)
			return
		}
	}
	s.t.Fatalf("there is nothing to paste in: %s", problem)
}

func TestPostgresWriteFindingsBlockUntilFixed(t *testing.T) {
	s := newPostgresScene(t)
	cases := map[string]struct{ harm, cause, remedy string }{
		"unread":   {"REVOKE SELECT ON unread FROM $role", "lacks the privilege SELECT on", `GRANT SELECT ON "public"."unread"`},
		"unfilled": {"REVOKE INSERT ON unfilled FROM $role", "lacks the privilege INSERT on", `GRANT INSERT ON "public"."unfilled"`},
		"frozen": {"REVOKE UPDATE, DELETE ON frozen FROM $role", "lacks the privilege UPDATE, DELETE on",
			`GRANT UPDATE, DELETE ON "public"."frozen"`},
		"by_column": {"REVOKE UPDATE ON by_column FROM $role; GRANT UPDATE (id) ON by_column TO $role",
			"lacks the privilege UPDATE on", `GRANT UPDATE ON "public"."by_column"`},
		"numbered": {"ALTER TABLE numbered ADD n serial", "USAGE on the sequence", "GRANT USAGE ON SEQUENCE public.numbered_n_seq"},
		"secured": {"ALTER TABLE secured ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON secured USING (id > 1)",
			"row security", "DISABLE ROW LEVEL SECURITY"},
		"triggered": {"CREATE TRIGGER same BEFORE UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
			`("same"), and target.triggers is not set`, "`triggers: skip`"},
		"referring": {"ALTER TABLE referring ADD CONSTRAINT up FOREIGN KEY (id) REFERENCES referring",
			`("up"), and target.triggers is not set`, "`triggers: fire`"},
		// Rights on the written columns are enough.
		"allowed": {harm: "REVOKE INSERT, UPDATE ON allowed FROM $role; GRANT INSERT (id, name), UPDATE (name) ON allowed TO $role"},
	}
	all := map[string]*items{}
	for name := range cases {
		all[name] = s.items(name, 1)
		s.target.create(name, "name text")
		all[name].insert(0, 0, 3)
	}
	role := s.asSetUpRole()
	s.drain(0)
	harness.Command(t, s.config, "check").Want(t, 0)
	for name, c := range cases {
		s.target.exec("%s", strings.ReplaceAll(c.harm, "$role", role))
		s.produce(all[name].Delete(item(0, "")), all[name].Update(item(1, "changed")), all[name].Create(item(3, "new")))
	}

	report := harness.Command(t, s.config, "check")
	lacks(t, report.Stdout, `ON "public"."allowed"`)
	s.run()
	for name, c := range cases {
		if c.cause != "" {
			report.Want(t, exitBlocked, c.cause, c.remedy)
			s.pasteFirstWay(all[name].partition(0), c.cause)
		}
	}
	s.catchUp()
	for name := range cases {
		s.wantSelected(name, "id, name", "1|changed", "2|"+itemName(2), "3|new")
	}
	harness.Command(t, s.config, "check").Want(t, 0)
}

func TestPostgresRightsLostWhileRunningAreNamed(t *testing.T) {
	s := newPostgresScene(t)
	revoked, secured := s.items("revoked", 1), s.items("secured", 1)
	revoked.insert(0, 0, 2)
	secured.insert(0, 0, 2)
	role := s.asSetUpRole()
	s.run()
	s.catchUp()

	s.target.exec("REVOKE DELETE ON revoked FROM %s; ALTER TABLE secured ENABLE ROW LEVEL SECURITY", role)
	s.produce(revoked.Delete(item(0, "")), secured.Delete(item(0, "")))
	s.pasteFirstWay(revoked.partition(0), "lacks the privilege DELETE")
	_, exempt, _ := strings.Cut(s.waitProblem(secured.partition(0), true), "only this role")
	s.applyAll(exempt)
	s.catchUp()
	revoked.without(0, 1).check()
	secured.without(0, 1).check()
}

func TestPostgresRoleWithoutTEMPWritesLargeBatches(t *testing.T) {
	s := newPostgresScene(t)
	s.config["flush.interval"] = "1h"
	i := s.items("items", 1)
	i.insert(0, 0, writePaths["copy"])
	role := s.asSetUpRole()
	equal(t, "having the right to TEMP or CREATE", pgtest.Value[bool](t, s.target.Database,
		"SELECT has_database_privilege($1::text::regrole, current_database(), 'TEMP, "+
			"CREATE') OR has_schema_privilege($1::text::regrole, 'public', 'CREATE')", role), false)
	s.drain(0)
	i.check()
}

func TestPostgresSkippingTriggersNeedsItsGrant(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "skip"
	i := s.items("items", 1)
	s.target.create(i.table, "name text CHECK (name <> '')", "FOREIGN KEY (id) REFERENCES items")
	i.insert(0, 0, 2)
	asOwner := maps.Clone(s.config)
	role := s.asSetUpRole()
	harness.Command(t, s.config, "check").Want(t, 0)
	// Only a superuser could run the grant again.
	lacks(t, harness.Command(t, s.config, "setup", "--print").Want(t, 0, `"items" TO `+role).Stdout, "session_replication_role")
	lacks(t, harness.Command(t, asOwner, "setup", "--print", "--role", strings.Trim(role, `"`)).Want(t, 0).Stdout, "session_replication_role")

	s.target.revokeSkipping(role)
	grant := "GRANT SET ON PARAMETER"
	if !s.target.grantsParameters() {
		grant = "ALTER ROLE"
	}
	harness.Command(t, s.config, "check").Want(t, exitBlocked, "session_replication_role", grant)
	w := s.run()
	s.applyAll(s.remedyFor(w, "session_replication_role"))
	s.catchUp()
	i.check()
}

// revokeSkipping takes back a grant that is the server's, and so would outlast the test's database.
func (d *postgresTarget) revokeSkipping(role string) {
	revoke := "REVOKE SET ON PARAMETER session_replication_role FROM " + role
	if !d.grantsParameters() {
		revoke = "ALTER ROLE " + role + " RESET session_replication_role"
	}
	_, _ = d.Pool.Exec(context.Background(), revoke)
}

// grantsParameters is false of PostgreSQL 14. There a role skips triggers by having that as its default.
func (d *postgresTarget) grantsParameters() bool {
	return pgtest.Value[int](d.t, d.Database, "SELECT current_setting('server_version_num')::int") >= 150000
}

func TestPostgresThroughPgBouncer(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "skip"
	i := s.items("items", 3)
	s.target.create(i.table, "name text UNIQUE", "FOREIGN KEY (id) REFERENCES items")
	i.insert(0, 0, writePaths["copy"])
	role := s.asSetUpRole()
	s.target.exec("GRANT TEMP ON DATABASE %s TO %s", pgx.Identifier{s.target.Pool.Config().ConnConfig.Database}.Sanitize(), role)
	pooler := harness.NewPgBouncer(t, s.target.Database, strings.Trim(role, `"`), "right")

	for cause, address := range map[string]string{
		"authentication failed": strings.Replace(pooler.URL, ":right@", ":wrong@", 1),
		"no such database":      strings.Replace(pooler.URL, "/pooled", "/other", 1),
	} {
		s.config["target.url"] = strconv.Quote(address)
		harness.Command(t, s.config, "check").Want(t, exitBlocked, cause, "target.url")
	}
	s.config["target.url"] = strconv.Quote(pooler.URL)
	harness.Command(t, s.config, "check").Want(t, 0)
	w := s.run()
	s.catchUp()

	// The pooler hangs up in the middle of a write, and then between two.
	release := s.target.holdWrites(i.table)
	i.insert(1, 10000, 10000+writePaths["copy"])
	s.waitHeld(1)
	pooler.CloseConnections(t)
	release()
	s.catchUp()
	pooler.CloseConnections(t)
	i.insert(2, 20000, 20005)
	s.catchUp()
	i.check()
	lacks(t, w.Log(t), `"level":"ERROR"`)

	// Whoever gets one of the pooler's sessions next finds it as it was.
	client := pgtest.Connect(t, pooler.URL)
	replicationRole := "origin"
	if !s.target.grantsParameters() {
		replicationRole = "replica"
	}
	for range 6 {
		equal(t, "the session",
			pgtest.Value[string](t, client, `SELECT concat_ws(' ', current_setting('session_replication_role'), current_setting('enable_seqscan'),
			current_setting('search_path'), (SELECT count(*) FROM pg_prepared_statements), to_regclass('tailrace_staging'))`,
				pgx.QueryExecModeExec), // two round trips could reach two sessions
			replicationRole+` on "$user", public 0`)
	}
}

func TestPostgresFirstStartAsksForNoNeedlessPrivilege(t *testing.T) {
	s := newPostgresScene(t)
	s.mapTables("items, deletes: ignore")
	s.items("items", 1).insert(0, 0, 1)
	s.target.exec("REVOKE ALL ON items FROM %s", s.asSetUpRole())
	lacks(t, s.command("check").Want(t, exitBlocked, "GRANT SELECT, INSERT, UPDATE ON").Stdout, "DELETE")
}

func TestPostgresFirstStartNamesAMissingSELECTOnce(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.target.exec("REVOKE SELECT, INSERT ON items FROM %s", s.asSetUpRole())
	report := s.command("check").Want(t, exitBlocked, "GRANT SELECT, INSERT ON", "findings that block: 1")
	s.problemOf(s.run(), "items", "lacks the privilege SELECT")
	s.applyAll(report.Stdout)
	s.catchUp()
	i.check()
}

func TestPostgresOwnStatementsAreLedToTheirGrants(t *testing.T) {
	s := newPostgresScene(t)
	s.target.exec(`CREATE SCHEMA shut; CREATE TABLE shut.totals (id bigint PRIMARY KEY, name text); CREATE TABLE totals (id bigint);
		CREATE TABLE "The Rates" (rate int); INSERT INTO "The Rates" VALUES (10); CREATE TABLE steps (n serial, id bigint)`)
	s.mapTables(ownSQL("items",
		`INSERT INTO shut.totals SELECT :id * rate, :name FROM "The Rates" ON CONFLICT (id) DO UPDATE SET name = excluded.name;
		INSERT INTO steps (id) VALUES (:id)`, "DELETE FROM shut.totals WHERE id = :id * 10"))
	i := s.items("items", 1)
	i.insert(0, 1, 3)
	s.produce(i.Delete(item(1, "")))
	role := s.asSetUpRole()
	w := s.run()
	// The server names one object at a time.
	for _, grants := range [][]string{
		{`USAGE ON SCHEMA "shut"`, "SELECT, INSERT ON public.steps"},
		{"SELECT, INSERT, UPDATE ON shut.totals", "SELECT, DELETE ON shut.totals"},
		{`SELECT ON public."The Rates"`},
	} {
		report := s.command("check")
		for _, grant := range grants {
			report.Want(t, exitBlocked, "permission denied", "GRANT "+grant+" TO ")
		}
		s.applyAll(report.Stdout)
	}
	// Only a write shows that a default draws from a sequence.
	s.applyAll(s.problemOf(w, "items", "GRANT USAGE ON SEQUENCE public.steps_n_seq"))
	s.catchUp()
	s.wantRows("shut.totals", "20|"+itemName(2))
	equal(t, "having a needless right", pgtest.Value[bool](t, s.target.Database,
		`SELECT has_table_privilege($1::text::regrole, 'totals', 'SELECT')
			OR has_table_privilege($1::text::regrole, '"The Rates"', 'INSERT, UPDATE')`, role), false)
}
