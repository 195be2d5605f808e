package harness

import (
	"net"
	"sync/atomic"
	"testing"
)

// Proxy stands between workers and one of the test's servers.
type Proxy struct {
	Address string
	// Away makes it hang up on every new connection.
	Away atomic.Bool

	listener net.Listener
}

// NewProxy calls relay for each connection, and closes both of its ends when relay returns.
func NewProxy(t testing.TB, server string, relay func(client, server net.Conn)) *Proxy {
	t.Helper()
	p, err := StartProxy(server, relay)
	Must(t, err)
	t.Cleanup(p.Close)
	return p
}

// Close takes no more connections.
func (p *Proxy) Close() { _ = p.listener.Close() }

// StartProxy is [NewProxy] outside a test.
func StartProxy(server string, relay func(client, server net.Conn)) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener}
	serve := func(client net.Conn) {
		defer client.Close()
		if p.Away.Load() {
			return
		}
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		relay(client, upstream)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return p, nil
}
