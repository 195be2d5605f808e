package kafka

import (
	"context"
	"sync"
	"time"
)

// issuerTimeout leaves a request that waits for credentials the time to tell why they have not come.
const issuerTimeout = 8 * time.Second

// noCredentials is a passing failure of their issuer. It hides its cause from the client, which would take that for a
// broker's, and try the others until its deadline.
type noCredentials string

func (n noCredentials) Error() string { return string(n) }

// lease keeps credentials that expire, for all connections.
type lease[T any] struct {
	fetch func(context.Context) (credentials T, expiry time.Time, err error)

	mu              sync.Mutex
	held            T
	renewAt, expiry time.Time
}

// get renews credentials in the last quarter of their life, and makes do with the old ones while that fails.
func (l *lease[T]) get(ctx context.Context) (T, error) {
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

func (l *lease[T]) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt, l.expiry = time.Time{}, time.Time{}
}
