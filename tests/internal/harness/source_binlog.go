package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// BinlogCapture is Debezium's connector on a MySQL or MariaDB server. Its Prefix also names its user.
type BinlogCapture struct {
	connector
	source *MySQL
}

var replicaCount atomic.Int32

// CaptureMySQL is [CapturePostgres] for the database [MySQLDatabase], to which it adds the table harness_marks.
func CaptureMySQL(t testing.TB, source *MySQL, settings map[string]string) *BinlogCapture {
	t.Helper()
	return captureBinlog(t, source, "io.debezium.connector.mysql.MySqlConnector", settings)
}

// CaptureMariaDB is [CaptureMySQL] with the connector for MariaDB.
func CaptureMariaDB(t testing.TB, source *MySQL, settings map[string]string) *BinlogCapture {
	t.Helper()
	return captureBinlog(t, source, "io.debezium.connector.mariadb.MariaDbConnector", settings)
}

func captureBinlog(t testing.TB, source *MySQL, class string, settings map[string]string) *BinlogCapture {
	t.Helper()
	c := &BinlogCapture{newConnector(t), source}
	source.Exec(t, "CREATE TABLE IF NOT EXISTS harness_marks (id serial)")
	source.CreateUser(t, c.Prefix, "SELECT, RELOAD, LOCK TABLES, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
	c.run(t, map[string]string{
		"connector.class":       class,
		"database.hostname":     "127.0.0.1",
		"database.port":         strconv.Itoa(source.Port),
		"database.user":         c.Prefix,
		"database.password":     c.Prefix,
		"database.server.id":    fmt.Sprint(100 + replicaCount.Add(1)), // The low ones are for servers.
		"database.include.list": MySQLDatabase,

		"schema.history.internal.kafka.bootstrap.servers": strings.Join(Kafka(t).Addresses, ","),
		"schema.history.internal.kafka.topic":             c.Prefix + "_history",
	}, settings)
	return c
}

// WaitStreaming returns once the snapshot is over, so that later changes arrive as changes.
func (c *BinlogCapture) WaitStreaming(t testing.TB) {
	t.Helper()
	const streaming = "SELECT id FROM information_schema.processlist WHERE user = ? AND command LIKE 'Binlog Dump%'"
	c.Eventually(t, func() error {
		if err := c.source.DB.QueryRowContext(t.Context(), streaming, c.Prefix).Scan(new(int)); err != nil {
			return fmt.Errorf("the snapshot is not over: %w", err)
		}
		return nil
	})
}

// WaitCaughtUp returns once Kafka has every change that the source has committed so far.
func (c *BinlogCapture) WaitCaughtUp(t testing.TB) {
	t.Helper()
	c.WaitStreaming(t)
	_, now := c.source.BinlogEnd(t) // A test fills only one file.
	c.Eventually(t, func() error {
		// Connect stores a position only when Kafka has acknowledged an event there, and all before it.
		c.source.Exec(t, "INSERT INTO harness_marks VALUES ()")
		var stored struct {
			Offsets []struct{ Offset struct{ Pos int64 } }
		}
		Must(t, json.Unmarshal(c.ask(t, http.MethodGet, "offsets"), &stored))
		if len(stored.Offsets) == 0 || stored.Offsets[0].Offset.Pos <= now {
			return errors.New("the connector is behind its source")
		}
		return nil
	})
}

// LoseLog stops the connector, calls meanwhile, and purges the binlog. The connector then starts again with a new snapshot.
func (c *BinlogCapture) LoseLog(t testing.TB, meanwhile func()) {
	t.Helper()
	c.startOver(t, func() {
		meanwhile()
		// The server keeps the file, and the connection, of a reader that has gone until it has something to send.
		Eventually(t, func() error {
			c.source.Exec(t, "FLUSH BINARY LOGS")
			if c.source.Text(t, "SELECT count(*) FROM information_schema.processlist WHERE user = '"+c.Prefix+"'") != "0" {
				return errors.New("the connector is still connected")
			}
			return nil
		})
		file, _ := c.source.BinlogEnd(t)
		c.source.Exec(t, "PURGE BINARY LOGS TO '"+file+"'")
	})
}
