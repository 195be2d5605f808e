package decode

import (
	"context"
	"sync/atomic"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Memory is what the target knows of a topic, beyond the life of one decoder. A decoder never calls it while decoding,
// but returns a [Pending] error that does.
type Memory interface {
	// Columns returns those that the topic's table has now.
	Columns(ctx context.Context) ([]change.Column, error)
	// Sightings returns where the fields of the topic's plain rows first appeared.
	Sightings(ctx context.Context) ([]change.Sighting, error)
	// NoteSighting stores a sighting. Unless that is required, it does not block for want of a place to store it.
	NoteSighting(ctx context.Context, sighting change.Sighting, required bool) error
	// NoteProof stores what answers the suspicions that have it as their Unless.
	NoteProof(ctx context.Context, proof string) error
}

// Pending is the error of a record that can be decoded once the target has been asked or told something.
type Pending struct {
	what string
	run  func(context.Context) error
	// then takes in the result, on the decoder's goroutine.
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

// await returns the error that has the record decoded again, after run and then.
func (s *Stream) await(what string, run func(context.Context) error, then func()) error {
	s.pending = &Pending{what: what, run: run, then: then}
	return s.pending
}

// settle takes in the result of what the stream has waited for.
func (s *Stream) settle() error {
	if !s.pending.done.Load() {
		return s.pending
	}
	s.pending.then()
	s.pending = nil
	return nil
}
