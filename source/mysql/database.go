package mysql

import (
	"context"
	"database/sql"
	"time"

	"github.com/tailrace-cdc/tailrace/source"
)

const (
	maxConnections = 4
	maxIdleTime    = time.Minute
)

type database struct {
	connector *connector
	pool      *sql.DB
}

// New does not connect yet.
func New(options source.Options) (source.Database, error) {
	connector, err := newConnector(options)
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	pool.SetConnMaxIdleTime(maxIdleTime)
	return &database{connector: connector, pool: pool}, nil
}

func (d *database) Slots(context.Context) ([]source.Slot, error) { return nil, nil }

func (d *database) Close() { _ = d.pool.Close() }

// transact runs body in a read-only transaction, and classes its error.
func (d *database) transact(ctx context.Context, body func(*sql.Tx) error) error {
	tx, err := d.pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err == nil {
		defer func() { _ = tx.Rollback() }() // nothing can be lost
		err = body(tx)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return classify(err)
}

// forEachRow scans each row of a query's result into some variables, and then calls visit.
func forEachRow(ctx context.Context, tx *sql.Tx, query string, parameters, into []any, visit func() error) error {
	rows, err := tx.QueryContext(ctx, query, parameters...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}
