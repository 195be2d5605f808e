// Package backends opens the target that a config names. No other package imports the PostgreSQL or the ClickHouse writer.
//
// It is not a promised API; only package connector is.
package backends

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/clickhouse"
	"github.com/tailrace-cdc/tailrace/writer/postgres"
)

// Open does not connect yet. The pool may be nil.
func Open(settings *config.Config, log *slog.Logger, pool *pgxpool.Pool) (writer.Target, error) {
	target := settings.Target
	url, err := target.URL.Reveal()
	if err != nil {
		return writer.Target{}, err
	}
	files := target.TLS.Files()
	if _, err := tlsfiles.Database(files).Load(); err != nil {
		return writer.Target{}, err
	}
	options := writer.Options{
		URL: url, TLS: tlsfiles.Database(files), Group: settings.Kafka.Group, Connections: target.Connections, Log: log,
		CreateTables: target.Create, Evolve: target.Evolve,
	}
	if target.Username.IsSet() {
		options.Username = func() (string, error) { return target.Username.Reread("target.username") }
	}
	if target.Password.IsSet() {
		options.Password = func() (string, error) { return target.Password.Reread("target.password") }
	}
	if !target.IsClickHouse() {
		return postgres.New(options, postgres.Settings{StateSchema: target.StateSchema, Triggers: target.Triggers, Pool: pool})
	}
	if pool != nil {
		return writer.Target{}, errors.New("target.url is ClickHouse's, and the program has passed a pool of connections to PostgreSQL")
	}
	if caFile := clickhouse.CAFile(url); caFile != "" {
		files.CAFile = caFile
		options.TLS = tlsfiles.Database(files)
		if _, err := options.TLS.Load(); err != nil {
			return writer.Target{}, fmt.Errorf("target.url: %w", err)
		}
	}
	return clickhouse.New(options, clickhouse.Settings{Decimal: target.Decimal})
}
