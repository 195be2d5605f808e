// Package preflight finds what can be known before changes flow. `check`, `setup` and the worker all ask it, so they agree.
//
// Where a topic stands:
//
//	survey.go       its positions, and whether its log is intact
//	start.go        first positions                    presume.go      positions from Kafka alone
//	topicids.go     positions without a topic id       compaction.go   what compaction has cost
//
// Its table:
//
//	routes.go       which table it feeds               feeders.go      who else feeds that table
//	partitioned.go  a table and its partition          sourcetable.go  several source tables in one topic
//	truncate.go     truncates of a shared table
//
// Its columns:
//
//	sample.go       shapes, from records               bind.go         a shape and its table
//	history.go      the shapes so far                  review.go       a shape against that history
//	backfill.go     added columns                      added.go        the same, for `tailrace backfill`
//	swap.go         swapped columns                    stale.go        other changes that alter older rows
//	refill.go       changes that are replayed
//
// What is hidden:
//
//	hidden.go       stores it                          exposure.go     blocks what would expose it
//	hiding.go       rules that match no column         strays.go       rules that match no topic
//
// Suspect marks:
//
//	suspect.go      raises and describes them          losses.go       late first starts, and deleted topics
//	snapshot.go     snapshots over rows                twins.go        one snapshot in two topics
//	replaced.go     a table restored alone
//
// For commands:
//
//	check.go        all findings at once               foresee.go      the review, for check
//	setup.go        what to create                     remedies.go     the ways out that are commands
package preflight

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Checker is safe for concurrent use.
type Checker struct {
	Clients *clients.Clients
	// Log hears of the suspect marks that are raised.
	Log      *slog.Logger
	hiding   hidingState
	unstored unstoredSourceTables
}

func New(s *clients.Clients) *Checker {
	return &Checker{Clients: s, Log: slog.New(slog.DiscardHandler), hiding: newHidingState(s.Config)}
}

// Topic is all that has been found out about one topic.
type Topic struct {
	Name string
	// Kafka is nil if the topic does not exist.
	Kafka *kafka.Topic
	// Route has the table's name as the target spells it, and Columns are the table's, if it exists.
	Route   writer.Route
	Columns []change.Column
	// Positions are the stored ones and those that have been chosen, by partition, and Start says where they come from.
	Positions map[int32]offsets.Position
	Start     string
	Findings  change.Findings
	// Breaks are the changes to logs, by partition. LostTable says that earlier rows went to a table which is not this one.
	Breaks    map[int32]Break
	LostTable bool
	Paused    bool
	// Marks are the suspect marks that stand. Only Inspect and Check read them.
	Marks []notes.Mark
	// Compactions say what compaction has removed, by partition.
	Compactions map[int32]notes.Compaction

	outage error
	// foundEmpty says that a first start has seen no row in the table.
	foundEmpty bool
	// readBlock is the block, if any, that kept a first start from seeing whether the table has rows.
	readBlock change.Finding
}

// Break is how a log has changed under its position, and the nearest offset that it has.
type Break struct {
	Kind          offsets.Break
	NearestOffset int64
}

// Err returns why no change of the topic can flow now, or nil.
func (t *Topic) Err() error {
	if fault, ok := faultIn(t.Findings.Err()); ok {
		if t.Paused && len(t.Findings.Of(change.Block)) == 1 {
			fault.Reason = change.Paused
		}
		return fault
	}
	return t.outage
}

// Outage returns the outage, if any, that has kept the probe from finishing.
func (t *Topic) Outage() error { return t.outage }

// addError takes a fault as a block, and any other error as passing. It reports whether there was neither.
func (t *Topic) addError(err error) bool {
	if change.ReasonOf(err) == change.TableVanished {
		err = Vanished(t.Name)
	}
	if fault, ok := faultIn(err); ok {
		t.Findings = t.Findings.With(fault.Finding())
	} else if err != nil {
		t.outage = err
	}
	return err == nil
}

// logs returns nothing unless Kafka has described the topic in full.
func (t *Topic) logs() map[offsets.Partition]offsets.Log {
	logs := map[offsets.Partition]offsets.Log{}
	if t.Kafka != nil && t.Kafka.Err == nil {
		for number, log := range t.Kafka.Logs {
			logs[offsets.Partition{Topic: t.Name, Number: int32(number)}] = log
		}
	}
	return logs
}

func faultIn(err error) (*change.Fault, bool) {
	fault := change.Lasting(err)
	return fault, fault != nil
}

func sorted(topics map[string]*Topic) []*Topic {
	var list []*Topic
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		list = append(list, topics[name])
	}
	return list
}

// forEach looks at a few topics at a time, and gives each look a deadline.
func (p *Checker) forEach(ctx context.Context, topics map[string]*Topic, look func(context.Context, *Topic) error) {
	var group errgroup.Group
	group.SetLimit(p.Clients.Target.Traits.ProbesAtOnce)
	// One outage is not waited out for every topic in turn.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	for _, topic := range topics {
		group.Go(func() error {
			if topic.addError(context.Cause(ctx)) {
				lookContext, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				if err := look(lookContext, topic); !topic.addError(err) && errors.Is(lookContext.Err(), context.DeadlineExceeded) {
					giveUp(err)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // errors are kept with their topics
}
