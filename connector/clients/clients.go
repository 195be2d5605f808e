// Package clients holds the connections that a config names (Kafka, the schema registry and the target), for the worker and
// for every command.
package clients

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// The errors that have an exit code of their own.
var (
	ErrConfig      = errors.New("bad config")
	ErrBlocked     = errors.New("blocked, or stopped by a bad record")
	ErrUnreachable = errors.New("unreachable")
)

// Mark makes an error match one of those above, without adding to its text.
func Mark(err, kind error) error { return marked{err, kind} }

// Failure words what a server has answered a command, and gives it its exit code. It returns nil for nil.
func Failure(server string, err error) error {
	if fault := change.Lasting(err); fault != nil {
		return Mark(fmt.Errorf("%w\nhint:  %s", fault, fault.Remedy), ErrBlocked)
	}
	if err != nil {
		return Mark(fmt.Errorf("could not ask %s: %w\nhint:  see that the server is up, and check its address in the config", server, err), ErrUnreachable)
	}
	return nil
}

type marked struct {
	error
	kind error
}

func (m marked) Is(target error) bool { return target == m.kind }

// Clients never changes once it is open, and is safe for concurrent use.
type Clients struct {
	Config   *config.Config
	Kafka    *kafka.Cluster
	Registry *decode.Registry // nil without one
	Target   writer.Target
	Notes    notes.Store
}

// Load reads a config file. Its error matches ErrConfig.
func Load(path string) (*config.Config, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, Mark(err, ErrConfig)
	}
	return settings, nil
}

// NewLogger returns a logger with the config's format and level.
func NewLogger(settings config.Log, out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.Level}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// Open does not connect yet, so its error matches ErrConfig.
func Open(settings *config.Config, openTarget func() (writer.Target, error)) (s *Clients, err error) {
	s = &Clients{Config: settings}
	if s.Registry, err = openRegistry(settings.SchemaRegistry); err != nil {
		return nil, unusable(err)
	}
	if s.Target, err = openTarget(); err != nil {
		return nil, unusable(err)
	}
	if s.Kafka, err = kafka.NewCluster(settings.Kafka, min(int64(settings.Memory)/64, 16<<20)); err != nil {
		s.Target.Writer.Close()
		return nil, unusable(err)
	}
	s.Notes = notes.Store{Target: s.Target.Notes}
	return s, nil
}

// unusable words a mistake that shows only when the files in the config are read.
func unusable(err error) error {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		err = fmt.Errorf("%w\nhint:  %s", err, fault.Remedy)
	}
	return Mark(err, ErrConfig)
}

func (s *Clients) Close() {
	s.Kafka.Close()
	s.Target.Writer.Close()
}
