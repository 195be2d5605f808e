package kafka

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// dialer opens the connections of all our clients. It gives them a refusal as a fault, which they pass on at once: an
// error of the network they would retry until only the deadline was left to tell of.
type dialer struct {
	peer    tlsfiles.Peer
	usesTLS bool
	// answered is set once a broker has. From then on, one that hangs up is taken to be going down.
	answered atomic.Bool
}

func newDialer(settings config.Kafka) (*dialer, error) {
	d := &dialer{usesTLS: settings.UsesTLS(), peer: tlsfiles.Peer{Name: "Kafka", AddressKey: "kafka.brokers", TLSKey: "kafka.tls", Files: settings.TLS.Files()}}
	_, err := d.peer.Load()
	return d, err
}

func (d *dialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := d.open(ctx, address, d.usesTLS)
	if err != nil {
		return nil, d.explain(address, err)
	}
	return &newConn{Conn: conn, dialer: d, address: address}, nil
}

// open puts TLS above the patient connection, so that every byte on the wire counts as a sign of life.
func (d *dialer) open(ctx context.Context, address string, withTLS bool) (net.Conn, error) {
	if !withTLS {
		return dialPatiently(ctx, "tcp", address)
	}
	settings, err := d.peer.Load()
	if err != nil {
		return nil, err
	}
	if settings.ServerName, _, err = net.SplitHostPort(address); err != nil {
		return nil, err
	}
	conn, err := dialPatiently(ctx, "tcp", address)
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

// explain is for errors from before a broker's first answer.
func (d *dialer) explain(address string, err error) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case !hungUp || d.answered.Load():
	case d.usesTLS && speaksPlainly(address):
		return change.Blocking("Kafka does not speak TLS at "+address, "name a TLS listener in kafka.brokers, or remove kafka.tls")
	case !d.usesTLS && d.speaksTLS(address):
		return wantsTLS(address)
	}
	return d.peer.Explain(err)
}

func wantsTLS(address string) error {
	return change.Blocking("Kafka wants TLS at "+address, "set kafka.tls.enabled to true, or kafka.tls.ca_file if its authority is a private one")
}

// tlsAlert begins what a TLS server answers to plain text. A client would take it for the size of a response of 336 MiB.
var tlsAlert = []byte{21, 3}

// newConn looks at a connection's first read, which is also where TLS 1.3 tells that it refuses our certificate.
type newConn struct {
	net.Conn
	dialer   *dialer
	address  string
	answered bool
}

func (c *newConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	switch {
	case c.answered:
	case count == 0:
		return 0, c.dialer.explain(c.address, err)
	case bytes.HasPrefix(buffer[:count], tlsAlert):
		return 0, wantsTLS(c.address)
	default:
		c.answered = true
		c.dialer.answered.Store(true)
	}
	return count, err
}
