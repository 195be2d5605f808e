package decode

import (
	"context"
	"sync/atomic"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Memory is what the target stores about a topic, so that it outlives one decoder. Decoding never calls it, but returns a
// [Pending] error that does.
type Memory interface {
	// Columns returns those that the topic's table has now.
	Columns(ctx context.Context) ([]change.Column, error)
	// Sightings returns where the fields of the topic's plain rows first appeared.
	Sightings(ctx context.Context) ([]change.Sighting, error)
	// NoteSighting stores a sighting. If the target has nowhere to store it, that is an error only if required is set.
	NoteSighting(ctx context.Context, sighting change.Sighting, required bool) error
	// NoteProof stores a proof, which withdraws the suspicions that name it as their Unless.
	NoteProof(ctx context.Context, proof string) error
}

// Pending is the error of a record that can be decoded after a read from the target or the source, or a write to the target.
type Pending struct {
	what string
	run  func(context.Context) error
	// then applies the result, on the decoder's goroutine.
	then func()
	done atomic.Bool
}

func (p *Pending) Error() string { return p.what }

// Run does what the record waits for. It may be called on any goroutine, and again after a failure.
func (p *Pending) Run(ctx context.Context) error {
	err := p.run(ctx)
	p.done.Store(err == nil)
	return err
}

// await returns a [Pending]. The caller calls its Run, and the next Decode calls then.
func (s *Stream) await(what string, run func(context.Context) error, then func()) error {
	s.pending = &Pending{what: what, run: run, then: then}
	return s.pending
}

// resume applies the result of the pending work, or returns that work again if it has not succeeded.
func (s *Stream) resume() error {
	if !s.pending.done.Load() {
		return s.pending
	}
	s.pending.then()
	s.pending = nil
	return nil
}
