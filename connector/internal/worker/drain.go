package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Drain configures a run that ends by itself.
type Drain struct {
	// Patience is how long Kafka or the target may be away.
	Patience time.Duration
}

// drainPollEvery is how often a worker that has done its own part looks at the others'.
const drainPollEvery = 200 * time.Millisecond

// drainState is what a drain has to reach. It is about the whole group, since any partition can become ours.
type drainState struct {
	logs map[offsets.Partition]offsets.Log // as they were at the start; nil until known
	// storedAtStart tells problems that live workers report from those that dead ones left.
	storedAtStart map[offsets.Partition]writer.Stored
	// refused are the topics that Kafka will not let us read.
	refused []error
	// unstartable says why other workers cannot start topics, which so have no position to say it in.
	unstartable map[string]error
	committed   map[offsets.Partition]int64
	commits     task
	reachedAt   time.Time
}

func (w *worker) checkDrain() {
	if w.Drain == nil {
		return
	}
	if err := w.outOfPatience(); err != nil {
		w.stop(err)
		return
	}
	if !w.knowsGoal() {
		return
	}
	problems, ownDone, othersDone := slices.Clone(w.drainGoal.refused), w.joined || len(w.drainGoal.logs) == 0, true
	for _, id := range slices.SortedFunc(maps.Keys(w.drainGoal.logs), offsets.Partition.Compare) {
		var done bool
		var problem error
		if p := w.partitions[id]; p != nil {
			done, problem = w.ownProgress(p)
			ownDone = ownDone && done
		} else {
			done, problem = w.othersProgress(id)
			othersDone = othersDone && done
		}
		if problem != nil && !slices.ContainsFunc(problems, func(known error) bool { return known.Error() == problem.Error() }) {
			problems = append(problems, problem)
		}
	}
	if ownDone && othersDone {
		w.endDrain(errors.Join(problems...))
	} else if ownDone {
		w.watchOthers()
	}
}

// endDrain stops after a last look for key changes whose create never came.
func (w *worker) endDrain(result error) {
	goal := &w.drainGoal
	if goal.reachedAt.IsZero() {
		goal.reachedAt = w.now
	}
	if w.hasUnreportedProblem() && w.now.Sub(goal.reachedAt) < lastReportPatience {
		return
	}
	if len(w.feeds) == 0 || !w.sweeps.beganAt.Before(goal.reachedAt) {
		w.stop(result)
		return
	}
	if w.sweeps.cause == nil {
		w.sweeps.retryAt = w.now
	}
	w.sweepKeyChanges()
}

// lastReportPatience is how long a drain waits for its problems to be stored, where `status` and `verify` find them.
const lastReportPatience = 2 * time.Second

func (w *worker) hasUnreportedProblem() bool {
	for _, p := range w.partitions {
		problem := p.obstacle()
		if problem != nil && problem.Error() != p.reported {
			return true
		}
	}
	return false
}

func (w *worker) outOfPatience() error {
	sides := []*wait{&w.view.kafka.wait, &w.view.login, &w.view.target.wait, &w.group, &w.claims.wait, &w.advances.wait, &w.commits.wait, &w.drainGoal.commits.wait, &w.views.wait, &w.sweeps.wait}
	for _, f := range w.feeds {
		sides = append(sides, f.waits()...)
		if f.waitsForTarget() {
			sides = append(sides, &f.writing)
		}
	}
	for _, side := range sides {
		if fault, ok := errors.AsType[*change.Fault](side.cause); ok && fault.Class == change.Blocked {
			return &Problem{Fault: *fault, Offset: noOffset}
		}
		if side.cause != nil && w.now.Sub(side.since) >= w.Drain.Patience {
			return fmt.Errorf("%w: waited %s for %s: %w\nhint:  %s, or raise --patience",
				exit.ErrUnreachable, w.Drain.Patience, side.what, side.cause, remedyOfWait(side.cause))
		}
	}
	return nil
}

func remedyOfWait(cause error) string {
	if change.ReasonOf(cause) == change.Locked {
		return "end the transaction that holds the lock"
	}
	if fault, answered := errors.AsType[*change.Fault](cause); answered && fault.Class != change.Redo {
		return "mend what the server reports"
	}
	return "check its address in the config"
}

