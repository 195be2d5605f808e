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
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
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

// reportedElsewhere reports whether a failed read can be ignored. A lasting fault, such as a missing privilege, is also
// found by the check of the state tables or of the topic's table, which gives the whole remedy.
func reportedElsewhere(err error) bool { return change.Lasting(err) != nil }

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
			if cause := context.Cause(ctx); cause != nil {
				topic.addError(cause)
				return nil
			}
			lookContext, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			err := look(lookContext, topic)
			topic.addError(err)
			if err != nil && errors.Is(lookContext.Err(), context.DeadlineExceeded) {
				giveUp(err)
			}
			return nil
		})
	}
	_ = group.Wait() // errors are kept with their topics
}

// label spells a table's name as the state tables store it.
func (p *Checker) label(table writer.Name) string { return p.Clients.Target.Traits.Label(table) }
