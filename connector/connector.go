// Package connector runs Tailrace inside a Go program: [LoadConfig] reads a config file, and [Run] replicates as it says.
//
// This is the only package of the module whose API is promised to stay compatible.
package connector

import (
	"context"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/backends"
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/heal"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/connector/verify"
)

// What the errors of this package match, with [errors.Is].
var (
	// ErrConfig means that the config has mistakes, or names something that cannot be used.
	ErrConfig = exit.ErrConfig
	// ErrBlocked means that a drain finished what it could, but a bad record or a block holds up the rest.
	ErrBlocked = exit.ErrBlocked
	// ErrUnreachable means that a drain waited for Kafka or the target for longer than [Options.Patience].
	ErrUnreachable = exit.ErrUnreachable
)

// Config is a checked config.
type Config struct {
	settings *config.Config
}

// LoadConfig reads a YAML file and the environment. Its error lists every mistake.
func LoadConfig(path string) (*Config, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return &Config{settings}, nil
}

// MemoryBytes is the config's `memory`. Run keeps its own buffers well below it, but does not limit the Go runtime. To do that,
// call runtime/debug.SetMemoryLimit.
func (c *Config) MemoryBytes() int64 { return int64(c.settings.Memory) }

// NewLogger returns a logger with the config's format and level.
func (c *Config) NewLogger(out io.Writer) *slog.Logger { return c.settings.Log.NewLogger(out) }

// Options are the settings of a run that come from the program and not from the config file. The zero value is usable.
type Options struct {
	// Logger defaults to the config's, on standard error.
	Logger *slog.Logger
	// Drain ends the run once all that was in the topics at its start is written, by any worker of the group, and this
	// worker has healed what it can.
	Drain bool
	// Patience is how long a drain waits for Kafka or the target. It defaults to a minute.
	Patience time.Duration
	// Progress is called a few times a second and once at the end, from one goroutine of Run's own. It must return quickly.
	Progress func(Progress)
	// Version is shown in the metrics.
	Version string
	// Pool, if set, is used in place of connections to target.url, which must be PostgreSQL's. Run takes up to
	// target.connections + 1 of its connections at a time, leaves no setting on them, and never closes it.
	Pool *pgxpool.Pool
}

// Progress is the state of a run at one moment.
type Progress struct {
	// Written counts this worker's changes that the target has acknowledged.
	Written int64
	// Lag is the offsets still to be applied: in this worker's partitions or, in a drain, by the whole group.
	Lag int64
	// Total is the Lag with which a drain began, and 0 in any other run.
	Total int64
	// State is a sentence for people: what the worker is doing, or why it is waiting.
	State string
}

// Run replicates until ctx ends, waiting out every outage and block. It then writes what it holds, commits, leaves the
// group and returns nil. A drain returns nil only if it is complete.
func Run(ctx context.Context, c *Config, options Options) error {
	settings, log := c.settings, options.Logger
	if log == nil {
		log = c.NewLogger(os.Stderr)
	}
	store, err := clients.OpenSpill(settings.Spill)
	if err != nil {
		return err
	}
	store.KeepInMemory(math.MaxInt64)
	if settings.Spill.Threshold >= 0 {
		store.KeepInMemory(min(int64(settings.Spill.Threshold), int64(settings.Memory)/8))
	}
	servers, err := clients.Open(settings, backends.Opener{Log: log, Pool: options.Pool})
	if err != nil {
		return err
	}
	defer servers.Close()

	listener, err := listen(ctx, settings.HTTP.Listen, log)
	if err != nil {
		return exit.Refuse("http.listen: "+err.Error(), "choose another address; port 0 picks a free one")
	}
	checker := preflight.New(servers)
	checker.Log = log
	setup := worker.Options{
		Clients: servers, Checker: checker, Spill: store, Log: log,
		Metrics: monitor.NewMetrics(options.Version, store), Health: &monitor.Health{StuckAfter: monitor.StuckAfter},
	}
	server := monitor.Serve(listener, setup.Metrics, setup.Health, settings.HTTP.Profiling)
	defer func() { _ = server.Close() }() // it serves nothing that could be lost
	log.Info("listening", "address", listener.Addr().String())

	if options.Drain {
		setup.DrainPatience = time.Minute
		if options.Patience > 0 {
			setup.DrainPatience = options.Patience
		}
	}
	if options.Progress != nil {
		setup.Progress = func(p observer.Progress) { options.Progress(Progress(p)) }
	}
	operator := admin.Operator{Clients: servers, Checker: checker}
	setup.Truncater = verify.Truncater{Operator: operator, Spill: store}
	if servers.Source != nil {
		healer := heal.Start(ctx, heal.Options{Operator: operator, Spill: store, Log: log, Metrics: setup.Metrics})
		defer healer.Close()
		setup.Healer = healer
	}
	return worker.Run(ctx, setup)
}

// listen falls back to a free port only from the default address, so that a second worker on the same machine needs no extra config.
func listen(ctx context.Context, address string, log *slog.Logger) (net.Listener, error) {
	var network net.ListenConfig
	if address != "" {
		return network.Listen(ctx, "tcp", address)
	}
	listener, err := network.Listen(ctx, "tcp", config.DefaultListen)
	if err != nil {
		log.Warn("the default http.listen is taken, so a free port is used", "cause", err.Error())
		return network.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	return listener, nil
}
