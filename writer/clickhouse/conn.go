package clickhouse

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	_ "time/tzdata" // the driver will not connect without the server's time zone, and an image may have no database of them

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-cdc/tailrace/writer"
)

// parseURL refuses unknown parameters, so that one such as sslmode cannot seem to secure a connection that it does not.
func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		return nil, errors.New("target.url is not usable: write clickhouse://user@host:8123/database, with special characters percent-encoded")
	}
	parameters := address.Query()
	caFile := parameters.Get("ca_file")
	parameters.Del("ca_file")
	if len(parameters) > 0 || (caFile != "" && !isSecure(address)) {
		return nil, errors.New("target.url: for TLS use the scheme clickhouses:// or https://, whose only parameter is ca_file; " +
			"settings belong in the user's profile")
	}
	return address, nil
}

// CAFile returns a URL's parameter ca_file. It returns "" if there is none, or if [New] would refuse the URL.
func CAFile(text string) string {
	address, err := parseURL(text)
	if err != nil {
		return ""
	}
	return address.Query().Get("ca_file")
}

// openDriver names no database to the driver, which would refuse to connect while that is missing.
func openDriver(address *url.URL, options writer.Options) (driver.Conn, error) {
	settings := &driver.Options{
		Addr:     []string{net.JoinHostPort(address.Hostname(), portOf(address))},
		Protocol: driver.HTTP, DialTimeout: 10 * time.Second, ReadTimeout: time.Hour, // every call has its own deadline
		Settings: plainAnswers,
		// A write may read and insert at once, and the rest of the worker needs a connection too.
		MaxOpenConns: 2*options.Connections + 4, MaxIdleConns: options.Connections + 2,
		TransportFunc: func(transport *http.Transport) (http.RoundTripper, error) {
			transport.IdleConnTimeout = 2 * time.Second // below any server's keep-alive, so that the server never closes first
			signed := login{next: transport, options: options, inURL: address.User}
			if options.TLS != nil {
				signed.next = options.TLS.Transport(transport)
			}
			return signed, nil
		},
	}
	if isSecure(address) {
		settings.TLS = &tls.Config{} // tells the driver the scheme; options.TLS replaces it in the transport
	}
	return driver.Open(settings)
}

func portOf(address *url.URL) string {
	if port := address.Port(); port != "" {
		return port
	}
	return map[string]string{"clickhouse": "8123", "clickhouses": "8443", "http": "8123", "https": "8443"}[address.Scheme]
}

func isSecure(address *url.URL) bool { return strings.HasSuffix(address.Scheme, "s") }

// credentials returns the user and the password as they are now.
func credentials(o writer.Options, inURL *url.Userinfo) (user, password string, err error) {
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
	next    http.RoundTripper
	options writer.Options
	inURL   *url.Userinfo
}

func (l login) RoundTrip(request *http.Request) (*http.Response, error) {
	user, password, err := credentials(l.options, l.inURL)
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
	return l.next.RoundTrip(request)
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (l login) CloseIdleConnections() { (&http.Client{Transport: l.next}).CloseIdleConnections() }
