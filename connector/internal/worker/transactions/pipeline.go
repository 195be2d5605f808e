package transactions

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// Options are what a pipeline runs on.
type Options struct {
	Services  *decoding.Services
	Directory *Directory
	// Group is the worker's place in the consumer group, through which offsets are committed.
	Group   *kafka.Consumer
	Log     *slog.Logger
	Metrics *monitor.Metrics
	// Prefix is the connector's topic.prefix.
	Prefix string
	// TopicsAtStart are those that existed when the worker began.
	TopicsAtStart map[string]bool
	// MemoryBytes is the pipeline's share of `memory`.
	MemoryBytes int64
}

// Pipeline replicates one connector's topics.
type Pipeline struct {
	Options
	status  atomic.Pointer[Status]
	written atomic.Int64
	stop    context.CancelFunc
	done    chan struct{}

	// The rest belongs to the pipeline's goroutine, and outlives its sessions.
	overrides map[offsets.Partition]map[int64]intake.Override
	// mostEvents, if not 0, is how many events of a released transaction the next write may have.
	mostEvents int
	// logged has the problems and findings that have been logged, and have not ended.
	logged   map[change.Fault]bool
	findings map[string]change.Findings
	opening  jobs.Retry
}

// Start starts a pipeline, which runs until it is stopped.
func Start(ctx context.Context, options Options) *Pipeline {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Pipeline{
		Options: options, stop: stop, done: make(chan struct{}), overrides: map[offsets.Partition]map[int64]intake.Override{},
		logged: map[change.Fault]bool{}, findings: map[string]change.Findings{},
	}
	go p.run(ctx)
	return p
}

// Stop has the pipeline finish its running write, and commit. It does not wait for that.
func (p *Pipeline) Stop() { p.stop() }

// Done is closed once the pipeline has ended.
func (p *Pipeline) Done() <-chan struct{} { return p.done }

// Written counts the changes that the target has acknowledged.
func (p *Pipeline) Written() int64 { return p.written.Load() }

// Status is what the observer is shown of a pipeline. It never changes.
type Status struct {
	Topics         []observer.Topic
	MemoryBytes    int64
	Waits          []jobs.Retry
	WaitsForTarget bool
	// Stage is what the pipeline is waiting for.
	Stage monitor.Stage
}

// Status returns the newest, which is empty until the pipeline has found its topics.
func (p *Pipeline) Status() *Status {
	if status := p.status.Load(); status != nil {
		return status
	}
	return &Status{}
}

// errReadAgain ends a session whose records must be decoded differently.
var errReadAgain = errors.New("the records must be read again")

func (p *Pipeline) run(ctx context.Context) {
	defer close(p.done)
	for ctx.Err() == nil {
		s := newSession(ctx, p)
		err := s.run(ctx)
		switch {
		case ctx.Err() != nil, errors.Is(err, errReadAgain):
		case change.ReasonOf(err) == change.Stale && s.hasOpened:
			p.Log.Info("starting again from the stored positions", "connector", p.Prefix, "cause", err.Error())
			p.Metrics.Retry(change.Transient)
		default:
			s.jobs.Record(&p.opening, "the connector's topics", err)
			s.showStatus()
			select {
			case <-time.After(time.Until(p.opening.At)):
			case <-ctx.Done():
			}
		}
		s.close()
	}
}

func (p *Pipeline) override(id offsets.Partition, offset int64, override intake.Override) {
	if p.overrides[id] == nil {
		p.overrides[id] = map[int64]intake.Override{}
	}
	p.overrides[id][offset] = override
}

// Of a pipeline's memory, events that wait get this much, and so do a fold and its result each. Fetches get a sixteenth each.
func (p *Pipeline) pendingBudget() int64 { return p.MemoryBytes / 6 }
func (p *Pipeline) foldBudget() int64    { return p.MemoryBytes / 12 }
