package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Status returns the state and lag of every topic of the group, from the state tables and from Kafka.
func (o Operator) Status(ctx context.Context) (*report.Group, error) {
	inspection, err := o.Checker.Inspect(ctx)
	if err != nil {
		return nil, exit.Failure("Kafka or the target", err)
	}
	group := &report.Group{Group: o.Clients.Config.Kafka.Group, Topics: []report.Topic{}}
	group.Workers, err = o.Clients.Kafka.Members(ctx)
	if err != nil {
		return nil, exit.Failure("Kafka", err)
	}
	waitingSince, err := o.oldestWaiting(ctx, inspection)
	if err != nil {
		return nil, exit.Failure("Kafka", err)
	}
	deadLetters, err := o.Clients.Target.DeadLetters.Count(ctx)
	if err != nil && change.Lasting(err) == nil { // a lasting fault is in every topic's findings already
		return nil, exit.Failure("the target", err)
	}
	sources, conflict := o.sources(ctx, inspection), change.Lasting(o.Checker.CheckGroup(ctx))
	for _, name := range slices.Sorted(maps.Keys(inspection.Topics)) {
		topic := inspection.Topics[name]
		if err := topic.Outage(); err != nil {
			return nil, exit.Failure("about "+name, err)
		}
		if conflict != nil {
			topic.Findings = topic.Findings.With(conflict.Finding())
		}
		described := describe(topic, inspection, waitingSince)
		described.Suspect = preflight.DescribeMarks(o.Clients.Config, name, topic.Marks)
		described.Source = report.SourceOf(name, sources)
		if err == nil {
			described.DeadLetters = new(deadLetters[name])
		}
		group.Topics = append(group.Topics, described)
	}
	for _, name := range slices.Sorted(maps.Keys(inspection.Deleted)) {
		group.Topics = append(group.Topics, report.Topic{
			Topic: name, Table: o.Clients.Config.TableOf(name).String(), State: report.Deleted, DeadLetters: new(deadLetters[name]),
			Suspect: preflight.DescribeMarks(o.Clients.Config, name, []notes.Mark{inspection.Deleted[name]}), Partitions: []report.Partition{},
		})
	}
	return group, nil
}

// sources leaves out what cannot be read in time, since `status` is needed most while a server is away.
func (o Operator) sources(ctx context.Context, inspection *preflight.Inspection) map[string]report.Source {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	topics := map[string]*kafka.Topic{}
	for name, topic := range inspection.Topics {
		if topic.Kafka != nil {
			topics[name] = topic.Kafka
		}
	}
	sources, _ := upstream.NewFreshness(o.Clients).Look(ctx, topics)
	return sources
}

// oldestWaiting returns the timestamp of each partition's next record.
func (o Operator) oldestWaiting(ctx context.Context, inspection *preflight.Inspection) (map[offsets.Partition]time.Time, error) {
	ranges := map[offsets.Partition]kafka.Range{}
	for _, topic := range inspection.Topics {
		for number, position := range topic.Positions {
			if broken, isBroken := topic.Breaks[number]; isBroken {
				position.NextOffset = broken.NearestOffset
			}
			id := offsets.Partition{Topic: topic.Name, Number: number}
			ranges[id] = kafka.Range{From: position.NextOffset, To: topic.Kafka.StableOffsets[number]}
		}
	}
	return o.Clients.Kafka.FirstTimestamps(ctx, ranges)
}

func describe(topic *preflight.Topic, inspection *preflight.Inspection, waitingSince map[offsets.Partition]time.Time) report.Topic {
	described := report.Topic{Topic: topic.Name, Table: topic.Route.Table.String(), Healing: topic.Healing}
	// A block that the inspection finds is shown even if no worker has reported it.
	found := report.ProblemOf(topic.Findings.Err())
	onlyPaused := change.ReasonOf(topic.Err()) == change.Paused // a paused topic can be blocked too, as by retention
	for number := range int32(topic.Route.Partitions) {
		id, log := offsets.Partition{Topic: topic.Name, Number: number}, topic.Kafka.Logs[number]
		stored := inspection.Stored[id]
		next := log.StartOffset
		if broken, isBroken := topic.Breaks[number]; isBroken {
			next = broken.NearestOffset
		} else if position, chosen := topic.Positions[number]; chosen {
			next = position.NextOffset
		}
		problem := found
		if len(topic.Findings.Of(change.Block)) == 0 {
			problem = report.ParseProblem(stored.Problem)
		}
		described.Add(report.Partition{
			Partition: number, NextOffset: next, EndOffset: log.EndOffset, LagRecords: max(log.EndOffset-next, 0),
			LagSeconds: report.SecondsSince(waitingSince[id]), Problem: problem,
		}, onlyPaused)
	}
	if described.Partitions == nil {
		described.State, described.Problem, described.Partitions = report.Blocked, found, []report.Partition{}
	}
	return described
}
