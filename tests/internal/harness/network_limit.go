package harness

import (
	"io"
	"net"
	"net/url"
	"sync/atomic"
)

// LimitingProxy is a proxy that stops a worker in the middle of a large write: no connection carries more than so many bytes.
type LimitingProxy struct {
	*Proxy
	// URL leads to the database through the proxy.
	URL     string
	reached atomic.Bool
}

// StartLimitingProxy returns a proxy in front of a database, which must be closed.
func StartLimitingProxy(targetURL string, passedBytes int64) (*LimitingProxy, error) {
	address, err := url.Parse(targetURL)
	if err != nil {
		return nil, err
	}
	d := &LimitingProxy{}
	d.Proxy, err = StartProxy(address.Host, func(client, server net.Conn) {
		go func() { _, _ = io.Copy(client, server) }()
		if _, err := io.CopyN(server, client, passedBytes); err == nil {
			d.reached.Store(true)
			_, _ = io.Copy(io.Discard, client) // until the worker dies
		}
	})
	if err != nil {
		return nil, err
	}
	address.Host = d.Address
	d.URL = address.String()
	return d, nil
}

// Reached reports whether a write has got as far as it may.
func (d *LimitingProxy) Reached() bool { return d.reached.Load() }
