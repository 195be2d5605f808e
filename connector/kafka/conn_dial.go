package kafka

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// dialer opens the connections of all our clients. It replaces the errors that point to a wrong setting, so that a client
// returns them at once. A client retries a network error until its deadline, and then reports only the timeout.
type dialer struct {
	peer    tlsfiles.Peer
	usesTLS bool
	// answered is set once any broker has answered. After that, a closed connection does not suggest a wrong TLS setting.
	answered atomic.Bool
}

func newDialer(settings config.Kafka) (*dialer, error) {
	peer := tlsfiles.Peer{Name: "Kafka", AddressKey: "kafka.brokers", TLSKey: "kafka.tls", Files: settings.TLS.Files()}
	_, err := peer.Load()
	return &dialer{peer: peer, usesTLS: settings.UsesTLS()}, err
}

func (d *dialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := d.open(ctx, address)
	if err != nil {
		return nil, d.explain(address, err)
	}
	return &firstReadConn{Conn: conn, dialer: d, address: address}, nil
}

// open puts TLS above the idle timeout, so that every byte on the wire counts as activity.
func (d *dialer) open(ctx context.Context, address string) (net.Conn, error) {
	if !d.usesTLS {
		return dialWithIdleTimeout(ctx, "tcp", address)
	}
	settings, err := d.peer.Load()
	if err != nil {
		return nil, err
	}
	settings.ServerName, _, err = net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	conn, err := dialWithIdleTimeout(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secured := tls.Client(conn, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

// explain is for an error from before a connection's first answer. A broker closes the connection on a client that speaks
// the wrong protocol, but so does a proxy whose broker is down. That error is therefore transient, and names both causes.
func (d *dialer) explain(address string, err error) error {
	closed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if !closed || d.answered.Load() {
		return d.peer.Explain(err)
	}
	cause := "it wants TLS (set kafka.tls.enabled to true)"
	if d.usesTLS {
		cause = "it does not speak TLS (name a TLS listener in kafka.brokers, or remove kafka.tls)"
	}
	return fmt.Errorf("the broker at %s closed the connection without an answer: it is down, or %s", address, cause)
}

// tlsAlert begins what a TLS server answers to plain text. A client would take it for the size of a response of 336 MiB.
var tlsAlert = []byte{21, 3}

// firstReadConn explains a failure of a connection's first read. That is also where TLS 1.3 refuses a client certificate.
type firstReadConn struct {
	net.Conn
	dialer   *dialer
	address  string
	answered bool
}

func (c *firstReadConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	switch {
	case c.answered:
	case count == 0:
		return 0, c.dialer.explain(c.address, err)
	case bytes.HasPrefix(buffer[:count], tlsAlert):
		return 0, change.Blocking("Kafka wants TLS at "+c.address,
			"set kafka.tls.enabled to true, or kafka.tls.ca_file if its authority is a private one")
	default:
		c.answered = true
		c.dialer.answered.Store(true)
	}
	return count, err
}
