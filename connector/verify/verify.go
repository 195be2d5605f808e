// Package verify compares tables with what their topics say, and mends them.
//
//	topic.go    a log, its table and its positions       shape.go    a shape, and the table as it is
//	read.go     records to states of keys                trail.go    what records mean for other keys
//	state.go    how a key's states fold into its newest  buckets.go  that fold, in bounded memory
//	verify.go   one topic, from its log to its report    compare.go  states against the table
//	watch.go    which differences hold beside workers    proof.go    which of those the log proves
//	past.go     resets, prunes and the like              doubts.go   what else keeps a table from being equal
//	repair.go   writing states                           fence.go    writing beside workers
//	rewrite.go  the same for the keys of dead letters    report.go   what is found
//	prune.go    whether a table may be pruned            since.go    the log since a time, and its snapshots
//	stale.go    finding and deleting a prune's rows
//	partial.go  rows that leave other columns as they are
package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Options say what to verify, and how.
type Options struct {
	// Topics are all that the config asks for if there are none.
	Topics []string
	Repair bool
	// Progress is called often, and must return quickly.
	Progress func(Progress)
}

// Progress is how far one stage of a topic has come.
type Progress struct {
	Topic, Stage string
	Done, Total  int64
}

// Run verifies topics one after another. Its error has an exit code, and comes with the report of the topics before it.
func Run(ctx context.Context, o admin.Operator, options Options) (*Report, error) {
	result := &Report{Group: o.Clients.Config.Kafka.Group, Topics: []*Topic{}}
	names, err := topicsOf(ctx, o, options.Topics)
	if err != nil {
		return result, err
	}
	store, err := clients.OpenSpill(o.Clients.Config.Spill)
	if err != nil {
		return result, err
	}
	for _, name := range names {
		var a *audit
		err := untilSteady(func() (err error) {
			a = &audit{options: options, store: store, report: a.restart(name, o.Clients.Config.TableOf(name))}
			if a.topic, err = openTopic(ctx, o, name); err != nil {
				return err
			}
			return a.run(ctx)
		})
		if change.Lasting(err) != nil {
			a.report.Problem = report.ProblemOf(err)
		} else if err != nil {
			return result, exit.Failure("Kafka or the target", err)
		}
		if failure := a.report.addMarks(ctx, o); failure != nil {
			return result, exit.Failure("the target", failure)
		}
		a.report.conclude(errors.Is(err, errOwnSQL) && len(options.Topics) == 0)
		result.Topics = append(result.Topics, a.report)
	}
	return result, nil
}

