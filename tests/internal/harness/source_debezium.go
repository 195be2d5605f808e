package harness

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// Capture is Debezium's connector on one PostgreSQL database. Its Prefix also names its slot.
type Capture struct {
	connector
	source *pgtest.Database
}

// CapturePostgres has Debezium snapshot and then stream every table of the source, into topics of three partitions,
// until the test ends. Settings add to or replace the connector's configuration.
func CapturePostgres(t testing.TB, source *pgtest.Database, settings map[string]string) *Capture {
	t.Helper()
	c := &Capture{newConnector(t), source}
	t.Cleanup(func() { dropSlot(t, source, c.Prefix) }) // after the connector has gone
	database := source.Pool.Config().ConnConfig
	c.run(t, map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":       "pgoutput",
		"database.hostname": database.Host,
		"database.port":     strconv.Itoa(int(database.Port)),
		"database.user":     database.User,
		"database.password": database.Password,
		"database.dbname":   database.Database,
		"slot.name":         c.Prefix,
	}, settings)
	return c
}

// WaitStreaming returns once the snapshot is over, so that later changes arrive as changes.
func (c *Capture) WaitStreaming(t testing.TB) {
	t.Helper()
	// The slot is also active while it is being created, but its sender is then still starting up.
	const streaming = `SELECT EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
		WHERE slot_name = $1 AND state <> 'startup')`
	c.Eventually(t, func() error {
		if !pgtest.Value[bool](t, c.source, streaming, c.Prefix) {
			return errors.New("the snapshot is not over")
		}
		return nil
	})
}

// WaitCaughtUp returns once Kafka has every change that the source has committed so far.
func (c *Capture) WaitCaughtUp(t testing.TB) {
	t.Helper()
	now := pgtest.Value[string](t, c.source, "SELECT pg_current_wal_insert_lsn()::text")
	const confirmed = "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn > $2::text::pg_lsn)"
	c.Eventually(t, func() error {
		// Debezium confirms a position only when Kafka has acknowledged an event there, and all before it.
		// These events go to the topic PREFIX.message.
		c.source.Exec(t, "SELECT pg_logical_emit_message(true, 'harness', '')")
		if !pgtest.Value[bool](t, c.source, confirmed, c.Prefix, now) {
			return errors.New("the connector is behind its source")
		}
		return nil
	})
}

// LoseLog stops the connector, calls meanwhile, and drops the slot. The connector then starts again with a new snapshot.
func (c *Capture) LoseLog(t testing.TB, meanwhile func()) {
	t.Helper()
	c.startOver(t, func() {
		meanwhile()
		dropSlot(t, c.source, c.Prefix)
	})
}

// dropSlot drops what would keep the database from being dropped.
func dropSlot(t testing.TB, source *pgtest.Database, name string) {
	Eventually(t, func() error {
		_, err := source.Pool.Exec(context.Background(),
			"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)
		return err
	})
}
