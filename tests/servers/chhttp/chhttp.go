// Package chhttp queries ClickHouse over plain HTTP for the tests, the oracle and the benchmark, which must not depend
// on the driver that they check.
package chhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// A Client is the address of a database, as clickhouse://user:password@host:port/name with the server's HTTP port.
// The scheme clickhouses means HTTPS. Parameters become settings of every query.
type Client string

// The server closes idle connections, and a POST that meets one would fail.
var unpooled = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Open runs a statement and returns its output. An INSERT reads its rows from data, which is otherwise nil.
// The server holds the output back until the statement has ended, so that a late error is never taken for rows.
func (c Client) Open(ctx context.Context, sql string, data io.Reader) (io.ReadCloser, error) {
	address, err := url.Parse(string(c))
	if err != nil || (address.Scheme != "clickhouse" && address.Scheme != "clickhouses") {
		return nil, errors.New("a ClickHouse URL must look like clickhouse://default@localhost:8123/default")
	}
	settings := address.Query()
	settings.Set("wait_end_of_query", "1")
	if database := strings.TrimPrefix(address.Path, "/"); database != "" {
		settings.Set("database", database)
	}
	if data == nil {
		data = strings.NewReader(sql)
	} else {
		settings.Set("query", sql)
	}
	address.Scheme = strings.Replace(address.Scheme, "clickhouse", "http", 1)
	address.Path, address.RawPath, address.RawQuery = "/", "", settings.Encode()

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), data)
	if err != nil {
		return nil, err
	}
	response, err := unpooled.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		message, err := io.ReadAll(response.Body)
		return nil, errors.Join(fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(message)), err)
	}
	return response.Body, nil
}

// Bytes runs a statement and returns its whole output.
func (c Client) Bytes(ctx context.Context, sql string) ([]byte, error) {
	output, err := c.Open(ctx, sql, nil)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	return io.ReadAll(output)
}

// Text runs a statement and returns its output, tab-separated unless it names a format, without the last newline.
func (c Client) Text(ctx context.Context, sql string) (string, error) {
	output, err := c.Bytes(ctx, sql)
	return strings.TrimSuffix(string(output), "\n"), err
}

// Exec runs statements one after another, and stops at the first that fails.
func (c Client) Exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := c.Bytes(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

var nameEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`")

// Quote spells a name as an identifier.
func Quote(name string) string { return "`" + nameEscapes.Replace(name) + "`" }
