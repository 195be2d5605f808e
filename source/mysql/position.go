package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// state is what any login may see of the server's place in replication.
type state struct {
	version, user string
	now           time.Time
	serverID      uint64
	isReadOnly    bool
	// binlogName is that of the binlog's files, without their numbers. It is empty if there is no binlog.
	binlogName string

	// origins are the names under which this server's own transactions appear in GTIDs.
	origins []string
	// logged has MySQL's gtid_executed, or MariaDB's gtid_binlog_state.
	logged string
	// committing has MySQL's gtid_owned: transactions that a read may see a moment before they count as executed.
	committing string
	// replicated and current have MariaDB's gtid_slave_pos and gtid_current_pos.
	replicated, current string
}

const (
	stateSQL = `SELECT version(), substring_index(user(), '@', 1), CAST(unix_timestamp(now(6)) * 1000000 AS SIGNED), @@server_id,
		@@read_only NOT IN ('0', 'OFF'), IF(@@log_bin, coalesce(@@log_bin_basename, ''), '')`
	originsSQL = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'group_replication_group_name')"
)

func (d *database) loadState(ctx context.Context) (*state, error) {
	s := new(state)
	return s, d.transact(ctx, func(tx *sql.Tx) error {
		var micros int64
		if err := tx.QueryRowContext(ctx, stateSQL).Scan(&s.version, &s.user, &micros, &s.serverID, &s.isReadOnly, &s.binlogName); err != nil {
			return err
		}
		s.now = time.UnixMicro(micros)
		if s.isMariaDB() {
			s.origins = []string{strconv.FormatUint(s.serverID, 10)}
			const query = "SELECT @@global.gtid_binlog_state, @@global.gtid_slave_pos, @@global.gtid_current_pos"
			return tx.QueryRowContext(ctx, query).Scan(&s.logged, &s.replicated, &s.current)
		}
		return s.loadMySQL(ctx, tx)
	})
}

func (s *state) loadMySQL(ctx context.Context, tx *sql.Tx) error {
	// In this order, a transaction that moves from one set to the other is not missed.
	if err := tx.QueryRowContext(ctx, "SELECT @@global.gtid_owned").Scan(&s.committing); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, "SELECT @@global.gtid_executed").Scan(&s.logged); err != nil {
		return err
	}
	var origin string
	return forEachRow(ctx, tx, originsSQL, nil, []any{new(string), &origin}, func() error {
		s.origins = append(s.origins, strings.ToLower(origin))
		return nil
	})
}

func (s *state) isMariaDB() bool { return strings.Contains(s.version, "MariaDB") }

func (s *state) isOwn(run source.GTIDRange) bool { return slices.Contains(s.origins, run.Server) }

// isStandby goes by signs, since the status of replication needs more rights: the server is read-only, or only others have written.
func (s *state) isStandby() bool {
	written := source.ParseGTIDs(s.logged)
	if s.isMariaDB() {
		return s.isReadOnly || (s.replicated != "" && s.replicated == s.current)
	}
	return s.isReadOnly || (len(written) > 0 && !slices.ContainsFunc(written, s.isOwn))
}

func (d *database) Server(ctx context.Context) (source.Server, error) {
	s, err := d.loadState(ctx)
	if err != nil {
		return source.Server{}, err
	}
	version, _, _ := strings.Cut(s.version, "-")
	server := source.Server{
		Kind: source.MySQL, Version: version, Host: d.connector.host, Port: d.connector.port, Database: d.connector.database,
		User: s.user, IsStandby: s.isStandby(),
	}
	if s.isMariaDB() {
		server.Kind = source.MariaDB
	}
	return server, nil
}

func (d *database) Now(ctx context.Context) (source.Moment, error) {
	s, err := d.loadState(ctx)
	if err != nil {
		return source.Moment{}, err
	}
	return source.Moment{
		Time: s.now, Position: strings.ReplaceAll(cmp.Or(s.current, s.logged), "\n", ""),
		GTIDs: s.logged + "," + s.committing + "," + s.replicated,
	}, nil
}

const (
	correctURL = "point source.url at the server that Debezium reads"
	// A server that has taken over cannot be told from a stranger until it has written an event.
	correctOrWrite = correctURL + "; or, if it has taken over from that one, change a row of the table"
)

func (d *database) Contains(ctx context.Context, event change.SourceEvent) (bool, error) {
	s, err := d.loadState(ctx)
	if err != nil {
		return false, err
	}
	gtids := source.ParseGTIDs(event.GTID)
	switch {
	case len(gtids) == 1 && !event.IsSnapshot:
		return s.hasApplied(gtids[0])
	case s.isStandby() && event.IsSnapshot:
		return false, change.Blocking("source.url is read-only or a replica, and a snapshot's events do not say whether it is up to date",
			"point source.url at the primary; or change a row of the table, on a primary with GTIDs")
	case s.isStandby():
		return false, change.Blocking("source.url is read-only or a replica, and the events have no GTID to say whether it is up to date",
			"point source.url at the primary; or turn on gtid_mode, and change a row of the table")
	case s.binlogName == "":
		return false, change.Blocking("source.url has no binlog, so the events cannot come from it", correctURL)
	case event.ServerID != 0 && event.ServerID != s.serverID:
		return false, change.Blocking(
			fmt.Sprintf("the events come from the server with the id %d, and source.url has %d", event.ServerID, s.serverID), correctOrWrite)
	case event.ServerID == 0 && event.File != "" && strings.TrimSuffix(event.File, path.Ext(event.File)) != path.Base(s.binlogName):
		return false, change.Blocking(fmt.Sprintf("the events come from the binlog %q, which is not that of source.url", event.File),
			correctOrWrite)
	}
	return true, nil
}

// hasApplied reports whether a transaction is visible. It blocks if the transaction never will be, or comes from an unknown server.
func (s *state) hasApplied(gtid source.GTIDRange) (bool, error) {
	ofOtherServer := func(run source.GTIDRange) bool { return run.Server != gtid.Server }
	includes := func(run source.GTIDRange) bool {
		return run.Domain == gtid.Domain && run.First <= gtid.Last && gtid.Last <= run.Last
	}
	// A MariaDB replica logs a transaction before it commits it, and may not log it at all.
	known := slices.DeleteFunc(source.ParseGTIDs(s.replicated), ofOtherServer)
	if len(known) == 0 || s.isOwn(gtid) {
		known = slices.DeleteFunc(source.ParseGTIDs(s.logged), ofOtherServer)
	}
	switch {
	case slices.ContainsFunc(known, includes):
		return true, nil
	case slices.ContainsFunc(source.ParseGTIDs(s.committing), includes):
		return false, nil
	case s.isOwn(gtid):
		return false, change.Blocking("the events are ahead of source.url's own binlog, so it is another server or a restored one",
			correctOrWrite)
	case len(known) == 0:
		return false, change.Blocking(fmt.Sprintf("the events come from the server %s, of which source.url has no transaction", gtid.Server),
			correctURL+", or at a replica of it")
	}
	return false, nil
}
