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
	result := &Report{Group: o.Clients.Config.Kafka.Group, Topics: []*TopicReport{}}
	names, err := topicsOf(ctx, o, options.Topics)
	if err != nil {
		return result, err
	}
	store, err := clients.OpenSpill(o.Clients.Config.Spill)
	if err != nil {
		return result, err
	}
	for _, name := range names {
		var v *verification
		err := restartIfStale(func() (err error) {
			v = &verification{options: options, store: store, report: v.newReport(name, o.Clients.Config.TableOf(name))}
			if v.topic, err = openTopic(ctx, o, name); err != nil {
				return err
			}
			return v.run(ctx)
		})
		if change.Lasting(err) != nil {
			v.report.Problem = report.ProblemOf(err)
		} else if err != nil {
			return result, exit.Failure("Kafka or the target", err)
		}
		if failure := v.report.addMarks(ctx, o); failure != nil {
			return result, exit.Failure("the target", failure)
		}
		v.report.conclude(errors.Is(err, errOwnSQL) && len(options.Topics) == 0)
		result.Topics = append(result.Topics, v.report)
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

// restartIfStale starts again when a table has been altered, or a position set back, under what was read so far.
func restartIfStale(attempt func() error) error {
	for range 4 {
		if err := attempt(); change.ReasonOf(err) != change.Stale {
			return err
		}
	}
	return change.Blocking("the table's columns or the topic's positions keep being changed", "try again once that is over")
}

// verification is the verification of one topic.
type verification struct {
	topic   *topic
	options Options
	store   *spill.Store
	report  *TopicReport
	// cursor is what a reading of the whole log has left.
	cursor *logCursor
	// newest is the last row of the log.
	newest *state
	// waiting have yet to be compared, and unconfirmed ones have differed once.
	waiting, unconfirmed stateList
}

// newReport returns an empty report, which knows what an earlier attempt has repaired.
func (v *verification) newReport(topic string, table writer.Name) *TopicReport {
	fresh := &TopicReport{Topic: topic, Table: table.String(), Differences: []Difference{}, Notes: []string{}}
	if v != nil && v.report.Repaired > 0 {
		fresh.note(fmt.Sprintf("%d rows were repaired before a change to the table or to a position made the comparison start again", v.report.Repaired))
	}
	return fresh
}

func (v *verification) run(ctx context.Context) (err error) {
	v.report.Table = v.topic.route.Table.String()
	if len(v.topic.columns) == 0 {
		return v.checkMissingTable(ctx)
	}
	if v.topic.sharesKeys {
		v.report.note("other topics or groups feed the table too, and a key that one of them has written since shows as a difference")
	}
	for ranges := []keyRange{allKeys}; len(ranges) > 0; ranges = ranges[1:] {
		smaller, err := v.verifyRange(ctx, ranges[0])
		if err != nil {
			return err
		}
		if ranges = append(ranges, smaller...); len(ranges) > 1 {
			if err := retryOutage(ctx, v.topic.refreshLogs); err != nil {
				return err
			}
		}
	}
	v.report.Records, v.report.Unreadable = v.cursor.records, v.cursor.unreadableCount
	if err := v.checkDeadLetters(ctx); err != nil {
		return err
	}
	if v.options.Repair {
		if err := v.clearSkipMarks(ctx); err != nil {
			return err
		}
	}
	err = retryOutage(ctx, func(ctx context.Context) (err error) {
		v.report.TableRows, err = v.topic.clients.Target.Auditor.CountRows(ctx, v.topic.route.Table)
		return err
	})
	if err != nil {
		return err
	}
	if first := v.cursor.firstUnreadable; first != nil {
		v.report.note(fmt.Sprintf("%d records cannot be read, as with those that were skipped or are dead letters; the first is %s", v.report.Unreadable, first))
		if v.report.Keys == 0 || (v.newest == nil && v.report.TableRows > 0) { // tombstones alone say nothing of the rows
			return first
		}
	}
	if v.newest != nil && v.newest.binding.missing != nil { // older records may well have columns that are gone
		return change.Blocking(fmt.Sprintf("the table lacks the columns %q, which the newest record has", v.newest.binding.missing),
			"add them and run `tailrace verify --repair`, or leave them out with `drop: true`")
	}
	if err := retryOutage(ctx, v.checkBacklog); err != nil {
		return err
	}
	return v.checkCoverage()
}

// checkMissingTable lets a table be missing only if no record has had a row for it.
func (v *verification) checkMissingTable(ctx context.Context) error {
	cursor := v.topic.newCursor()
	r := v.topic.newReader(cursor)
	err := v.topic.clients.Kafka.Scan(ctx, v.topic.rangesTo(cursor, v.topic.stored), func(record *kgo.Record) (bool, error) {
		if record.Attrs.IsControl() {
			return true, nil
		}
		b, _, err := r.encode(ctx, record, 0)
		if b != nil && r.change.Op != change.Delete && !r.change.SoftDelete {
			err = change.Blocking("the table does not exist, although the topic has rows before its stored positions",
				"to fill it again from the topic: `tailrace offsets reset "+v.topic.name+" --to earliest`")
		}
		return true, err
	})
	if err != nil {
		return err
	}
	v.report.note("the table does not exist, and no row has been written to it")
	if err := v.checkDeadLetters(ctx); err != nil {
		return err
	}
	if err := retryOutage(ctx, v.checkBacklog); err != nil {
		return err
	}
	// A side topic, such as that of heartbeats, has no table however far it has been applied.
	if v.report.Unapplied > 0 && cursor.distanceTo(v.topic.stored) == 0 {
		return errNothingApplied
	}
	return nil
}

// verifyRange reads the log for some of the keys. If those are too many for the spill folder, it returns smaller shares.
func (v *verification) verifyRange(ctx context.Context, keys keyRange) ([]keyRange, error) {
	all := newBuckets(v.topic, v.store, func(s, next *state) { s.fold(next) })
	defer all.close()
	v.cursor = v.topic.newCursor()
	total := v.cursor.distanceTo(v.topic.stored)
	err := v.topic.read(ctx, v.cursor, v.topic.stored, func(s *state) error {
		if v.cursor.records%4096 == 1 {
			v.options.Progress(Progress{v.topic.name, "reading", total - v.cursor.distanceTo(v.topic.stored), total})
		}
		if !keys.has(s.id()) {
			return nil
		}
		return all.add(s)
	})
	if errors.Is(err, spill.ErrFull) {
		return keys.split(total, total-v.cursor.distanceTo(v.topic.stored))
	} else if err != nil {
		return nil, err
	}
	for i := range all.logs {
		v.options.Progress(Progress{v.topic.name, "comparing", int64(i), int64(len(all.logs))})
		if err := all.fold(i, func(s *state) error { return v.take(ctx, s) }); errors.Is(err, spill.ErrFull) {
			return nil, errSpillTooSmall
		} else if err != nil {
			return nil, err
		}
	}
	if err := v.compareWaiting(ctx); err != nil {
		return nil, err
	}
	return nil, v.confirmDifferences(ctx)
}

// take is given each key's newest state.
func (v *verification) take(ctx context.Context, s *state) error {
	if v.cursor.applyLaterRecords(s); s.skipReason != nil {
		v.report.count(s)
		return nil
	}
	if !s.deleted() && (v.newest == nil || s.version > v.newest.version) {
		v.newest = s
	}
	if v.waiting.add(s); v.waiting.bytes < v.topic.budget {
		return nil
	}
	return v.compareWaiting(ctx)
}

func (v *verification) compareWaiting(ctx context.Context) error {
	states := v.waiting.take()
	if err := v.topic.compare(ctx, states); err != nil {
		return err
	}
	for _, s := range states {
		if s.differs() {
			v.unconfirmed.add(s)
		} else {
			v.report.count(s)
		}
	}
	if v.unconfirmed.bytes < v.topic.budget/2 {
		return nil
	}
	return v.confirmDifferences(ctx)
}

var errShared = change.Blocking("other topics or groups feed the table too, and a repair could undo what they have written",
	"mend the rows by hand; a shared table can be repaired if its key has a column from $topic")

func (v *verification) confirmDifferences(ctx context.Context) error {
	unconfirmed := v.unconfirmed.take()
	if len(unconfirmed) == 0 {
		return nil
	}
	t := v.topic.newTracker(v.cursor)
	if err := t.confirm(ctx, unconfirmed); err != nil {
		return err
	}
	wrong := filter(unconfirmed, (*state).differs)
	differences := make([]Difference, len(wrong))
	for i, s := range wrong {
		if differences[i] = s.difference(); v.topic.sharesKeys {
			s.writeError = errShared
		}
	}
	if v.options.Repair && !v.topic.sharesKeys && len(wrong) > 0 {
		v.options.Progress(Progress{v.topic.name, "repairing", 0, int64(len(wrong))})
		if err := t.repair(ctx, wrong); err != nil {
			return err
		}
	}
	for i, s := range wrong {
		if v.options.Repair {
			differences[i].Problem = report.ProblemOf(s.repairError())
			differences[i].Repaired = differences[i].Problem == nil
		}
		v.report.add(differences[i])
	}
	for _, s := range unconfirmed {
		v.report.count(s)
	}
	return nil
}
