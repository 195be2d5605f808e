package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for poll := time.Tick(20 * time.Millisecond); !holds(); <-poll {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// beginInsert returns an open transaction, and the event that Debezium would send once it has committed.
func beginInsert(t *testing.T, db *pgtest.Database, id int) (pgx.Tx, change.SourceEvent) {
	t.Helper()
	var event change.SourceEvent
	tx, err := db.Pool.Begin(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	must(t, tx.QueryRow(t.Context(), "SELECT (pg_current_wal_insert_lsn() - '0/0')::int8, txid_current()").
		Scan(&event.LSN, &event.TransactionID))
	_, err = tx.Exec(t.Context(), "INSERT INTO t VALUES ($1)", id)
	must(t, err)
	return tx, event
}

func commitInsert(t *testing.T, db *pgtest.Database, id int) change.SourceEvent {
	t.Helper()
	tx, event := beginInsert(t, db, id)
	must(t, tx.Commit(t.Context()))
	return event
}

func contains(t *testing.T, database source.Database, event change.SourceEvent) bool {
	t.Helper()
	contains, err := database.Contains(t.Context(), event)
	must(t, err)
	return contains
}

// The subtests share two servers, and so run in turn.
func TestOnAPrimaryAndItsStandby(t *testing.T) {
	t.Parallel()
	primaryServer := pgtest.NewServer(t, map[string]string{"wal_level": "logical"})
	primaryDB := pgtest.Connect(t, primaryServer.URL("postgres"))
	primaryDB.Exec(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE reader LOGIN PASSWORD 'first'; GRANT SELECT ON t TO reader")
	standbyServer, err := localpg.Start(t.Context(), localpg.Options{Primary: primaryServer})
	must(t, err)
	t.Cleanup(func() { must(t, standbyServer.Close()) })
	standbyDB := pgtest.Connect(t, standbyServer.URL("postgres"))
	asReader := func(db *pgtest.Database) string { return strings.Replace(db.URL, "postgres@", "reader@", 1) }
	primary, standby := open(t, source.Options{URL: asReader(primaryDB)}), open(t, source.Options{URL: asReader(standbyDB)})
	pauseStandby := func(t *testing.T) {
		standbyDB.Exec(t, "SELECT pg_wal_replay_pause()")
		eventually(t, "the standby pauses", func() bool {
			return pgtest.Value[bool](t, standbyDB, "SELECT pg_get_wal_replay_pause_state() = 'paused'")
		})
		t.Cleanup(func() { standbyDB.Exec(t, "SELECT pg_wal_replay_resume()") })
	}

	t.Run("server and slots", func(t *testing.T) {
		server, err := standby.Server(t.Context())
		if err != nil || !server.IsStandby || server.User != "reader" || server.Database != "postgres" || server.Port != standbyServer.Port {
			t.Errorf("the standby is %+v, %v", server, err)
		}
		lsn := pgtest.Value[uint64](t, primaryDB, "SELECT (lsn - '0/0')::int8 FROM pg_create_logical_replication_slot('shop', 'pgoutput')")
		slots, err := primary.Slots(t.Context())
		if err != nil || !slices.Equal(slots, []source.Slot{{Name: "shop", Plugin: "pgoutput", ConfirmedLSN: lsn}}) {
			t.Errorf("the slots are %+v, %v", slots, err)
		}
	})
	t.Run("a change counts once its commit is visible", func(t *testing.T) {
		tx, early := beginInsert(t, primaryDB, 1)
		later := commitInsert(t, primaryDB, 2)
		eventually(t, "the standby has the later commit", func() bool { return contains(t, standby, later) })
		if contains(t, primary, early) || contains(t, standby, early) {
			t.Error("an open transaction counts")
		}
		pauseStandby(t)
		must(t, tx.Commit(t.Context()))
		last := commitInsert(t, primaryDB, 3)
		if !contains(t, primary, early) || contains(t, standby, early) || contains(t, standby, last) {
			t.Error("the primary lacks a commit, or the paused standby has one")
		}
		standbyDB.Exec(t, "SELECT pg_wal_replay_resume()")
		eventually(t, "the standby has both", func() bool { return contains(t, standby, early) && contains(t, standby, last) })
		got, _, err := read(t, standby, firstPage(describe(t, standby, "t"), "id"))
		if err != nil || len(got) != 3 {
			t.Errorf("the standby has the rows %v, %v", got, err)
		}
	})
	t.Run("a commit that waits for a synchronous standby does not count", func(t *testing.T) {
		require := func(names string) { primaryDB.Exec(t, "ALTER SYSTEM SET synchronous_standby_names = '"+names+"'") }
		require("absent")
		primaryDB.Exec(t, "SELECT pg_reload_conf()")
		var event change.SourceEvent
		committed := make(chan error, 1)
		const isWaiting = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')"
		for id := 100; !pgtest.Value[bool](t, primaryDB, isWaiting); id++ { // the setting takes a moment to hold
			var tx pgx.Tx
			tx, event = beginInsert(t, primaryDB, id)
			go func() {
				_, err := tx.Exec(context.Background(), "SET LOCAL synchronous_commit = on; COMMIT")
				committed <- err
			}()
			eventually(t, "the commit ends or waits", func() bool { return len(committed) > 0 || pgtest.Value[bool](t, primaryDB, isWaiting) })
			if len(committed) > 0 {
				must(t, errors.Join(<-committed, tx.Rollback(t.Context())))
			}
		}
		if contains(t, primary, event) {
			t.Error("it counts while no read sees it")
		}
		require("")
		primaryDB.Exec(t, "SELECT pg_reload_conf()")
		must(t, <-committed)
		if !contains(t, primary, event) {
			t.Error("it does not count afterwards")
		}
	})
	t.Run("now", func(t *testing.T) {
		before := commitInsert(t, primaryDB, 4)
		eventually(t, "the standby has the commit", func() bool { return contains(t, standby, before) })
		for i, database := range []source.Database{standby, primary} {
			now, err := database.Now(t.Context())
			if err != nil || now.Precedes(before) || !now.Precedes(commitInsert(t, primaryDB, 5+i)) {
				t.Errorf("%+v, %v is not between two commits", now, err)
			}
		}
		// A slot never gets past the header of an empty segment.
		primaryDB.Exec(t, "SELECT pg_switch_wal()")
		now, err := primary.Now(t.Context())
		if err != nil || now.LSN%(16<<20) == 40 {
			t.Errorf("now is %+v, %v", now, err)
		}
	})
	t.Run("events from elsewhere", func(t *testing.T) {
		tx, aborted := beginInsert(t, primaryDB, 7)
		must(t, tx.Rollback(t.Context()))
		own := commitInsert(t, primaryDB, 7)
		for _, event := range []change.SourceEvent{aborted, {LSN: 1 << 40, IsSnapshot: true}, {LSN: own.LSN, TransactionID: 1 << 20}} {
			_, err := primary.Contains(t.Context(), event)
			wantBlocked(t, err, "another server", "source.url")
		}
		incremental := change.SourceEvent{IsSnapshot: true}
		_, err := standby.Contains(t.Context(), incremental)
		wantBlocked(t, err, "standby", "point source.url at the primary")
		if !contains(t, primary, incremental) {
			t.Error("the primary lacks a row that was read from it")
		}
	})
	t.Run("one address for both", func(t *testing.T) {
		either := open(t, source.Options{URL: asReader(primaryDB)}).(*database)
		pauseStandby(t)
		if !contains(t, either, commitInsert(t, primaryDB, 8)) {
			t.Fatal("the primary lacks a commit")
		}
		defer either.pool.Close()
		either.pool = open(t, source.Options{URL: asReader(standbyDB)}).(*database).pool
		if _, _, err := read(t, either, firstPage(describe(t, either, "t"), "id")); !errors.Is(err, errBehind) {
			t.Errorf("a read from the standby that lacks it gives %v", err)
		}
	})
	t.Run("logins", func(t *testing.T) {
		rules := filepath.Join(pgtest.Value[string](t, primaryDB, "SHOW data_directory"), "pg_hba.conf")
		must(t, os.WriteFile(rules, []byte("host all reader all scram-sha-256\nhost all all all trust\n"), 0o600))
		primaryDB.Exec(t, "SELECT pg_reload_conf()")
		password := "mistaken"
		var database source.Database
		var err error
		eventually(t, "the server asks for a password", func() bool {
			database = open(t, source.Options{URL: asReader(primaryDB), Password: func() (string, error) { return password, nil }})
			_, err = database.Server(t.Context())
			return err != nil
		})
		wantBlocked(t, err, "the source refuses the login", "source.password")
		password = "first"
		_, err = database.Server(t.Context())
		must(t, err)
		const allNamed = "SELECT bool_and(application_name = 'tailrace source') FROM pg_stat_activity WHERE usename = 'reader'"
		if !pgtest.Value[bool](t, primaryDB, allNamed) {
			t.Error("a connection has another name")
		}
		for address, want := range map[string]string{
			primaryServer.URL("missing"):                            "name in source.url",
			primaryDB.URL + "&currentSchema=a":                      "remove it in source.url",
			strings.Replace(primaryDB.URL, "disable", "require", 1): "remove source.tls",
		} {
			_, err := open(t, source.Options{URL: address}).Server(t.Context())
			wantBlocked(t, err, want)
		}
	})
	t.Run("away", func(t *testing.T) {
		standbyServer.Stop()
		if _, err := standby.Now(t.Context()); err == nil || change.ClassOf(err) != change.Transient {
			t.Errorf("a stopped server gives %v", err)
		}
	})
}
