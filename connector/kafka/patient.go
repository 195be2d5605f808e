package kafka

import (
	"context"
	"net"
	"sync"
	"time"
)

const dialTimeout = 10 * time.Second

// patientConn makes a read's deadline a limit on silence. The client allows ten seconds for a whole response, so it
// would give up a large record on a slow link, and fetch it again for ever.
type patientConn struct {
	net.Conn

	mu       sync.Mutex
	patience time.Duration // not positive if there is no deadline, or one that is meant to interrupt
}

func dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &patientConn{Conn: conn}, nil
}

func (c *patientConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.patience > 0 {
		_ = c.Conn.SetReadDeadline(time.Now().Add(c.patience)) // if it is closed, the next read says so
	}
	return count, err
}

func (c *patientConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.patience = time.Until(deadline)
	return c.Conn.SetReadDeadline(deadline)
}

func (c *patientConn) SetDeadline(deadline time.Time) error {
	if err := c.SetReadDeadline(deadline); err != nil {
		return err
	}
	return c.SetWriteDeadline(deadline)
}
