package transactions

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const (
	commitEvery, commitTimeout = 100 * time.Millisecond, 3 * time.Second
	// commitAttemptsAtStop is enough to outlast a rebalance. Giving up is harmless: the next worker commits the positions.
	commitAttemptsAtStop = 4
	// storeProblemAgainAfter lets another worker tell a live problem from one that a dead worker has left.
	storeProblemAgainAfter = 3 * time.Second
	checkProblemsEvery     = 250 * time.Millisecond
	// maxLogged bounds the memory of a topic whose schema or problem keeps changing.
	maxLogged = 256
)

// reports is what the session has told Kafka, the target and the observer.
type reports struct {
	committing, problems jobs.Task
	committedAt, shownAt time.Time
}

func (p *partition) isUncommitted() bool {
	return p.hasPosition && p.committedOffset != p.stored.NextOffset
}

func (s *session) willCommit() bool {
	isUncommitted := slices.ContainsFunc(slices.Collect(maps.Values(s.partitions)), (*partition).isUncommitted)
	return isUncommitted && s.reports.committing.Retry.Failures < commitAttemptsAtStop
}

// commit tells Kafka of the stored positions, which only lag tools read.
func (s *session) commit(isUrgent bool) {
	r := &s.reports
	if !r.committing.Due(s.now()) || (!isUrgent && s.now().Sub(r.committedAt) < commitEvery) {
		return
	}
	positions := map[offsets.Partition]offsets.Position{}
	for id, p := range s.partitions {
		if p.isUncommitted() {
			positions[id] = p.stored
		}
	}
	if len(positions) == 0 {
		return
	}
	r.committedAt = s.now()
	s.jobs.Start(&r.committing, commitTimeout, func(ctx context.Context) func() {
		err := s.Group.Commit(ctx, positions)
		return func() {
			if s.jobs.Record(&r.committing.Retry, "Kafka to take a commit", err) {
				for id, position := range positions {
					s.partitions[id].committedOffset = position.NextOffset
				}
			}
		}
	})
}

// problemOf returns why a partition does not move, or nil. Its own record's problem counts once all before that is written.
func (s *session) problemOf(p *partition) *observer.Problem {
	held := s.holds.problem
	if p.stored.NextOffset >= p.endOffset && s.pendingBytes > 0 { // if no event has come at all, any table may lack one
		held = nil
	}
	if held != nil && (p.problem == nil || held.Partition == p.id) {
		return cmp.Or(p.topic.problem, held)
	}
	return cmp.Or(p.topic.problem, p.problem)
}

// storeProblems stores beside each position why it does not move, for `tailrace status` and for other workers.
func (s *session) storeProblems() {
	task := &s.reports.problems
	if !task.Due(s.now()) {
		return
	}
	task.Retry.At = s.now().Add(checkProblemsEvery)
	texts := map[offsets.Partition]string{}
	for id, p := range s.partitions {
		text := ""
		if problem := s.problemOf(p); problem != nil {
			text = problem.Error()
		}
		if !s.writes.isMoving(p) && (text != p.storedProblem || (text != "" && s.now().Sub(p.problemSentAt) > storeProblemAgainAfter)) {
			texts[id] = text
		}
	}
	if len(texts) == 0 {
		return
	}
	s.jobs.Start(task, jobs.Timeout, func(ctx context.Context) func() {
		err := s.clients.Target.Positions.SetProblems(ctx, texts)
		return func() {
			if err != nil { // the other jobs report what is wrong with the target
				task.Retry.At = s.now().Add(storeProblemAgainAfter)
				return
			}
			for id, text := range texts {
				s.partitions[id].storedProblem, s.partitions[id].problemSentAt = text, s.now()
			}
		}
	})
}

func (s *session) showStatusIfDue() {
	if s.now().Sub(s.reports.shownAt) >= longestTurn {
		s.showStatus()
	}
}

func (s *session) showStatus() {
	s.reports.shownAt = s.now()
	status := &Status{MemoryBytes: s.heldBytes, WaitsForTarget: s.writes.task.Retry.Failing(), Stage: monitor.Idle}
	for _, retry := range []jobs.Retry{s.opening, s.refreshing.Retry, s.decoding, s.writes.task.Retry, s.reports.committing.Retry} {
		if retry.Failing() {
			status.Waits = append(status.Waits, retry)
		}
	}
	if !s.hasOpened {
		status.Topics = s.Pipeline.Status().Topics
		s.status.Store(status)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		t := s.topics[name]
		shown := observer.Topic{Name: name, Table: t.route.Table.String()}
		for _, p := range t.partitions {
			shown.Partitions = append(shown.Partitions, s.describe(p))
			if p.isFetching && p.nextOffset() < p.stableOffset {
				status.Stage = monitor.Kafka
			}
		}
		status.Topics = append(status.Topics, shown)
	}
	if s.writes.task.Running && (s.writes.isFull || status.Stage == monitor.Idle) {
		status.Stage = monitor.Target
	}
	s.status.Store(status)
}

func (s *session) describe(p *partition) observer.Partition {
	shown := observer.Partition{
		ID: p.id, HasPosition: p.hasPosition, NextOffset: p.stored.NextOffset, StoredAt: p.storedAt, NearestOffset: p.nearestOffset,
		StartOffset: p.startOffset, EndOffset: p.endOffset, CommittedOffset: p.committedOffset, HasRead: p.topic.problem == nil,
		Fetching: p.isFetching, Problem: s.problemOf(p),
		Settled: !p.isUncommitted() && (s.holds.problem != nil || p.topic.problem != nil),
	}
	if len(p.pending.runs) > 0 {
		shown.OldestTimestamp = time.UnixMilli(p.pending.runs[0].firstMillis)
	}
	shown.ProblemStored = shown.Problem != nil && shown.Problem.Error() == p.storedProblem
	return shown
}

// logProblem logs each problem once, until a write succeeds without any.
func (s *session) logProblem(problem *observer.Problem) {
	if s.logged[problem.Fault] {
		return
	}
	if len(s.logged) > maxLogged {
		clear(s.logged)
	}
	s.logged[problem.Fault] = true
	problem.Log(s.Log)
}

func (s *session) logResumed() {
	isHeld := s.holds.head != nil && s.now().Sub(s.holds.since) > holdAfter // a write has only passed over repeats
	if len(s.logged) == 0 || isHeld || slices.ContainsFunc(slices.Collect(maps.Values(s.partitions)), (*partition).hasStopped) {
		return
	}
	clear(s.logged)
	s.Log.Info("resumed", "connector", s.Prefix)
}

// logFindings logs each of a topic's findings once.
func (s *session) logFindings(t *topic, findings change.Findings) {
	s.findings[t.name()] = observer.LogFindings(s.Log, t.name(), t.route.Table.String(), s.findings[t.name()], findings)
}
