package worker_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func waitUntilTrue(t *testing.T, database *pgtest.Database, query string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !pgtest.Value[bool](t, database, query) {
			return fmt.Errorf("not yet: %s", query)
		}
		return nil
	})
}

func TestSourceRepairAllowsForAStandbysLag(t *testing.T) {
	s := newHealScene(t)
	primary := pgtest.NewServer(t, map[string]string{"wal_level": "logical"})
	server, err := localpg.Start(t.Context(), localpg.Options{Primary: primary})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	standby := pgtest.Connect(t, server.URL("postgres"))
	s.upstream = &postgresTarget{pgtest.Connect(t, primary.URL("postgres")), t}
	delete(s.config, "source.url")
	connector := s.config["source.connector"]
	delete(s.config, "source.connector")
	s.config["backfill"] = "none"
	s.mapTables("kept, deletes: ignore", "items, events: rows")

	docs, kept, flat := s.documents("docs", 1), s.documents("kept", 1), s.items("items", 1)
	s.fill(docs, 1, 3)
	s.fill(kept, 1, 3)
	s.upstream.exec("CREATE TABLE items (id bigint PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'old')")
	s.drain(0)
	waitUntilTrue(t, standby, "SELECT to_regclass('items') IS NOT NULL")
	standby.Exec(t, "SELECT pg_wal_replay_pause()")
	waitUntilTrue(t, standby, "SELECT pg_get_wal_replay_pause_state() = 'paused'")

	wider := docs.Altered([]string{"id"}, append(slices.Clone(documentColumns), events.IntegerColumn("tier").Default(events.Int(3)))...)
	s.produce(s.commit("ALTER TABLE docs ADD tier int NOT NULL DEFAULT 3; UPDATE docs SET tier = 4 WHERE id = 1",
		wider.Update(append(documentRow(1, 0), events.Int(4))))...)
	s.upstream.exec("%s; UPDATE items SET name = 'new'", insertDocuments(kept, 4, 4))
	s.fill(kept, 5, 5)
	s.produce(typedOrigin("", "name string").flat(1, `"name":"new"`).record(flat.Topic()))
	s.drain(0)
	s.config["source.url"], s.config["source.connector"] = strconv.Quote(standby.URL), connector
	repair := []string{"verify", "--source", "--idle", "--repair"}

	t.Run("flattened rows do not show it", func(t *testing.T) {
		s.command(append(repair, flat.Topic())...).Want(t, exitBlocked, "point source.url at the primary")
		s.wantSource("items")
	})
	t.Run("a row that it lacks", func(t *testing.T) {
		s.command(append(repair, "--wait", "1s", kept.Topic())...).Want(t, exitBlocked, "let the standby catch up")
	})
	t.Run("a column that it lacks at first", func(t *testing.T) {
		config, hold := s.holdingAt("source_consent")
		command := harness.Start(t, nil, append(repair, docs.Topic(), "-c", config.Write(t))...)
		hold.await(t)
		standby.Exec(t, "SELECT pg_wal_replay_resume()")
		hold.release()
		command.Result(t).Want(t, 0, "2 repaired", "no longer suspect")
		s.wantSource("docs")
	})
}
