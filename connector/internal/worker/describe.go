package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// describe answers /status. It is called outside the loop.
func (w *worker) describe(ctx context.Context) (*report.Worker, error) {
	answer := make(chan *report.Worker, 1)
	w.mail.post(func() { answer <- w.ownView() })
	select {
	case view := <-answer:
		return view, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w *worker) ownView() *report.Worker {
	view := &report.Worker{
		Group: w.Config.Kafka.Group, State: w.state(), Written: w.status.written,
		MemoryBytes: w.memory.heldBytes, SpillBytes: w.Spill.UsedBytes(), Topics: []report.Topic{},
	}
	for _, name := range slices.Sorted(maps.Keys(w.feeds)) {
		f := w.feeds[name]
		topic := report.Topic{Topic: name, Table: f.route.Table.String(), Suspect: preflight.DescribeMarks(name, w.view.marks[name])}
		for _, p := range slices.SortedFunc(slices.Values(f.partitions), func(a, b *partition) int { return a.id.Compare(b.id) }) {
			described := report.Partition{Partition: p.id.Number, NextOffset: p.nextOffset(), EndOffset: p.endOffset, LagRecords: p.lag(), LagSeconds: p.lagSeconds()}
			obstacle := p.obstacle()
			if obstacle != nil {
				described.Problem = &report.Problem{Cause: obstacle.summary(), Remedy: obstacle.Remedy}
			}
			topic.Add(described, obstacle != nil && obstacle.Reason == change.Paused)
		}
		view.Topics = append(view.Topics, topic)
	}
	return view
}
