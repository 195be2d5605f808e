package kafka

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// connectErrorLifetime is longer than a client waits between two attempts.
const connectErrorLifetime = 15 * time.Second

// connectErrors keeps a client's latest login or TLS error. The client itself retries such a fetch for ever, in silence.
type connectErrors struct {
	login login

	mu     sync.Mutex
	newest error
	broker int32
	at     time.Time
}

func (r *connectErrors) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, unavailable := errors.AsType[issuerError](err)
	err = r.login.classify(err)
	if unavailable || change.ClassOf(err) == change.Blocked {
		r.newest, r.broker, r.at = err, broker.NodeID, time.Now()
	} else if err == nil && (broker.NodeID == r.broker || r.broker < 0) { // seeds have negative ids, and are seldom dialed again
		r.newest = nil
	}
}

// Refusal says why the consumer cannot open a connection, if that is for its login or for TLS.
func (c *Consumer) Refusal() error {
	r := c.connectErrors
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > connectErrorLifetime {
		return nil
	}
	return r.newest
}
