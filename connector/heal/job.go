package heal

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	// A cause gets repairsPerCause repairs within repairWindow. One that lies in the connector's settings gets one.
	repairsPerCause = 3
	repairWindow    = 24 * time.Hour
	// longestCheckPause is how soon healing notices that what it waits for has come.
	longestCheckPause = 30 * time.Second
	// catchUpPatience is how long a drain waits for a topic's positions.
	catchUpPatience = time.Minute
)

// job is the healing of one topic, for as long as its marks stay the same.
type job struct {
	Options
	topic string
	marks []notes.Mark
	// note is the state of the healing, and stored what the target has of it.
	note, stored notes.Healing

	// goals are the ends of the topic's partitions at goalsAt, when the job began.
	goals   []int64
	goalsAt time.Time
	// checks and repairs count the failures of each. triedAt is when the last of them began.
	checks, repairs  int
	triedAt, retryAt time.Time
}

// step is what a job has done in one round.
type step uint8

const (
	idle step = iota
	catchingUp
	attempted
)

// advance repairs the table if it can. A job that waits is tried early if it has not been tried since wantedAt.
func (j *job) advance(ctx context.Context, wantedAt time.Time) step {
	switch {
	case j.note.RecheckFrom != nil && !j.stored.IsFor(j.marks):
		if j.recheck(ctx) != nil { // the worker reports a server that is away
			return idle
		}
		return attempted
	case len(j.marks) == 0:
		if len(j.stored.Marks) > 0 { // the same marks may come again, and must not find this checkpoint
			_ = j.store(ctx) // the next round tries again
		}
		return idle
	case j.note.State == notes.HealingStopped, time.Now().Before(j.retryAt) && j.triedAt.After(wantedAt):
		return idle
	case !slices.ContainsFunc(j.marks, j.mayRepair):
		j.stop(ctx, report.Problem{
			Cause:  "the table has been repaired for the same cause before, and is suspect again",
			Remedy: "end the cause that the suspect mark names, and then run " + upstream.RepairCommand(j.topic),
		})
		return idle
	}
	j.triedAt = time.Now()
	err := j.check(ctx)
	switch {
	case errors.Is(err, errBehind) && time.Since(j.goalsAt) < catchUpPatience:
		return catchingUp
	case err != nil:
		j.wait(ctx, problemOf(err), min(time.Second<<min(j.checks, 10), longestCheckPause))
		j.checks++
		return idle
	}
	j.repair(ctx)
	return attempted
}

func causeOf(mark notes.Mark) string { return string(mark.Kind) + "/" + mark.Column }

// mayRepair keeps a cause that persists from having the source read over and over.
func (j *job) mayRepair(mark notes.Mark) bool {
	repairs := len(recent(j.note.Repairs[causeOf(mark)]))
	return repairs == 0 || (repairs < repairsPerCause && !mark.Kind.ShowsInRows())
}

func recent(times []time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(times), func(at time.Time) bool { return time.Since(at) > repairWindow })
}

var (
	errBehind       = errors.New("the topic's earlier records are written first")
	errNoPartitions = errors.New("the topic's partitions cannot be listed")
)

// check returns what keeps the repair from beginning.
func (j *job) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := j.checkPositions(ctx); err != nil {
		return err
	}
	_, err := upstream.ConsentedOrigin(ctx, j.Operator.Clients, j.topic)
	return err
}

// checkPositions waits for the records that the topic had when the job began. They may undo a repair, as those from before an
// added column do, or make it needless. It does not wait for a stopped partition, which a repair may set going,
// unless it is to fill a column.
func (j *job) checkPositions(ctx context.Context) error {
	c := j.Operator.Clients
	if j.goals == nil {
		topics, err := c.Kafka.Topics(ctx)
		if err != nil {
			return err
		}
		if topic := topics[j.topic]; topic == nil || topic.Err != nil {
			return errNoPartitions
		}
		j.goals, j.goalsAt = topics[j.topic].StableOffsets, time.Now()
	}
	all, err := c.Target.Positions.Load(ctx)
	if err != nil {
		return err
	}
	isBehind, isStopped := false, false
	for number, goal := range j.goals {
		stored := all[offsets.Partition{Topic: j.topic, Number: int32(number)}]
		if stored.Paused != "" {
			return change.Blocking("the topic is paused", "")
		}
		isBehind, isStopped = isBehind || stored.Position.NextOffset < goal, isStopped || stored.Problem != ""
	}
	switch {
	case isBehind && !isStopped:
		return errBehind
	case isBehind && slices.ContainsFunc(j.marks, func(m notes.Mark) bool { return m.Kind == preflight.NoBackfill }):
		return errors.New("a stopped partition may have rows from before the added column")
	}
	return nil
}

func problemOf(err error) report.Problem {
	if problem := report.ProblemOf(err); problem != nil {
		return *problem
	}
	return report.Problem{Cause: err.Error()}
}

func (j *job) wait(ctx context.Context, problem report.Problem, pause time.Duration) {
	j.retryAt = time.Now().Add(pause)
	j.setProblem(ctx, notes.HealingWaits, "healing waits", problem)
}

func (j *job) stop(ctx context.Context, problem report.Problem) {
	j.retryAt = time.Now().Add(longestRepairPause) // in case the note cannot be stored
	j.note.After, j.note.RecheckFrom = nil, nil
	j.setProblem(ctx, notes.HealingStopped, "healing stopped", problem)
}

// setProblem logs a problem when it is new.
func (j *job) setProblem(ctx context.Context, state notes.HealingState, message string, problem report.Problem) {
	if ctx.Err() != nil {
		return // the note is another worker's now
	}
	isNew := j.note.State != state || j.note.Remedy != problem.Remedy
	j.note.State, j.note.Cause, j.note.Remedy = state, problem.Cause, problem.Remedy
	_ = j.store(ctx) // the worker reports a target that is away
	if isNew {
		j.Log.Warn(message, "cause", problem.Cause, "remedy", problem.Remedy)
	}
}

func (j *job) store(ctx context.Context) error {
	if reflect.DeepEqual(j.note, j.stored) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := notes.Healings.Put(ctx, j.Operator.Clients.Notes, notes.Note[notes.Healing]{Topic: j.topic, Body: j.note})
	if err == nil {
		j.stored = j.note
	}
	return err
}
