package heal

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/connector/verify"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// The pause after a repair that has not finished doubles between these.
const (
	firstRepairPause   = 2 * time.Second
	longestRepairPause = 6 * time.Hour
)

// repair runs one repair, from the checkpoint if there is one, and stores its result.
func (j *job) repair(ctx context.Context) {
	began := time.Now()
	result, err := j.heal(ctx)
	pause := min(max(time.Since(began), firstRepairPause)<<min(j.repairs, 14), longestRepairPause)
	j.repairs++
	switch {
	case err != nil:
		j.wait(ctx, problemOf(err), min(pause, longestCheckPause)) // it goes on from its checkpoint
	case result.Unconfirmed > 0:
		j.wait(ctx, report.Problem{Cause: result.Problem.Cause, Remedy: "see `tailrace check`, and keep the connector running"}, pause)
	case result.Problem != nil && result.SourceRows+result.Wrong() == 0 && !result.NeedsYes: // it could not begin
		j.wait(ctx, *result.Problem, min(pause, 10*longestCheckPause))
	case result.Problem != nil:
		j.countRepair()
		if !result.NeedsYes {
			result.Problem.Remedy += "  then run " + upstream.RepairCommand(j.topic)
		}
		j.stop(ctx, *result.Problem)
	default:
		j.countRepair()
		j.Log.Info("healed", "missing", result.Missing, "different", result.Different, "extra", result.Extra, "repaired", result.Repaired,
			"compared", result.SourceRows, "after", time.Since(began).Round(time.Millisecond).String())
		j.finish(ctx)
	}
}

func (j *job) heal(ctx context.Context) (*verify.SourceTopicReport, error) {
	j.note.State, j.note.Cause, j.note.Remedy = notes.HealingRuns, "", ""
	if j.note.RecheckFrom == nil && slices.ContainsFunc(j.marks, func(m notes.Mark) bool { return m.Kind.ShowsInRows() }) {
		j.note.RecheckFrom = j.goals
	}
	if err := j.store(ctx); err != nil {
		return nil, err
	}
	j.Log.Info("healing", "cause", j.marks[0].Cause, "resumed", j.note.After != nil)
	metrics := j.Metrics.Healing(j.Operator.Clients.Config.TableOf(j.topic).String(), j.topic)
	metrics.Running.Set(1)
	defer metrics.Running.Set(0)
	result, err := verify.Heal(ctx, j.Operator, verify.HealOptions{
		Topic: j.topic, Spill: j.Spill, Marks: j.marks, After: j.note.After,
		Checkpoint: func(key source.Key) error {
			j.note.After = key
			return j.store(ctx)
		},
	})
	if result != nil {
		metrics.Rows.Add(float64(result.Repaired))
	}
	return result, err
}

// countRepair remembers, for each cause, that the whole table has been read for it.
func (j *job) countRepair() {
	repairs := map[string][]time.Time{}
	for _, mark := range j.marks {
		repairs[causeOf(mark)] = append(recent(j.note.Repairs[causeOf(mark)]), time.Now())
	}
	for cause, times := range j.note.Repairs {
		if repairs[cause] == nil && len(recent(times)) > 0 {
			repairs[cause] = times
		}
	}
	j.note.Repairs = repairs
}

// finish stops if the repair has left the marks as they were, since another would do no better.
func (j *job) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	marks, err := j.Operator.Clients.Notes.Marks(ctx, j.topic)
	if err == nil && slices.Equal(j.note.Marks, notes.NameMarks(marks)) {
		j.stop(ctx, report.Problem{
			Cause: "a repair has not cleared the suspect marks", Remedy: "to see why, run " + upstream.RepairCommand(j.topic),
		})
		return
	}
	j.note = notes.Healing{RecheckFrom: j.note.RecheckFrom, Repairs: j.note.Repairs}
	_ = j.store(ctx) // without the note, the cause may get one repair more
}

// recheck looks for evidence of wrong rows that has come during a repair.
func (j *job) recheck(ctx context.Context) error {
	if err := verify.Recheck(ctx, j.Operator, j.topic, j.note.RecheckFrom); err != nil {
		return err
	}
	j.note.RecheckFrom = nil
	return j.store(ctx)
}