// knowsGoal fixes the goal as soon as both sides have answered in full.
func (w *worker) knowsGoal() bool {
	goal := &w.drainGoal
	if goal.logs != nil || w.view.topics == nil || w.view.stored == nil {
		return goal.logs != nil
	}
	logs, refused := map[offsets.Partition]offsets.Log{}, []error(nil)
	for name, topic := range w.view.topics {
		if fault, ok := errors.AsType[*change.Fault](topic.Err); ok {
			refused = append(refused, &Problem{Fault: *fault, Partition: offsets.Partition{Topic: name}, Offset: noOffset})
			continue
		} else if topic.Err != nil {
			return false
		}
		for number, log := range topic.Logs {
			logs[offsets.Partition{Topic: name, Number: int32(number)}] = log
		}
	}
	if missing := kafka.Missing(w.Config.Kafka, w.view.topics); missing != nil {
		refused = append(refused, &Problem{Fault: *missing, Offset: noOffset})
	}
	goal.logs, goal.refused, goal.storedAtStart = logs, refused, w.view.stored
	return true
}

// reachesGoal reports whether storing a position would finish the partition's part in a drain.
func (w *worker) reachesGoal(p *partition, position offsets.Position) bool {
	goal, draining := w.drainGoal.logs[p.id]
	return draining && p.stored.NextOffset < goal.EndOffset && position.NextOffset >= goal.EndOffset
}

func (w *worker) ownProgress(p *partition) (done bool, problem error) {
	log := w.drainGoal.logs[p.id]
	obstacle := p.obstacle()
	// A position that has not passed the claim's checks proves nothing, however far it is.
	if p.stream != nil && p.committedOffset >= log.EndOffset && (obstacle == nil || obstacle.Offset != noOffset) {
		return true, nil
	}
	// What has been written since a clash was last tried may have mended it.
	if obstacle == nil || (obstacle.Reason == change.ConstraintConflict && (p.phase != halted || p.writtenBefore != w.status.written)) {
		return false, nil
	}
	return !p.holdsChanges() && !p.uncommitted(), obstacle
}

func (w *worker) othersProgress(id offsets.Partition) (done bool, problem error) {
	goal := &w.drainGoal
	log := goal.logs[id]
	stored, started := w.view.stored[id]
	if w.view.topics[id.Topic] == nil {
		return true, &Problem{Fault: *change.Blocking("the topic has been deleted", ""), Partition: id, Offset: noOffset}
	}
	if refusal := goal.unstartable[id.Topic]; refusal != nil && !started {
		return true, refusal
	}
	if stored.Problem != "" && !stored.ReportedAt.Equal(goal.storedAtStart[id].ReportedAt) {
		return true, reportedProblem(stored.Problem)
	}
	return started && stored.Position.InTopic(log.TopicID) && min(stored.Position.NextOffset, goal.committed[id]) >= log.EndOffset, nil
}

// reportedProblem is another worker's Problem.
type reportedProblem string

func (r reportedProblem) Error() string        { return string(r) }
func (r reportedProblem) Is(target error) bool { return target == exit.ErrBlocked }

func (w *worker) watchOthers() {
	goal := &w.drainGoal
	if !goal.commits.due(w.now) {
		return
	}
	if w.view.target.cause == nil {
		w.view.target.retryAt = w.now
	}
	unstarted, atStart := map[string]bool{}, w.view.topicsAtStart
	for id := range goal.logs {
		if _, started := w.view.stored[id]; !started {
			unstarted[id.Topic] = true
		}
	}
	w.start(&goal.commits, jobTimeout, func(ctx context.Context) func() {
		committed, err := w.Kafka.Committed(ctx, w.Config.Kafka.Group)
		trial := &preflight.Inspection{}
		if err == nil && len(unstarted) > 0 {
			trial, err = w.LoadTopics(ctx, slices.Collect(maps.Keys(unstarted)), atStart)
		}
		return func() {
			goal.unstartable = map[string]error{}
			for topic, result := range trial.Topics {
				if fault, ok := errors.AsType[*change.Fault](result.Err()); ok && fault.Class == change.Blocked {
					goal.unstartable[topic] = &Problem{Fault: *fault, Partition: offsets.Partition{Topic: topic}, Offset: noOffset, Table: result.Route.Table.String()}
				}
			}
			if w.attempted(&goal.commits.wait, "the group's offsets", err) {
				goal.committed, goal.commits.retryAt = committed, w.now.Add(drainPollEvery)
			}
		}
	})
}
