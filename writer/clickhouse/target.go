// Package clickhouse writes changes to ClickHouse, over HTTP.
//
// There are no transactions here, so nothing fences a write. Instead every row carries the version of its record, and
// a ReplacingMergeTree keeps the highest: a replay, or a worker that wakes up with old rows in hand, changes nothing.
// Positions are stored afterwards, all of a round in one insert, and there too the highest counts.
package clickhouse

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // the driver will not connect without the server's time zone, and an image may have no database of them

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/batcher"
)

// Options configure a writer.
type Options struct {
	// URL has the scheme clickhouse, clickhouses, http or https, and the database as its path.
	URL string
	// Username and Password, if set, are asked for each request, and override the URL's.
	Username, Password func() (string, error)
	// TLS names files that are read for each request.
	TLS tlsfiles.Files
	// Group is the consumer group whose positions are read and moved.
	Group string
	// CreateTables and Evolve allow the writer to create missing tables, and to add and widen the columns of others.
	CreateTables, Evolve bool
	// Decimal is the column for a decimal of unknown size, as in decimal(38,9), or "" for the default.
	Decimal string
	// Connections is how many writes run at once.
	Connections int
	// Log hears of the tables that are created, and of rows that are not where their events say.
	Log *slog.Logger
}

type target struct {
	conn     driver.Conn
	options  Options
	user     string
	database string
	decimal  decimalSize
	synced   atomic.Bool // the replica has once had all positions
	deadLetterMu  sync.Mutex  // held from counting dead letters to adding one

	tables  tableReader[relation]
	columns tableReader[column]
	sourceReads tableReader[sourceRow]
	sourceWrites   batcher.Batcher[sourceRow, struct{}]

	databases  sharedQuery[relation]
	nameLimits sharedQuery[struct{ Limit int }]

	positionReads batcher.Batcher[struct{}, map[offsets.Partition]positionRow]
	// sawNotesTable spares each write of notes a look at the catalog.
	sawNotesTable atomic.Bool
	noteReads     batcher.Batcher[string, []noteRow]
	noteWrites    batcher.Batcher[[]noteRow, struct{}]

	mu     sync.Mutex
	server *server // nil until it has answered
}

// New returns a writer. It does not connect yet.
func New(options Options) (writer.Target, error) {
	address, err := url.Parse(options.URL)
	if err != nil || address.Hostname() == "" {
		return writer.Target{}, errors.New("target.url is not usable: write clickhouse://user@host:8123/database, with special characters percent-encoded")
	}
	user, _, err := options.credentials(address.User)
	if err != nil {
		return writer.Target{}, err
	}
	files, err := tlsFiles(address, options.TLS)
	if err != nil {
		return writer.Target{}, fmt.Errorf("target.url: %w", err)
	}
	decimal, err := parseDecimalSize(options.Decimal)
	if err != nil {
		return writer.Target{}, err
	}
	// No database is named to the driver: it would refuse to connect while that is missing.
	settings := &driver.Options{
		Protocol: driver.HTTP, DialTimeout: 10 * time.Second, ReadTimeout: time.Hour, // every call has its own deadline
		Settings: plainAnswers,
		// A write may read and insert at once, and the rest of the worker needs a connection too.
		MaxOpenConns: 2*options.Connections + 4, MaxIdleConns: options.Connections + 2,
		TransportFunc: func(transport *http.Transport) (http.RoundTripper, error) {
			transport.IdleConnTimeout = 2 * time.Second // below any server's keep-alive, so that it never closes first
			return login{tlsfiles.Database(files).Transport(transport), options, address.User}, nil
		},
	}
	if isSecure(address) {
		settings.TLS = &tls.Config{} // only tells the driver the scheme; the transport has its own
	}
	settings.Addr = []string{net.JoinHostPort(address.Hostname(), portOf(address))}
	conn, err := driver.Open(settings)
	if err != nil {
		return writer.Target{}, err
	}
	t := &target{conn: conn, options: options, database: strings.Trim(address.Path, "/"), user: user, decimal: decimal}
	if t.database == "" {
		t.database = "default"
	}
	return t.roles(), nil
}

// These types give the target's state one role each, since the roles' methods share names.
type (
	positionStore   struct{ target *target }
	sourceStore     struct{ target *target }
	deadLetterStore struct{ target *target }
	noteStore       struct{ target *target }
)

func (t *target) roles() writer.Target {
	return writer.Target{
		Writer: t, Catalog: t, Columns: t, Auditor: t, Traits: t.traits(),
		Positions: positionStore{t}, Sources: sourceStore{t}, DeadLetters: deadLetterStore{t}, Notes: noteStore{t},
	}
}

func portOf(address *url.URL) string {
	if port := address.Port(); port != "" {
		return port
	}
	return map[string]string{"clickhouse": "8123", "clickhouses": "8443", "http": "8123", "https": "8443"}[address.Scheme]
}

// tlsFiles refuses unknown parameters, so that one such as sslmode cannot seem to secure a connection that it does not.
func tlsFiles(address *url.URL, given tlsfiles.Files) (tlsfiles.Files, error) {
	parameters := address.Query()
	caFile := parameters.Get("ca_file")
	if parameters.Del("ca_file"); len(parameters) > 0 || (caFile != "" && !isSecure(address)) {
		return given, errors.New("for TLS use the scheme clickhouses:// or https://, whose only parameter is ca_file; settings belong in the user's profile")
	}
	if caFile == "" {
		return given, nil
	}
	given.CAFile = caFile
	_, err := tlsfiles.Database(given).Load()
	return given, err
}

func isSecure(address *url.URL) bool { return strings.HasSuffix(address.Scheme, "s") }

// credentials returns the user and the password as they are now.
func (o Options) credentials(inURL *url.Userinfo) (user, password string, err error) {
	user = inURL.Username()
	password, _ = inURL.Password()
	if o.Username != nil {
		user, err = o.Username()
	}
	if o.Password != nil && err == nil {
		password, err = o.Password()
	}
	return cmp.Or(user, "default"), password, err
}

// login signs each request itself, because the driver would keep the first password for ever.
type login struct {
	*tlsfiles.Transport
	options Options
	inURL   *url.Userinfo
}

func (l login) RoundTrip(request *http.Request) (*http.Response, error) {
	user, password, err := l.options.credentials(l.inURL)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	if err := addAttachment(request); err != nil {
		return nil, err
	}
	for _, header := range []string{"X-ClickHouse-User", "X-ClickHouse-Key", "X-ClickHouse-SSL-Certificate-Auth"} {
		request.Header.Del(header)
	}
	request.SetBasicAuth(user, password)
	return l.Transport.RoundTrip(request)
}

func (t *target) Close() { _ = t.conn.Close() } // nothing is pending on it

func (t *target) traits() writer.Traits {
	return writer.Traits{Versioned: true, ProbesAtOnce: 32, Label: t.label, ForgetSource: t.forgetSourceStatement}
}

// resolve puts a table without a database of its own into the URL's.
func (t *target) resolve(name writer.Name) writer.Name {
	if name.Schema == "" {
		name.Schema = t.database
	}
	return name
}