func topicsOf(ctx context.Context, o admin.Operator, named []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, admin.Timeout)
	defer cancel()
	topics, err := o.Clients.Kafka.Topics(ctx)
	if err != nil {
		return nil, exit.Failure("Kafka", err)
	}
	for _, name := range named {
		if topics[name] == nil {
			return nil, exit.Mark(fmt.Errorf("the topic %q does not exist, or kafka.topics does not ask for it\nhint:  `tailrace status` lists the topics", name), exit.ErrConfig)
		}
	}
	if len(named) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	}
	names := slices.AppendSeq(o.Clients.Config.Kafka.NamedTopics(), maps.Keys(topics))
	marked, err := o.Clients.Notes.AllMarks(ctx, "")
	if err != nil {
		return nil, exit.Failure("the target", err)
	}
	for name, marks := range marked { // the topic may have been deleted
		if o.Clients.Config.Kafka.Wants(name) && len(notes.Standing(marks)) > 0 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, exit.Failure("Kafka", change.Blocking("no topic matches kafka.topics, so there is nothing to verify", "correct kafka.topics"))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// untilSteady starts again when a table has been altered, or a position set back, under what was read so far.
func untilSteady(attempt func() error) error {
	for range 4 {
		if err := attempt(); change.ReasonOf(err) != change.Stale {
			return err
		}
	}
	return change.Blocking("the table's columns or the topic's positions keep being changed", "try again once that is over")
}

// audit is the verification of one topic.
type audit struct {
	topic   *topic
	options Options
	store   *spill.Store
	report  *Topic
	// trail is what a reading of the whole log has left.
	trail *trail
	// newest is the last row of the log.
	newest *state
	// waiting have yet to be compared, and unconfirmed ones have differed once.
	waiting, unconfirmed pile
}

// restart returns an empty report, which knows what an earlier attempt has repaired.
func (a *audit) restart(topic string, table writer.Name) *Topic {
	fresh := &Topic{Topic: topic, Table: table.String(), Differences: []Difference{}, Notes: []string{}}
	if a != nil && a.report.Repaired > 0 {
		fresh.note(fmt.Sprintf("%d rows were repaired before a change to the table or to a position made the comparison start again", a.report.Repaired))
	}
	return fresh
}

func (a *audit) run(ctx context.Context) (err error) {
	a.report.Table = a.topic.route.Table.String()
	if len(a.topic.columns) == 0 {
		return a.judgeMissingTable(ctx)
	}
	if a.topic.shared {
		a.report.note("other topics or groups feed the table too, and a key that one of them has written since shows as a difference")
	}
	for shares := []share{everyKey}; len(shares) > 0; shares = shares[1:] {
		smaller, err := a.verifyShare(ctx, shares[0])
		if err != nil {
			return err
		}
		if shares = append(shares, smaller...); len(shares) > 1 {
			if err := retry(ctx, a.topic.followRetention); err != nil {
				return err
			}
		}
	}
	a.report.Records, a.report.Unreadable = a.trail.records, a.trail.unreadableCount
	if err := a.judgeLetters(ctx); err != nil {
		return err
	}
	if a.options.Repair {
		if err := a.clearSkips(ctx); err != nil {
			return err
		}
	}
	err = retry(ctx, func(ctx context.Context) (err error) {
		a.report.TableRows, err = a.topic.clients.Target.Auditor.CountRows(ctx, a.topic.route.Table)
		return err
	})
	if err != nil {
		return err
	}
	if first := a.trail.firstUnreadable; first != nil {
		a.report.note(fmt.Sprintf("%d records cannot be read, as with those that were skipped or are dead letters; the first is %s", a.report.Unreadable, first))
		if a.report.Keys == 0 || (a.newest == nil && a.report.TableRows > 0) { // tombstones alone say nothing of the rows
			return first
		}
	}
	if a.newest != nil && a.newest.binding.lacked != nil { // older records may well have columns that are gone
		return change.Blocking(fmt.Sprintf("the table lacks the columns %q, which the newest record has", a.newest.binding.lacked),
			"add them and run `tailrace verify --repair`, or leave them out with `drop: true`")
	}
	if err := retry(ctx, a.judgeBacklog); err != nil {
		return err
	}
	return a.judgeCoverage()
}

// judgeMissingTable lets a table be missing only if no record has had a row for it.
func (a *audit) judgeMissingTable(ctx context.Context) error {
	trail := a.topic.newTrail()
	r := a.topic.newReader(trail)
	err := a.topic.clients.Kafka.Scan(ctx, a.topic.rangesTo(trail, a.topic.stored), func(record *kgo.Record) (bool, error) {
		if record.Attrs.IsControl() {
			return true, nil
		}
		b, _, err := r.encode(ctx, record, 0)
		if b != nil && r.change.Op != change.Delete && !r.change.SoftDelete {
			err = change.Blocking("the table does not exist, although the topic has rows before its stored positions",
				"to fill it again from the topic: `tailrace offsets reset "+a.topic.name+" --to earliest`")
		}
		return true, err
	})
	if err != nil {
		return err
	}
	a.report.note("the table does not exist, and no row has been written to it")
	if err := a.judgeLetters(ctx); err != nil {
		return err
	}
	if err := retry(ctx, a.judgeBacklog); err != nil {
		return err
	}
	// A side topic, such as that of heartbeats, has no table however far it has been applied.
	if a.report.Unapplied > 0 && trail.distanceTo(a.topic.stored) == 0 {
		return errNothingApplied
	}
	return nil
}

// verifyShare reads the log for some of the keys. If those are too many for the spill folder, it returns smaller shares.
func (a *audit) verifyShare(ctx context.Context, keys share) ([]share, error) {
	all := newBuckets(a.topic, a.store, func(s, next *state) { s.follow(next) })
	defer all.close()
	a.trail = a.topic.newTrail()
	total := a.trail.distanceTo(a.topic.stored)
	err := a.topic.read(ctx, a.trail, a.topic.stored, func(s *state) error {
		if a.trail.records%4096 == 1 {
			a.options.Progress(Progress{a.topic.name, "reading", total - a.trail.distanceTo(a.topic.stored), total})
		}
		if !keys.has(s.id()) {
			return nil
		}
		return all.add(s)
	})
	if errors.Is(err, spill.ErrFull) {
		return keys.split(total, total-a.trail.distanceTo(a.topic.stored))
	} else if err != nil {
		return nil, err
	}
	for i := range all.logs {
		a.options.Progress(Progress{a.topic.name, "comparing", int64(i), int64(len(all.logs))})
		if err := all.fold(i, func(s *state) error { return a.take(ctx, s) }); errors.Is(err, spill.ErrFull) {
			return nil, errNoRoom
		} else if err != nil {
			return nil, err
		}
	}
	if err := a.compareWaiting(ctx); err != nil {
		return nil, err
	}
	return nil, a.judgeUnconfirmed(ctx)
}

// take is given each key's newest state.
func (a *audit) take(ctx context.Context, s *state) error {
	if a.trail.finish(s); s.doubt != nil {
		a.report.count(s)
		return nil
	}
	if !s.deleted() && (a.newest == nil || s.version > a.newest.version) {
		a.newest = s
	}
	if a.waiting.add(s); a.waiting.bytes < a.topic.budget {
		return nil
	}
	return a.compareWaiting(ctx)
}

func (a *audit) compareWaiting(ctx context.Context) error {
	states := a.waiting.take()
	if err := a.topic.compare(ctx, states); err != nil {
		return err
	}
	for _, s := range states {
		if s.differs() {
			a.unconfirmed.add(s)
		} else {
			a.report.count(s)
		}
	}
	if a.unconfirmed.bytes < a.topic.budget/2 {
		return nil
	}
	return a.judgeUnconfirmed(ctx)
}

var errShared = change.Blocking("other topics or groups feed the table too, and a repair could undo what they have written",
	"mend the rows by hand; a shared table can be repaired if its key has a column from $topic")

func (a *audit) judgeUnconfirmed(ctx context.Context) error {
	unconfirmed := a.unconfirmed.take()
	if len(unconfirmed) == 0 {
		return nil
	}
	w := a.topic.watch(a.trail)
	if err := w.confirm(ctx, unconfirmed); err != nil {
		return err
	}
	wrong := keep(unconfirmed, (*state).differs)
	differences := make([]Difference, len(wrong))
	for i, s := range wrong {
		if differences[i] = s.difference(); a.topic.shared {
			s.failure = errShared
		}
	}
	if a.options.Repair && !a.topic.shared && len(wrong) > 0 {
		a.options.Progress(Progress{a.topic.name, "repairing", 0, int64(len(wrong))})
		if err := w.repair(ctx, wrong); err != nil {
			return err
		}
	}
	for i, s := range wrong {
		if a.options.Repair {
			differences[i].Problem = report.ProblemOf(s.unmended())
			differences[i].Repaired = differences[i].Problem == nil
		}
		a.report.add(differences[i])
	}
	for _, s := range unconfirmed {
		a.report.count(s)
	}
	return nil
}
