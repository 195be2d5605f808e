package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/connector"
)

func TestPostgresRunsInAProgramOnItsPool(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 2)
	i.insert(0, 0, 3000)
	i.insert(1, 3000, 3005)
	away := s.proxyTarget(relayAll) // so that only the pool leads to the database
	away.Away.Store(true)
	config, err := connector.LoadConfig(s.config.Write(t))
	must(t, err)

	settings, err := pgxpool.ParseConfig(s.target.URL)
	must(t, err)
	settings.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), settings)
	must(t, err)
	defer pool.Close()
	session := func() (text string) {
		must(t, pool.QueryRow(t.Context(), "SELECT string_agg(name || setting, ' ' ORDER BY name) FROM pg_settings").Scan(&text))
		return text
	}
	before := session()

	var written int64
	options := connector.Options{Pool: pool, Drain: true, Logger: slog.New(slog.DiscardHandler),
		Progress: func(p connector.Progress) { written = p.Written }}
	must(t, connector.Run(t.Context(), config, options))
	i.check()
	equal(t, "the changes written", written, 3005)
	equal(t, "the session's settings", session(), before)

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	options.Drain = false
	go func() { ended <- connector.Run(ctx, config, options) }()
	i.insert(1, 3005, 3010)
	s.catchUp()
	cancel()
	must(t, <-ended)
	i.check()

	s.config["target.url"] = "clickhouse://" + away.Address + "/replica"
	config, err = connector.LoadConfig(s.config.Write(t))
	must(t, err)
	equal(t, "a pool beside ClickHouse being a mistake", errors.Is(connector.Run(t.Context(), config, options), connector.ErrConfig), true)
}
