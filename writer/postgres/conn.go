package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// errBadURL stands for pgx's message, which quotes the URL, and cannot always find the password in a malformed one.
var errBadURL = errors.New("target.url is not usable: write postgres://user@host:5432/database, " +
	"with special characters percent-encoded, and check its parameters and the files that they name")

func newPool(options writer.Options) (*pgxpool.Pool, error) {
	config, err := parseURL(options.URL)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(options.Connections) + 1 // one more serves everything but writes
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error { return renewLogin(&conn.Config, options) }
	return pgxpool.NewWithConfig(context.Background(), config)
}

// parseURL also reads the files that the URL names.
func parseURL(address string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(address)
	if err == nil && config.ConnConfig.RuntimeParams["hostaddr"] != "" && isSocketFolder(config.ConnConfig.Host) {
		// The URL has no host, and the default one would be reached without TLS.
		config, err = pgxpool.ParseConfig(withParameter(address, "host", config.ConnConfig.RuntimeParams["hostaddr"]))
	}
	if err != nil {
		return nil, errBadURL
	}
	conn := &config.ConnConfig.Config
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	if err := honourClientParameters(conn); err != nil {
		return nil, err
	}
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "tailrace")
	return config, nil
}

// renewLogin parses the URL again, which reads the files that it names, and lays the other options over it.
func renewLogin(conn *pgconn.Config, o writer.Options) error {
	address, secured := o.URL, o.TLS != nil && o.TLS.HasFiles()
	if o.Username != nil {
		user, err := o.Username()
		if err != nil {
			return err
		}
		address = withParameter(address, "user", user)
	}
	if secured {
		address = withParameter(address, "sslmode", "verify-full")
	}
	fresh, err := parseURL(address)
	if err != nil {
		return err
	}
	*conn = fresh.ConnConfig.Config
	if o.Password != nil {
		conn.Password, err = o.Password()
		if err != nil {
			return err
		}
	}
	if !secured {
		return nil
	}
	files, err := o.TLS.Load()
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

// explainTLS blocks on a refused handshake, unless the URL allows plain text: then that has failed for another reason.
func (t *target) explainTLS(err error) error {
	failure, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok || slices.Contains(attempts(failure.Config), nil) {
		return err
	}
	if strings.Contains(failure.Error(), "server refused TLS connection") {
		return change.Blocking("the database does not speak TLS",
			"set ssl = on at the server, or remove target.tls and the sslmode in target.url")
	}
	if t.options.TLS == nil {
		return err
	}
	return t.options.TLS.Explain(err)
}
