package preflight

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// callTimeout is how long a server may take over one topic, or over one question about all of them.
const callTimeout = 20 * time.Second

// Inspection says where topics stand, and whether their logs can be read on from there.
type Inspection struct {
	Topics map[string]*Topic
	Stored map[offsets.Partition]writer.Stored

	// Deleted has the marks of the topics that a glob asks for and that are gone. Only Inspect and Check read them.
	Deleted map[string]notes.Mark

	checker *Checker
	clients *clients.Clients
	// all has every topic that the config asks for, and atStart those that were there when the process began.
	all     map[string]*kafka.Topic
	atStart map[string]bool
	// starts are the first positions that have been chosen, and refusals say why others could not be.
	starts   map[offsets.Partition]offsets.Position
	refusals map[*Topic]error
	// searchesTables allows a search through whole tables for hidden values, which only `check` can afford.
	searchesTables bool
}

func (p *Checker) newInspection() *Inspection { return &Inspection{checker: p, clients: p.Clients} }

// LoadTopics surveys topics that a worker is about to read, and stores first positions where there are none. The survey is
// never nil, and has the stored positions as soon as they could be read.
func (p *Checker) LoadTopics(ctx context.Context, topics []string, atStart map[string]bool) (*Inspection, error) {
	s := p.newInspection()
	s.atStart = atStart
	findings, err := p.Clients.Target.Catalog.CheckState(ctx)
	if err == nil {
		err = findings.Err()
	}
	if err != nil {
		return s, err
	}
	if err := s.read(ctx); err != nil {
		return s, err
	}
	if err := s.adoptTopicIDs(ctx, topics); err != nil {
		return s, err
	}
	if err := s.inspect(ctx, topics); err != nil {
		return s, err
	}
	if err := s.storeStarts(ctx); err != nil {
		return s, err
	}
	p.forEach(ctx, s.Topics, s.refreshWriterNote)
	if err := s.markReplacedTables(ctx); err != nil {
		return s, err
	}
	return s, s.markDuplicateSnapshots(ctx)
}

// Inspect surveys some topics or, if none is named, all that the config asks for. It writes nothing.
func (p *Checker) Inspect(ctx context.Context, topics ...string) (*Inspection, error) {
	s := p.newInspection()
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	all := s.assumeStartNow()
	if len(topics) == 0 {
		topics = slices.Concat(all, p.Clients.Config.Kafka.NamedTopics()) // one that is named and missing is a block
	}
	err := s.inspect(ctx, topics)
	s.noteRefusals()
	if err != nil {
		return s, err
	}
	return s, s.readMarks(ctx)
}

// assumeStartNow has the survey see topics as a worker would that started now, and returns their names.
func (s *Inspection) assumeStartNow() []string {
	s.atStart = map[string]bool{}
	for name := range s.all {
		s.atStart[name] = true
	}
	return slices.Collect(maps.Keys(s.all))
}

// read takes the positions before the logs, so that a log which only grows can never look too short.
func (s *Inspection) read(ctx context.Context) (err error) {
	s.Stored, err = s.clients.Target.Positions.Load(ctx)
	if err != nil {
		return err
	}
	s.all, err = s.clients.Kafka.Topics(ctx)
	return err
}

// inspect writes nothing.
func (s *Inspection) inspect(ctx context.Context, names []string) error {
	s.list(names)
	if err := s.readCompactions(ctx); err != nil {
		return err
	}
	if err := s.checkLogs(ctx); err != nil {
		return err
	}
	s.findTables(ctx)
	return s.chooseStarts(ctx)
}

func (s *Inspection) list(names []string) {
	s.Topics = map[string]*Topic{}
	for _, name := range names {
		t := &Topic{Name: name, Kafka: s.all[name], Positions: map[int32]offsets.Position{}}
		if t.Kafka == nil {
			t.addError(change.Blocking("the topic does not exist", "create it, or remove it from kafka.topics"))
		} else {
			t.addError(t.Kafka.Err)
		}
		for id := range t.logs() {
			if stored, ok := s.Stored[id]; ok {
				t.Positions[id.Number], t.Start = stored.Position, startStored
				if stored.Paused != "" && !t.Paused {
					t.Paused = true
					t.addError(paused(name, stored.Paused))
				}
			}
		}
		t.Route = s.clients.Config.Route(name, s.clients.Config.TableOf(name), len(t.logs()))
		s.Topics[name] = t
	}
}

// checkLogs looks at every partition of a topic, whoever owns it, so that all workers block alike.
func (s *Inspection) checkLogs(ctx context.Context) error {
	sameTopic := map[offsets.Partition]offsets.Position{}
	for _, t := range s.Topics {
		for id, log := range t.logs() {
			if position, started := t.Positions[id.Number]; started && position.InTopic(log.TopicID) {
				sameTopic[id] = position
			}
		}
	}
	epochEnds, err := s.clients.Kafka.EpochEnds(ctx, sameTopic)
	for _, t := range s.Topics {
		t.Breaks = map[int32]Break{}
		for _, number := range slices.Sorted(maps.Keys(t.Positions)) {
			id, log, position := offsets.Partition{Topic: t.Name, Number: number}, t.Kafka.Logs[number], t.Positions[number]
			broken := Break{Kind: log.Check(position), NearestOffset: min(max(position.NextOffset, log.StartOffset), log.EndOffset)}
			if end, known := epochEnds[id]; known && position.NextOffset > end {
				broken = Break{Kind: offsets.Truncated, NearestOffset: max(end, log.StartOffset)}
			} else if broken.Kind == offsets.Recreated {
				broken.NearestOffset = log.StartOffset
			}
			fault := changedLog(id, broken.Kind, position, log)
			if known := t.Compactions[number]; broken.Kind == offsets.Intact && known.Loss != "" {
				broken.Kind, fault = offsets.Compacted, compacted(id, known)
			}
			if broken.Kind == offsets.Intact {
				continue
			}
			t.Breaks[number] = broken
			if len(t.Breaks) == 1 {
				t.addError(fault)
			}
		}
	}
	return err
}
