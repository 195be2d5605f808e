package postgres

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

const (
	maxConnections = 4
	// answerTimeout ends a call whose server has gone silent, and so cannot enforce its own timeouts.
	answerTimeout = 90 * time.Second
)

type database struct {
	pool  *pgxpool.Pool
	login pgclient.Login

	mu sync.Mutex
	// relations has the last description of each table.
	relations map[source.Name]*relation
	// furthestLSN is the furthest position that a call has seen. One address may lead to several standbys.
	furthestLSN uint64
}

// New does not connect yet.
func New(options source.Options) (source.Database, error) {
	login := pgclient.Login{
		Side: pgclient.Source, URL: options.URL, Username: options.Username, Password: options.Password, TLS: options.TLS,
	}
	config, err := login.PoolConfig(maxConnections)
	if err != nil {
		return nil, err
	}
	config.MaxConnIdleTime = time.Minute
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // leaves no named statement behind
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &database{pool: pool, login: login, relations: map[source.Name]*relation{}}, nil
}

func (d *database) Close() { pgclient.Close(d.pool) }

// beginSQL asks for READ COMMITTED, because a snapshot that is older than a table's lock sees a rewritten table as empty.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY;
	SET LOCAL statement_timeout = '60s'; SET LOCAL lock_timeout = '5s'; SET LOCAL idle_in_transaction_session_timeout = '60s';
	SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off; SET LOCAL jit = off;`

// transact runs one read-only transaction with further settings, and gives its error a class.
func (d *database) transact(ctx context.Context, settings string, run func(context.Context, pgx.Tx) error) error {
	bounded, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err := pgx.BeginTxFunc(bounded, d.pool, pgx.TxOptions{BeginQuery: beginSQL + settings}, func(tx pgx.Tx) error {
		return run(bounded, tx)
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return errors.New("the source has not answered within " + answerTimeout.String())
	}
	return d.classify(err)
}

// list runs a query in a transaction of its own. Its columns are the fields of T.
func list[T any](ctx context.Context, d *database, sql string) (items []T, err error) {
	err = d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, sql)
		items, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	})
	return items, err
}

func (d *database) Server(ctx context.Context) (source.Server, error) {
	config := d.pool.Config().ConnConfig
	server := source.Server{Kind: source.PostgreSQL, Host: config.Host, Port: int(config.Port)}
	err := d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT current_setting('server_version'), current_database(), current_user, pg_is_in_recovery()").
			Scan(&server.Version, &server.Database, &server.User, &server.IsStandby)
	})
	server.Version, _, _ = strings.Cut(server.Version, " ") // a distribution adds its name
	return server, err
}

func (d *database) Slots(ctx context.Context) ([]source.Slot, error) {
	return list[source.Slot](ctx, d, `SELECT slot_name, plugin, active, wal_status IS NOT DISTINCT FROM 'lost',
			coalesce(confirmed_flush_lsn - '0/0', 0)::bigint
		FROM pg_replication_slots WHERE slot_type = 'logical' AND database = current_database() ORDER BY slot_name`)
}

func quote(names ...string) string { return pgx.Identifier(names).Sanitize() }
