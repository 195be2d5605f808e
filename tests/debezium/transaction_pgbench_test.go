package debezium_test

import (
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// pgbenchInvariants is for an [auditor]. A part of the snapshot would show in the counts.
const pgbenchInvariants = `SELECT history.last, concat_ws(', ',
		(SELECT 'the sums differ' WHERE (accounts.sum, tellers.sum, branches.sum) IS DISTINCT FROM (history.sum, history.sum, history.sum)),
		(SELECT 'rows are missing' WHERE (accounts.count, tellers.count, branches.count) NOT IN ((0, 0, 0), (100000, 10, 1))))
	FROM (SELECT sum(abalance), count(*) FROM pgbench_accounts) accounts, (SELECT sum(tbalance), count(*) FROM pgbench_tellers) tellers,
		(SELECT sum(bbalance), count(*) FROM pgbench_branches) branches, (SELECT sum(delta), max(hid) AS last FROM pgbench_history) history`

const pgbenchPause = 100 * time.Millisecond // since each look reads all accounts

func TestPgbenchSumsAgreeAtEveryRead(t *testing.T) {
	source := postgresSource(t)
	pgbench := pgbenchOn(t, source.postgres)
	harness.Must(t, pgbench("--initialize", "--quiet", "--foreign-keys"))
	source.postgres.Exec(t, "ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY")
	target, largeTarget := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	copySchema(t, source.postgres, target)
	copySchema(t, source.postgres, largeTarget)
	trade := func() error { return pgbench("--no-vacuum", "--client=2", "--transactions=25", "--rate=50") }
	harness.Must(t, trade())
	stopTraffic := repeat(t, trade)
	connector := source.captureAsPrinted(t, nil, nil)

	harness.Kafka(t).EndOffsets(t, connector.Topic("transaction")) // the snapshot is over, so setup finds all tables
	config := asPlainRole(t, target, source.transactionConfig(t, connector.Prefix, target.URL))
	auditors := []*auditor{startAuditor(t, target, pgbenchInvariants, pgbenchPause)}
	harness.Run(t, config)
	auditors[0].waitStates(t, connector, 10)

	// The other replica has no room for the snapshot.
	large := source.transactionConfig(t, connector.Prefix, largeTarget.URL)
	large["memory"], large["spill.limit"] = "64MiB", "1MiB"
	harness.Command(t, large, "run", "--drain").Want(t, 10, "there is no room for the snapshot", "#a-large-snapshot")
	loadLargeSnapshot(t, largeTarget, large)
	auditors = append(auditors, startAuditor(t, largeTarget, pgbenchInvariants, pgbenchPause))
	auditors[1].waitStates(t, connector, 1)
	harness.Run(t, large)
	for _, a := range auditors {
		a.waitStates(t, connector, 10**bankRounds)
	}

	harness.Kafka(t).EndOffsets(t, connector.Topic("message")) // the heartbeat query has run
	stopTraffic()
	last := pgtest.Value[int64](t, source.postgres, "SELECT max(hid) FROM pgbench_history")
	for i, db := range []*pgtest.Database{target, largeTarget} {
		connector.Eventually(t, func() error {
			return db.Pool.QueryRow(t.Context(), "SELECT FROM pgbench_history HAVING count(*) = $1", last).Scan()
		})
		auditors[i].wantNoneBroken(t)
		wantEqualTables(t, source.postgres, db, bankTables...)
		if keys := pgtest.Value[int](t, db, "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated"); keys != 5 {
			t.Errorf("the target has %d foreign keys, want 5", keys)
		}
	}
}

// asPlainRole returns the config of a role that has only what `tailrace setup` grants.
func asPlainRole(t *testing.T, target *pgtest.Database, asOwner harness.Config) harness.Config {
	t.Helper()
	role, password := newPlainRole(t, target)
	harness.Command(t, asOwner, "setup", "--role", role).Want(t, 0)
	address, err := url.Parse(target.URL)
	harness.Must(t, err)
	address.User = url.UserPassword(role, password)
	config := maps.Clone(asOwner)
	config["target.url"] = strconv.Quote(address.String())
	return config
}

// loadLargeSnapshot runs the manual's commands as they are printed.
func loadLargeSnapshot(t *testing.T, target *pgtest.Database, config harness.Config) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/transactions.md")
	harness.Must(t, err)
	_, script, _ := strings.Cut(string(manual), "## A large snapshot")
	_, script, _ = strings.Cut(script, "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	programs, err := localpg.Find(t.Context(), 0)
	harness.Must(t, err)
	psql, shell := programs.Command(t.Context(), "psql"), exec.CommandContext(t.Context(), "sh", "-c", script)
	shell.Dir = filepath.Dir(config.Write(t))
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(shell.Dir, "tailrace")))
	shell.Env = append(psql.Env, "TARGET="+target.URL, "PATH="+shell.Dir+":"+filepath.Dir(psql.Path)+":"+os.Getenv("PATH"))
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("the manual's commands: %v\n%s", err, output)
	}
}
