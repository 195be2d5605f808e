package worker_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// newProxy passes requests on unchanged, and replies through relay. A connection ends when relay returns.
func newProxy(t *testing.T, server string, relay func(client io.Writer, server io.Reader)) *harness.Proxy {
	return harness.NewProxy(t, server, func(client, server net.Conn) {
		go func() {
			relayAll(server, client)
			_ = server.Close()
		}()
		relay(client, server)
	})
}

func relayAll(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// commitLoser relays PostgreSQL's replies, but hangs up on one session in place of telling it of its next commit.
type commitLoser struct {
	victim atomic.Uint32 // a backend's process id
	lost   atomic.Bool
}

func (c *commitLoser) relay(client io.Writer, server io.Reader) {
	const headerBytes = 5 // a type, and a length that counts itself
	replies := bufio.NewReader(server)
	var session uint32
	for {
		header, err := replies.Peek(headerBytes)
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(replies, message); err != nil {
			return
		}
		kind, body := message[0], message[headerBytes:]
		if kind == 'K' {
			session = binary.BigEndian.Uint32(body)
		}
		if kind == 'C' && string(body) == "COMMIT\x00" && session == c.victim.Load() {
			c.lost.Store(true)
			return
		}
		if _, err := client.Write(message); err != nil {
			return
		}
	}
}
