package observer

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
)

const statusEvery = 10 * time.Second

// Progress is what a program that runs a worker is told of it.
type Progress struct {
	// Written counts the changes that the target has acknowledged to this worker.
	Written int64
	// Lag is the offsets still to be applied: in this worker's partitions or, in a drain, by the whole group.
	Lag int64
	// Total is the Lag with which a drain began.
	Total int64
	// State says in a few words what the worker is doing, or why nothing moves.
	State string
}

type statusLine struct {
	log                   *slog.Logger
	loggedAt, publishedAt time.Time
	writtenAtLog          int64
}

func (l *statusLine) logNow(s *Snapshot, progress Progress) {
	perSecond := float64(s.Written-l.writtenAtLog) / max(s.At.Sub(l.loggedAt).Seconds(), 0.001)
	l.loggedAt, l.writtenAtLog = s.At, s.Written
	l.log.Info("status", "state", progress.State, "partitions", s.partitionCount(), "lag", progress.Lag, "written", s.Written,
		"per_second", int64(perSecond), "memory_bytes", s.MemoryBytes, "spill_bytes", s.SpillBytes)
}

// describeState names the first reason, if there is one, why something does not move.
func (o *Observer) describeState(s *Snapshot) string {
	if len(s.Waits) > 0 {
		wait := s.Waits[0]
		return fmt.Sprintf("waiting %s for %s: %v", s.At.Sub(wait.Since).Round(time.Second), wait.What, wait.Cause)
	}
	var problems []*Problem
	isBehind := false
	for p := range s.partitions() {
		isBehind = isBehind || p.Loading || o.lag.partitions[p.ID].records > 0
		if p.Problem != nil {
			problems = append(problems, p.Problem)
		}
	}
	switch {
	case len(problems) > 0:
		return fmt.Sprintf("%d of %d partitions stopped: %s", len(problems), s.partitionCount(), problems[0].summary())
	case s.Stopping:
		return "stopping"
	case s.Group.Topics == nil:
		return "connecting"
	case isBehind:
		return describeBusyState(s)
	}
	return o.describeIdleState(s)
}

func describeBusyState(s *Snapshot) string {
	for p := range s.partitions() {
		if p.WaitsFor != nil {
			return fmt.Sprintf("replicating; %s waits for earlier records of partition %d, since keys may have moved", p.ID, *p.WaitsFor)
		}
		log, known := s.Group.Log(p.ID)
		if !known {
			continue
		}
		if stable := s.Group.Topics[p.ID.Topic].StableOffsets[p.ID.Number]; stable < log.EndOffset && p.NextOffset == stable {
			return fmt.Sprintf("waiting for a producer to end its open Kafka transaction, at %s@%d", p.ID, stable)
		}
	}
	return "replicating"
}

func (o *Observer) describeIdleState(s *Snapshot) string {
	for name, topic := range s.Group.Topics {
		if topic.Err != nil {
			return fmt.Sprintf("waiting for topic %s: %v", name, topic.Err)
		}
	}
	missing := kafka.Missing(o.options.Clients.Config.Kafka, s.Group.Topics)
	switch {
	case missing != nil:
		return "waiting for topics: " + missing.Cause
	case !s.Joined:
		return "joining the group"
	case len(s.Topics) == 0:
		return "idle: other workers have all the partitions"
	}
	return o.freshness.describeUpToDate(s)
}

// describeWorker returns the body of /status.
func (o *Observer) describeWorker(s *Snapshot) *report.Worker {
	settings := o.options.Clients.Config
	worker := &report.Worker{
		Group: settings.Kafka.Group, State: o.describeState(s), Written: s.Written,
		MemoryBytes: s.MemoryBytes, SpillBytes: s.SpillBytes, Topics: []report.Topic{},
	}
	for _, topic := range s.Topics {
		shown := report.Topic{Topic: topic.Name, Table: topic.Table}
		shown.Suspect = preflight.DescribeMarks(settings, topic.Name, s.Group.Marks[topic.Name])
		shown.Source = report.SourceOf(topic.Name, o.freshness.byTopic)
		for _, p := range topic.Partitions {
			behind := o.lag.partitions[p.ID]
			partition := report.Partition{
				Partition: p.ID.Number, NextOffset: behind.offset, EndOffset: p.EndOffset, LagRecords: behind.records, LagSeconds: behind.seconds(),
			}
			if p.Problem != nil {
				partition.Problem = p.Problem.report()
			}
			shown.Add(partition, p.Problem != nil && p.Problem.IsPause())
		}
		worker.Topics = append(worker.Topics, shown)
	}
	return worker
}
