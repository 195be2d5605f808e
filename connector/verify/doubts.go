package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// A table without differences is not yet equal to its topic: records may have been set aside or skipped, or wait behind a
// block, and there may have been nothing to judge.

// judgeLetters holds the table suspect for each dead letter whose row is not known to be right.
func (a *audit) judgeLetters(ctx context.Context) error {
	a.report.explain(a.topic.letters)
	if a.report.Wrong() > a.report.Repaired {
		return nil
	}
	open := 0
	for letters := range slices.Chunk(a.topic.letters, LettersPerPass) {
		claims := claimsOf(letters)
		if err := a.topic.look(ctx, claims); err != nil {
			return err
		}
		open += len(slices.DeleteFunc(claims, func(c *claim) bool { return c.failure == nil }))
	}
	if open > 0 {
		a.report.Suspect = append(a.report.Suspect, report.Problem{
			Cause:  fmt.Sprintf("the rows of %d dead letters are not known to be right", open),
			Remedy: fmt.Sprintf("mend what `tailrace dlq list %[1]s` shows, and run `tailrace dlq replay %[1]s`", a.topic.name),
		})
	}
	return nil
}

func (t *Topic) addMarks(ctx context.Context, o admin.Operator) error {
	return retry(ctx, func(ctx context.Context) error {
		marks, err := o.Clients.Notes.Marks(ctx, t.Topic)
		if err == nil {
			t.Suspect = append(t.Suspect, preflight.DescribeMarks(t.Topic, marks)...)
		}
		return err
	})
}

// clearSkips ends the marks of the skipped records whose keys are now right.
func (a *audit) clearSkips(ctx context.Context) error {
	standing := map[string]bool{}
	for _, mark := range notes.Standing(a.topic.past.marks) {
		standing[mark.Incident] = standing[mark.Incident] || mark.Kind == change.SkippedRecord
	}
	var claims []*claim
	for _, record := range a.topic.past.skipped {
		if standing[change.RecordIncident(record.Partition, record.Offset)] {
			id := writer.DeadLetterID{Partition: offsets.Partition{Topic: a.topic.name, Number: record.Partition}, Offset: record.Offset}
			claims = append(claims, &claim{DeadLetter: writer.DeadLetter{DeadLetterID: id}, skipped: true})
		}
	}
	if len(claims) == 0 {
		return nil
	}
	if err := a.topic.look(ctx, claims); err != nil {
		return err
	}
	mended := map[string]bool{}
	for _, c := range claims {
		mended[change.RecordIncident(c.Partition.Number, c.Offset)] = c.failure == nil
	}
	return retry(ctx, func(ctx context.Context) error {
		cleared, err := a.topic.clients.Notes.Clear(ctx, a.topic.name, func(m notes.Mark) bool { return m.Kind == change.SkippedRecord && mended[m.Incident] })
		if len(cleared) > 0 && err == nil {
			a.report.note(fmt.Sprintf("the rows of %d skipped records are right, so their suspect marks have been cleared", len(cleared)))
		}
		return err
	})
}

// judgeBacklog counts the records that wait, and returns a block if they will go on waiting.
func (a *audit) judgeBacklog(ctx context.Context) error {
	all, err := a.topic.clients.Target.Positions.Load(ctx)
	if err != nil {
		return err
	}
	now, err := a.topic.describeAgain(ctx)
	if err != nil {
		return err
	}
	stored := writer.OfTopic(all, a.topic.name)
	a.report.Unapplied = 0
	for number, end := range now.StableOffsets {
		a.report.Unapplied += max(end-max(a.topic.stored[int32(number)].NextOffset, now.Logs[number].StartOffset), 0)
	}
	unchecked := fmt.Sprintf("%d records beyond the stored positions were not compared", a.report.Unapplied)
	for _, number := range slices.Sorted(maps.Keys(stored)) {
		state := stored[number]
		problem := report.ParseProblem(state.Problem)
		switch {
		case int(number) >= len(now.Logs):
		case state.Paused != "" && a.report.Unapplied > 0:
			return change.Blocking(unchecked+", since the topic is paused by "+state.Paused, "`tailrace resume "+a.topic.name+"`")
		case state.Paused == "" && problem != nil && state.Position.NextOffset < now.StableOffsets[number]:
			remedy := cmp.Or(problem.Remedy, "see `tailrace status`")
			if a.report.Repaired > 0 {
				remedy = "if the repair has mended that, verify again once a worker has gone on; otherwise " + remedy
			}
			return change.Blocking(unchecked+", since the topic is blocked: "+problem.Cause, remedy)
		}
	}
	return nil
}

// judgeCoverage lets no key at all be judged only where there is nothing to judge, and a difference go unjudged only
// where something accounts for it.
func (a *audit) judgeCoverage() error {
	switch r := a.report; {
	case r.unexplained > 0:
		cause := fmt.Sprintf("the rows of %d keys differ from their records, and the log does not prove which is right", r.unexplained)
		return change.Blocking(cause, "compare them with the source yourself, or "+change.SnapshotRemedy(a.topic.name))
	case r.Keys > 0:
		return nil
	case r.Unjudged > 0 || r.TableRows > 0 || len(a.trail.expired) > 0:
		return change.Blocking("no key could be judged, so nothing of the table was checked",
			"compare the table with the source yourself, or take a new snapshot (docs/snapshots.md)")
	case r.Unapplied > 0:
		return errNothingApplied
	}
	return nil
}

var errNothingApplied = change.Blocking("no row has been applied, so nothing of the topic was checked", "start a worker")
