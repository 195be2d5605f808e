package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

const (
	connectTimeout = 10 * time.Second
	// silenceTimeout ends a call to a server that has stopped answering.
	silenceTimeout = 2 * time.Minute
)

// sessionSettings keep the server's defaults from changing a result. MySQL alone runs /*!8...*/, and MariaDB alone /*M!...*/.
var sessionSettings = []string{
	"SET NAMES utf8mb4",
	"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
	"SET time_zone = '+00:00', sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, completion_type = 0" +
		", sql_mode = 'ALLOW_INVALID_DATES'" + // a key may be such a date
		", max_sort_length = 16384" + // a key on a prefix is sorted, and may be longer than the default
		", lock_wait_timeout = 5" +
		// With a cache, asking for a table's size would write to the server's dictionary.
		" /*!80003 , information_schema_stats_expiry = 0 */" +
		// Past these limits, a lookup of many keys would scan the table.
		" /*!80003 , range_optimizer_max_mem_size = 67108864 */ /*M!100318 , in_predicate_conversion_threshold = 0 */",
}

// sslMode means what it does in PostgreSQL's URLs.
type sslMode string

const (
	sslDisable    sslMode = "disable"
	sslPrefer     sslMode = "prefer"
	sslRequire    sslMode = "require"
	sslVerifyFull sslMode = "verify-full"
)

// These errors quote nothing, since any part of a mistyped URL may be a password.
var (
	errBadURL       = errors.New("source.url is not usable: write mysql://user@host:3306/database, with special characters percent-encoded")
	errBadParameter = errors.New("source.url: the only parameter for MySQL and MariaDB is sslmode, " +
		"which is disable, prefer, require or verify-full; put certificates under source.tls")
)

// connector reads the login and the certificates again for each connection.
type connector struct {
	options  source.Options
	user     *url.Userinfo
	host     string
	port     int
	database string
	sslMode  sslMode
}

func newConnector(options source.Options) (*connector, error) {
	address, err := url.Parse(options.URL)
	if err != nil || address.Hostname() == "" || address.Fragment != "" {
		return nil, errBadURL
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), "3306"), 10, 16)
	if err != nil {
		return nil, errBadURL
	}
	mode, isGiven := strings.CutPrefix(cmp.Or(address.RawQuery, "sslmode=prefer"), "sslmode=")
	if !isGiven || !slices.Contains([]sslMode{sslDisable, sslPrefer, sslRequire, sslVerifyFull}, sslMode(mode)) {
		return nil, errBadParameter
	}
	c := &connector{
		options: options, user: address.User, host: address.Hostname(), port: int(port),
		database: strings.TrimPrefix(address.Path, "/"), sslMode: sslMode(mode),
	}
	if options.TLS != nil && options.TLS.HasFiles() {
		c.sslMode = sslVerifyFull
	}
	return c, nil
}

func (*connector) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	var logged lastError
	config.Logger = &logged
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := openSession(ctx, config)
	if cause := logged.Load(); cause != nil && errors.Is(err, mysql.ErrInvalidConn) {
		err = *cause
	}
	if err != nil && c.options.TLS != nil {
		err = c.options.TLS.Explain(err)
	}
	return conn, err
}

// config leaves the driver's defaults, under which it sends no local file and takes one statement at a time.
func (c *connector) config() (config *mysql.Config, err error) {
	config = mysql.NewConfig()
	config.Addr, config.DBName = net.JoinHostPort(c.host, strconv.Itoa(c.port)), c.database
	config.ReadTimeout, config.WriteTimeout = silenceTimeout, silenceTimeout
	config.ConnectionAttributes = "program_name:tailrace"
	config.AllowFallbackToPlaintext = c.sslMode == sslPrefer
	config.AllowCleartextPasswords = c.sslMode == sslVerifyFull // as PAM, LDAP and AWS IAM logins need
	password, _ := c.user.Password()
	config.User, err = secretOr(c.options.Username, c.user.Username())
	if err != nil {
		return nil, err
	}
	if config.User == "" {
		return nil, change.Blocking("source.url names no user", "write it as mysql://USER@HOST/DATABASE, or set source.username")
	}
	config.Passwd, err = secretOr(c.options.Password, password)
	if err != nil {
		return nil, err
	}
	config.TLS, err = c.tlsConfig()
	if err != nil {
		return nil, err
	}
	return config, config.Apply(mysql.TinyInt1IsBool(false))
}

func secretOr(read func() (string, error), otherwise string) (string, error) {
	if read == nil {
		return otherwise, nil
	}
	return read()
}

func (c *connector) tlsConfig() (*tls.Config, error) {
	switch {
	case c.sslMode == sslDisable:
		return nil, nil
	case c.sslMode == sslVerifyFull && c.options.TLS != nil:
		return c.options.TLS.Load()
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.sslMode != sslVerifyFull}, nil
}

func openSession(ctx context.Context, config *mysql.Config) (driver.Conn, error) {
	dialer, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	conn, err := dialer.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range sessionSettings {
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, statement, nil); err != nil {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// lastError is the driver's logger. The driver only logs why a connection broke, such as a refused client certificate.
type lastError struct{ atomic.Pointer[error] }

func (l *lastError) Print(parts ...any) {
	for _, part := range parts {
		if err, ok := part.(error); ok {
			l.Store(&err)
		}
	}
}
