package pgclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/writer"
)

// Login says how to reach a server. Its fields mean what those of [writer.Options] do.
type Login struct {
	Side               Side
	URL                string
	Username, Password func() (string, error)
	TLS                writer.TLS
}

// Side has the words that differ between the target and the source.
type Side struct {
	// section is the config's, and noun is what messages call the database.
	section, noun   string
	applicationName string
	ifNoDatabase    string
}

// The sides.
var (
	Target = Side{"target", "the database", "tailrace", "create the database, or correct target.url"}
	Source = Side{"source", "the source", "tailrace source", "correct the database's name in source.url"}
)

// PoolConfig returns the settings of a pool that logs in afresh for each connection.
func (l Login) PoolConfig(connections int) (*pgxpool.Config, error) {
	config, err := l.Side.parseURL(l.URL)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(connections)
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error { return l.renew(&conn.Config) }
	return config, nil
}

// Close does not wait long for a server that has stopped answering.
func Close(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// parseURL also reads the files that the URL names.
func (s Side) parseURL(address string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(address)
	if err == nil && config.ConnConfig.RuntimeParams["hostaddr"] != "" && isSocketFolder(config.ConnConfig.Host) {
		// The URL has no host, and the default one would be reached without TLS.
		config, err = pgxpool.ParseConfig(withParameter(address, "host", config.ConnConfig.RuntimeParams["hostaddr"]))
	}
	if err != nil {
		// pgx's message quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New(s.section + ".url is not usable: write postgres://user@host:5432/database, " +
			"with special characters percent-encoded, and check its parameters and the files that they name")
	}
	conn := &config.ConnConfig.Config
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	if err := honourClientParameters(conn); err != nil {
		return nil, fmt.Errorf("%s.url: %w", s.section, err)
	}
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], s.applicationName)
	return config, nil
}

// renew parses the URL again, which reads the files that it names, and lays the other options over it.
func (l Login) renew(conn *pgconn.Config) error {
	address, secured := l.URL, l.TLS != nil && l.TLS.HasFiles()
	if l.Username != nil {
		user, err := l.Username()
		if err != nil {
			return err
		}
		address = withParameter(address, "user", user)
	}
	if secured {
		address = withParameter(address, "sslmode", "verify-full")
	}
	fresh, err := l.Side.parseURL(address)
	if err != nil {
		return err
	}
	*conn = fresh.ConnConfig.Config
	if l.Password != nil {
		conn.Password, err = l.Password()
		if err != nil {
			return err
		}
	}
	if !secured {
		return nil
	}
	files, err := l.TLS.Load()
	if err != nil {
		return err
	}
	for _, attempt := range attempts(conn) {
		if attempt != nil { // a Unix socket has no TLS
			attempt.RootCAs, attempt.GetClientCertificate = files.RootCAs, files.GetClientCertificate
		}
	}
	return nil
}

func withParameter(address, name, value string) string {
	address = strings.TrimRight(address, "?&")
	_, rest, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(rest, "@/"); end >= 0 && rest[end] == '@' {
		rest = rest[end:] // pgx, like libpq, allows a ? in the password
	}
	separator := "?"
	if strings.Contains(rest, "?") {
		separator = "&"
	}
	return address + separator + name + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

// attempts returns the TLS settings of each way to connect that is tried, and nil for one in plain text.
func attempts(conn *pgconn.Config) []*tls.Config {
	all := []*tls.Config{conn.TLSConfig}
	for _, fallback := range conn.Fallbacks {
		all = append(all, fallback.TLSConfig)
	}
	return all
}
