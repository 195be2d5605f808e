// Package batcher merges like requests to a server. Any request costs it milliseconds, which add up over hundreds of tables.
package batcher

import (
	"context"
	"sync"
	"time"
)

const (
	// tripSeats keeps a query far below ClickHouse's max_query_size.
	tripSeats = 200
	// longestBoarding keeps a request that hangs from holding up the next.
	longestBoarding = 200 * time.Millisecond
)

// Shuttle lets the callers that come while a request is under way share the next one. Nothing is cached: each answer is
// newer than its question.
type Shuttle[Q, A any] struct {
	mu     sync.Mutex
	latest *trip[Q, A]
}

type trip[Q, A any] struct {
	questions []Q
	left      bool

	back   chan struct{}
	answer A
	err    error
}

// Ride returns the answer to all of a trip's questions, which must not be changed. The first caller sends them.
func (s *Shuttle[Q, A]) Ride(ctx context.Context, question Q, send func([]Q) (A, error)) (answer A, err error) {
	s.mu.Lock()
	previous := s.latest
	if previous != nil && !previous.left && len(previous.questions) < tripSeats {
		previous.questions = append(previous.questions, question)
		s.mu.Unlock()
		select {
		case <-previous.back:
			return previous.answer, previous.err
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
	own := &trip[Q, A]{questions: []Q{question}, back: make(chan struct{})}
	s.latest = own
	s.mu.Unlock()

	if previous != nil {
		select {
		case <-previous.back:
		case <-time.After(longestBoarding):
		}
	}
	s.mu.Lock()
	own.left = true
	s.mu.Unlock()
	defer close(own.back)
	own.answer, own.err = send(own.questions)
	return own.answer, own.err
}

// ByKey has a shuttle for each of a few kinds of request.
type ByKey[K comparable, Q, A any] struct {
	mu       sync.Mutex
	shuttles map[K]*Shuttle[Q, A]
}

// Of returns a key's shuttle.
func (b *ByKey[K, Q, A]) Of(key K) *Shuttle[Q, A] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shuttles == nil {
		b.shuttles = map[K]*Shuttle[Q, A]{}
	}
	if b.shuttles[key] == nil {
		b.shuttles[key] = new(Shuttle[Q, A])
	}
	return b.shuttles[key]
}
