package debezium_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chhttp"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A stockSource is a server of its own, its capture at Debezium's stock settings, and what differs between the kinds of server.
type stockSource struct {
	anyCapture
	schema string
	// reader may only SELECT, and owner may do anything.
	reader, owner string
	// postgres is nil for MySQL.
	postgres *pgtest.Database
	try      func(statements string) error
	compare  func(t *testing.T, d target, table string) error
	// watchWrites returns a function that tells what has been written since.
	watchWrites func(t *testing.T) func() []string
}

type anyCapture interface {
	Topic(table string) string
	URL() string
	WaitStreaming(testing.TB)
	WaitCaughtUp(testing.TB)
	Pause(testing.TB)
	Resume(testing.TB)
	Reconfigure(testing.TB, map[string]string)
	LoseLog(t testing.TB, meanwhile func())
}

func (s *stockSource) exec(t *testing.T, statements string) {
	t.Helper()
	harness.Must(t, s.try(statements))
}

func (s *stockSource) topic(table string) string { return s.Topic(s.schema + "." + table) }

func (s *stockSource) catchUp(t *testing.T) {
	t.Helper()
	s.WaitStreaming(t)
	s.WaitCaughtUp(t)
}

func newStockPostgres(t *testing.T, setup string) *stockSource {
	server := pgtest.NewServer(t, map[string]string{"wal_level": "logical", "autovacuum": "off"})
	db := pgtest.Connect(t, server.URL("postgres"))
	db.Exec(t, "CREATE EXTENSION pg_walinspect; "+setup)
	return &stockSource{
		anyCapture: harness.CapturePostgres(t, db, connectorSettings(nullToDefault)),
		schema:     "public", reader: harness.ReaderURL(t, db), owner: db.URL, postgres: db,
		try: func(statements string) error {
			_, err := db.Pool.Exec(t.Context(), statements)
			return err
		},
		compare:     func(t *testing.T, d target, table string) error { return d.compare(t, db, table) },
		watchWrites: func(t *testing.T) func() []string { return watchLog(t, db) },
	}
}

// watchLog leaves out what the server logs by itself, and the pruning of dead rows that any read may do.
func watchLog(t *testing.T, db *pgtest.Database) func() []string {
	const flush = "SELECT pg_logical_emit_message(false, 'flush', '', true)::text"
	from := pgtest.Value[string](t, db, "SELECT pg_current_wal_insert_lsn()::text")
	return func() []string {
		to := pgtest.Value[string](t, db, flush)
		return pgtest.Value[[]string](t, db, `SELECT array_agg(resource_manager || ' ' || record_type)
			FROM pg_get_wal_records_info($1::text::pg_lsn, $2::text::pg_lsn)
			WHERE resource_manager NOT IN ('XLOG', 'Standby') AND record_type NOT LIKE 'PRUNE%' AND description NOT LIKE '%"flush"%'`, from, to)
	}
}

func newStockMySQL(t *testing.T, setup string) *stockSource {
	server := harness.NewMySQL(t, "--log-output=TABLE")
	server.Exec(t, setup)
	return &stockSource{
		reader: server.ReaderURL(t), owner: server.CreateUser(t, "owner", "ALL ON *.*"), schema: harness.MySQLDatabase,
		anyCapture: harness.CaptureMySQL(t, server, connectorSettings(nullToDefault)),
		try: func(statements string) error {
			_, err := server.DB.ExecContext(t.Context(), statements)
			return err
		},
		compare:     func(t *testing.T, d target, table string) error { return compareWithMySQL(t, server, d, table) },
		watchWrites: func(t *testing.T) func() []string { return watchStatements(t, server) },
	}
}

var onlyReads = regexp.MustCompile(`^(SELECT|SHOW|SET|START TRANSACTION READ ONLY|COMMIT|ROLLBACK)\b`)

// watchStatements goes by the binlog, and by the statement log, which also has the writes that were refused or rolled back.
func watchStatements(t *testing.T, server *harness.MySQL) func() []string {
	server.Exec(t, "SET GLOBAL general_log = ON")
	_, from := server.BinlogEnd(t)
	return func() []string {
		log := server.Text(t, `SELECT /*+ SET_VAR(group_concat_max_len = 100000000) */ group_concat(DISTINCT argument SEPARATOR '\0')
			FROM mysql.general_log WHERE user_host REGEXP '^(owner|reader)' AND command_type IN ('Query', 'Prepare')`)
		writes := slices.DeleteFunc(strings.Split(log, "\x00"), onlyReads.MatchString)
		if _, to := server.BinlogEnd(t); to != from {
			writes = append(writes, "the binlog has grown")
		}
		return writes
	}
}

// compareWithMySQL compares tables of numbers and text, through an expression that all three databases understand.
func compareWithMySQL(t *testing.T, server *harness.MySQL, d target, table string) error {
	row := server.Text(t, `SELECT group_concat(if(data_type = 'text', column_name, concat('coalesce(', column_name, ', -1)'))
		SEPARATOR ', ''|'', ') FROM information_schema.columns WHERE table_schema = database() AND table_name = '`+table+"'")
	row = "concat(" + row + ")"
	want := server.Text(t, "SELECT group_concat("+row+" ORDER BY id SEPARATOR ' ') FROM "+table)
	var got string
	var err error
	if d.kind == postgres {
		err = pgtest.Connect(t, d.url).Pool.QueryRow(t.Context(), "SELECT string_agg("+row+", ' ' ORDER BY id) FROM "+table).Scan(&got)
	} else {
		got, err = chhttp.Client(d.url).Text(t.Context(), "SELECT "+row+" FROM "+table+" FINAL ORDER BY id")
	}
	if got = strings.Join(strings.Fields(got), " "); got != want {
		return errors.Join(err, fmt.Errorf("%s: %s has\n%s\nand its source\n%s", d.kind, table, got, want))
	}
	return nil
}
