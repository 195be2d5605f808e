package mysql_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// write commits a row, and returns what its event would say. Its time is that of a clock that runs ahead.
func (f *fixture) write(t *testing.T) change.SourceEvent {
	f.Exec(t, "INSERT INTO marks VALUES ()")
	query := "SELECT concat(@@server_uuid, ':', substring_index(@@global.gtid_executed, '-', -1))"
	if f.IsMariaDB {
		query = "SELECT @@gtid_binlog_pos"
	}
	file, _ := f.BinlogEnd(t)
	return change.SourceEvent{ServerID: 1, GTID: f.Text(t, query), File: file, Time: time.Now().Add(time.Hour)}
}

func wantContains(t *testing.T, database source.Database, event change.SourceEvent, want bool) {
	t.Helper()
	if got, err := database.Contains(t.Context(), event); got != want || err != nil {
		t.Errorf("%+v: contained is %t, %v, want %t", event, got, err, want)
	}
}

func wantRefused(t *testing.T, database source.Database, event change.SourceEvent, part string) {
	t.Helper()
	_, err := database.Contains(t.Context(), event)
	wantBlock(t, err, part, "source.url")
}

func (f *fixture) testPositions(t *testing.T) {
	f.Exec(t, "CREATE TABLE marks (id serial)")
	first := f.write(t)
	snapshot := change.SourceEvent{IsSnapshot: true, File: first.File}
	before := time.Now().Truncate(time.Microsecond)
	moment, err := f.reader.Now(t.Context())
	harness.Must(t, err)
	if moment.Time.Before(before) || moment.Time.After(time.Now()) || moment.Position == "" {
		t.Errorf("at %v the moment is %+v", before, moment)
	}
	if moment.Precedes(first) || !moment.Precedes(f.write(t)) {
		t.Errorf("%+v is not between %s and the next transaction", moment, first.GTID)
	}

	wantContains(t, f.reader, first, true)
	wantContains(t, f.reader, snapshot, true)
	wantContains(t, f.reader, change.SourceEvent{ServerID: 1}, true)
	wantRefused(t, f.reader, change.SourceEvent{ServerID: 7}, "the id 7")
	wantRefused(t, f.reader, change.SourceEvent{IsSnapshot: true, File: "other-bin.000001"}, "other-bin")
	wantRefused(t, f.reader, change.SourceEvent{ServerID: 1, GTID: first.GTID + "000"}, "ahead")
	wantRefused(t, f.reader, change.SourceEvent{ServerID: 1, GTID: "3e11fa47-71ca-11e1-9e33-c80aa9429562:1"}, "no transaction")
	wantRefused(t, f.reader, change.SourceEvent{ServerID: 7, GTID: "0-7-1"}, "no transaction")

	replica, address := f.start(t, "--server-id=2"), f.ReaderURL(t)
	f.CreateUser(t, "copier", "REPLICATION SLAVE ON *.*")
	follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'copier', " +
		"SOURCE_PASSWORD = 'copier', SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1; START REPLICA"
	if f.IsMariaDB {
		follow = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'copier', " +
			"MASTER_PASSWORD = 'copier', MASTER_USE_GTID = slave_pos; START REPLICA"
	}
	replica.Exec(t, fmt.Sprintf(follow, f.Port))
	standby := open(t, source.Options{URL: strings.Replace(address, fmt.Sprint(":", f.Port), fmt.Sprint(":", replica.Port), 1)})
	waitFor := func(event change.SourceEvent) {
		harness.Eventually(t, func() error {
			if contains, err := standby.Contains(t.Context(), event); !contains {
				return errors.Join(errors.New("the replica is behind"), err)
			}
			return nil
		})
	}
	applied := f.write(t)
	waitFor(applied)
	replica.Exec(t, "STOP REPLICA")
	pending := f.write(t)
	wantContains(t, standby, first, true)
	wantContains(t, standby, pending, false)
	wantRefused(t, standby, snapshot, "snapshot")
	wantRefused(t, standby, change.SourceEvent{ServerID: 1}, "no GTID")
	moment, err = standby.Now(t.Context())
	if err != nil || moment.Precedes(applied) || !moment.Precedes(pending) {
		t.Errorf("on the replica, %+v is not between %s and %s: %v", moment, applied.GTID, pending.GTID, err)
	}
	replica.Exec(t, "START REPLICA")
	waitFor(pending)
	if rows := replica.Text(t, "SELECT count(*) FROM marks"); rows != "4" {
		t.Errorf("the replica is said to be up to date with %s rows", rows)
	}

	replica.Exec(t, "STOP REPLICA; RESET REPLICA ALL; INSERT INTO marks VALUES ()") // it takes over
	wantContains(t, standby, pending, true)
	wantContains(t, standby, snapshot, true)
	replica.Exec(t, "SET GLOBAL read_only = 1")
	if server, err := standby.Server(t.Context()); !server.IsStandby {
		t.Errorf("a read-only server is no standby: %v", err)
	}
	wantBlock(t, connect(t, source.Options{URL: fmt.Sprintf("mysql://127.0.0.1:%d", replica.Port)}), "source.username")
}
