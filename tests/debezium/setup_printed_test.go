package debezium_test

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A sourceServer is a source of any kind. It has either postgres or mysql.
type sourceServer struct {
	postgres *pgtest.Database
	mysql    *harness.MySQL
	// url is an administrator's, and schema has the tables.
	url, schema string
}

func postgresSource(t *testing.T) sourceServer {
	db := pgtest.NewDatabase(t)
	return sourceServer{postgres: db, url: db.URL, schema: "public"}
}

func binlogSource(t *testing.T, server *harness.MySQL) sourceServer {
	return sourceServer{mysql: server, url: server.CreateUser(t, "administrator", "ALL ON *.*"), schema: harness.MySQLDatabase}
}

func (s sourceServer) exec(statements string) (err error) {
	if s.postgres != nil {
		_, err = s.postgres.Pool.Exec(context.Background(), statements)
	} else {
		_, err = s.mysql.DB.ExecContext(context.Background(), statements)
	}
	return err
}

// inPostgres returns the source, or for the oracle's sake a copy of a binlog source's tables in a database with that schema.
func (s sourceServer) inPostgres(t *testing.T, schema string, tables ...string) *pgtest.Database {
	if s.postgres != nil {
		return s.postgres
	}
	db := pgtest.NewDatabase(t)
	db.Exec(t, schema)
	for _, table := range tables {
		rows, err := s.mysql.DB.QueryContext(t.Context(), "SELECT * FROM "+table)
		harness.Must(t, err)
		columns, err := rows.Columns()
		harness.Must(t, err)
		_, err = db.Pool.CopyFrom(t.Context(), pgx.Identifier{table}, columns, pgx.CopyFromFunc(func() ([]any, error) {
			if !rows.Next() {
				return nil, rows.Err()
			}
			cells := make([]any, len(columns))
			for i := range cells {
				cells[i] = new(*string)
			}
			return cells, rows.Scan(cells...)
		}))
		harness.Must(t, err)
		harness.Must(t, rows.Close())
	}
	return db
}

// transactionConfig is for a worker that applies whole transactions of a connector's tables.
func (s sourceServer) transactionConfig(t *testing.T, prefix, targetURL string) harness.Config {
	config := harness.NewConfig(harness.Kafka(t), targetURL, prefix+"."+s.schema+".*")
	config["target.consistency"] = "transaction"
	return config
}

// captureAsPrinted runs the SQL that `tailrace source` prints, and then a connector with its config and these settings. The tables'
// topics get three partitions. A nil connect stands for the shared one.
func (s sourceServer) captureAsPrinted(t *testing.T, connect *harness.Connect, settings map[string]string) *harness.PrintedConnector {
	t.Helper()
	config := s.transactionConfig(t, harness.UniqueName("source"), "postgres://127.0.0.1/unused")
	config["source.url"] = strconv.Quote(s.url)
	printed := harness.PrintSource(t, config)
	harness.Must(t, s.exec(printed.SQL))
	user := printed.Settings["database.user"]
	if s.postgres != nil {
		t.Cleanup(func() { s.postgres.Exec(t, fmt.Sprintf("DROP OWNED BY %s; DROP ROLE %[1]s", user)) })
	}
	if signals := settings["signal.data.collection"]; signals != "" {
		harness.Must(t, s.exec("GRANT INSERT ON "+signals+" TO "+user))
	}
	printed.Connect, printed.Settings["topic.creation.default.partitions"] = connect, "3"
	maps.Copy(printed.Settings, settings)
	return printed.Start(t, s.postgres)
}
