package kafka

import (
	"context"
	"net"
	"sync"
	"time"
)

const dialTimeout = 10 * time.Second

// idleTimeoutConn turns a read deadline into a limit on the time without data. The client allows ten seconds for a whole response, so it
// would give up a large record on a slow link, and fetch it again for ever.
type idleTimeoutConn struct {
	net.Conn

	mu      sync.Mutex
	timeout time.Duration // not positive if there is no deadline, or one that is meant to interrupt
}

func dialWithIdleTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &idleTimeoutConn{Conn: conn}, nil
}

func (c *idleTimeoutConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.timeout > 0 {
		_ = c.Conn.SetReadDeadline(time.Now().Add(c.timeout)) // if it is closed, the next read says so
	}
	return count, err
}

func (c *idleTimeoutConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timeout = time.Until(deadline)
	return c.Conn.SetReadDeadline(deadline)
}

func (c *idleTimeoutConn) SetDeadline(deadline time.Time) error {
	if err := c.SetReadDeadline(deadline); err != nil {
		return err
	}
	return c.SetWriteDeadline(deadline)
}
