package kafka

import (
	"context"
	"sync"
	"time"
)

// issuerTimeout is shorter than a Kafka request's timeout, so that the issuer's error is the one reported.
const issuerTimeout = 8 * time.Second

// issuerError is a transient failure to get credentials. It wraps no cause, because the client would take a network
// error for a broker's, and try the other brokers until its deadline.
type issuerError string

func (n issuerError) Error() string { return string(n) }

// credentialCache keeps credentials that expire, for all connections.
type credentialCache[T any] struct {
	fetch func(context.Context) (credentials T, expiry time.Time, err error)

	mu              sync.Mutex
	held            T
	renewAt, expiry time.Time
}

// get renews credentials in the last quarter of their life, and keeps using the old ones while that fails.
func (l *credentialCache[T]) get(ctx context.Context) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Before(l.renewAt) {
		return l.held, nil
	}
	ctx, cancel := context.WithTimeout(ctx, issuerTimeout)
	defer cancel()
	fresh, expiry, err := l.fetch(ctx)
	if err == nil {
		l.held, l.renewAt, l.expiry = fresh, now.Add(expiry.Sub(now)/4*3), expiry
	} else if left := time.Until(l.expiry); left > 0 {
		l.renewAt = time.Now().Add(left / 4) // or each connection would wait for an issuer that does not answer
		return l.held, nil
	}
	return fresh, err
}

func (l *credentialCache[T]) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt, l.expiry = time.Time{}, time.Time{}
}
