// Package clients opens all that a config names (Kafka, the registry and the target), for the worker and for every command.
package clients

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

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
	if fault, ok := errors.AsType[*change.Fault](err); ok && fault.Class != change.Transient {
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
	Target   writer.Writer
	Traits   writer.Traits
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

// Open does not connect yet, so its error matches ErrConfig. The pool may be nil.
func Open(settings *config.Config, log *slog.Logger, pool *pgxpool.Pool) (s *Clients, err error) {
	s = &Clients{Config: settings}
	if s.Registry, err = openRegistry(settings.SchemaRegistry); err != nil {
		return nil, unusable(err)
	}
	if s.Target, err = openTarget(settings, log, pool); err != nil {
		return nil, unusable(err)
	}
	if s.Kafka, err = kafka.NewCluster(settings.Kafka, min(int64(settings.Memory)/64, 16<<20)); err != nil {
		s.Target.Close()
		return nil, unusable(err)
	}
	s.Traits, s.Notes = s.Target.Traits(), notes.Store{Target: s.Target}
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
	s.Target.Close()
}

// TableOf returns the table that the config names for a topic. The target may have it in another letter case.
func (s *Clients) TableOf(topic string) writer.Name {
	schema, table := s.Config.TableFor(topic).Route(topic)
	return writer.Name{Schema: schema, Table: table}
}

// NamesTable reports whether the config gives a topic's table itself, rather than a pattern.
func (s *Clients) NamesTable(topic string) bool {
	return !strings.Contains(s.Config.TableFor(topic).Name, "{")
}

// Route says how a topic is written to a table.
func (s *Clients) Route(topic string, table writer.Name, partitions int) writer.Route {
	settings := s.Config.TableFor(topic)
	return writer.Route{
		Topic: topic, Table: table, Partitions: partitions, Append: settings.Mode == "append", SoftDeletes: settings.Deletes == "soft" && settings.Mode != "append",
		CreateWith: settings.CreateWith, UpsertSQL: settings.SQL.Upsert, DeleteSQL: settings.SQL.Delete, IgnoreDeletes: settings.Deletes == "ignore",
	}
}

// NewDecoder returns a decoder for comparing a topic's records with its table. warn may be nil.
func (s *Clients) NewDecoder(topic string, warn func(column, message string)) *decode.Decoder {
	options := s.decoderOptions(topic)
	options.Warn, options.InferTypes = warn, true // old records may have columns that the table has since lost
	return decode.New(options)
}

// NewPruneDecoder is like [Site.NewDecoder], but finds the suspicions that a worker's would.
func (s *Clients) NewPruneDecoder(topic string) *decode.Decoder {
	options := s.decoderOptions(topic)
	options.InferTypes, options.FindsSuspicions = true, true
	return decode.New(options)
}

// NewProbeDecoder returns a decoder that blocks where a worker's would, and stores nothing.
func (s *Clients) NewProbeDecoder(topic string) *decode.Decoder {
	return decode.New(s.decoderOptions(topic))
}

// NewWorkerDecoder returns a decoder whose changes will be written, and which stores what it learns of the topic.
func (s *Clients) NewWorkerDecoder(topic string, warn func(column, message string)) *decode.Decoder {
	options := s.decoderOptions(topic)
	options.Warn, options.Applies, options.Memory = warn, true, topicMemory{Clients: s, topic: topic, applies: true}
	return decode.New(options)
}

func (s *Clients) decoderOptions(topic string) decode.Options {
	options := s.Config.TableFor(topic).DecoderOptions()
	options.Registry, options.Memory = s.Registry, topicMemory{Clients: s, topic: topic}
	return options
}

// DecodeWaiting decodes a record, and waits for its schemas and notes if they have to be fetched. An error that is no
// fault is the registry's or the target's.
func DecodeWaiting(ctx context.Context, stream *decode.Stream, record *kgo.Record, version uint64, c *change.Change) error {
	if c.Op = change.Skip; record.Attrs.IsControl() {
		return nil
	}
	for {
		err := stream.DecodeVersioned(record, version, c)
		unknown, isUnknown := errors.AsType[*decode.UnknownSchema](err)
		pending, isPending := errors.AsType[*decode.Pending](err)
		switch {
		case isUnknown:
			err = unknown.Fetch(ctx)
		case isPending:
			err = pending.Run(ctx)
		default:
			return AsFault(err)
		}
		if err != nil {
			return err
		}
	}
}

// AsFault blames the record for an error of decoding or encoding that has no class.
func AsFault(err error) error {
	if _, classed := errors.AsType[*change.Fault](err); classed || err == nil {
		return err
	}
	return &change.Fault{Class: change.BadRecord, Cause: err.Error()}
}
