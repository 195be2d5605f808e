package worker

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// writeStage runs the writes that the scheduler plans, up to target.connections at a time.
type writeStage struct {
	env       *env
	assigned  *assignment
	scheduler *scheduler
	memory    *memory
	decoder   *decodeStage
	lookahead *lookahead
	blocks    *blocks

	running, busyTopics int
	// written counts the changes that the target has acknowledged.
	written int64
}

func (s *writeStage) conditions() conditions {
	return conditions{time: s.env.now(), stopping: s.env.stopping(), overBudget: s.memory.overBudget, busyTopics: s.busyTopics}
}

// start is the only way into the target: size, time, memory and shutdown all lead here.
func (s *writeStage) start() {
	s.busyTopics = 0
	for _, t := range s.assigned.topics {
		if slices.ContainsFunc(t.partitions, (*partition).holdsChanges) {
			s.busyTopics++
		}
		s.followBacklog(t)
	}
	for s.running < s.env.clients.Config.Target.Connections {
		write := s.scheduler.next(s.assigned.topics, s.conditions())
		if write == nil {
			return
		}
		s.run(write)
	}
}

// followBacklog notes when a long backlog ends. Its last records are written at once, since no more are coming.
func (s *writeStage) followBacklog(t *topic) {
	now, state := s.conditions(), &t.writes
	isBehind := slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.progress.taken.NextOffset < p.log.stableOffset })
	switch {
	case isBehind && state.behindSince.IsZero():
		state.behindSince = now.time
	case !isBehind && !state.behindSince.IsZero():
		if s.scheduler.interval == nil && now.time.Sub(state.behindSince) > s.scheduler.flushInterval(now) {
			state.caughtUpAt = now.time
		}
		state.behindSince = time.Time{}
	}
}

func (s *writeStage) run(write *plannedWrite) {
	t, first, route := write.topic, write.parts[0].buffer, write.topic.route
	chunks := make([]*chunk.Chunk, len(write.parts))
	for i, part := range write.parts {
		part.partition.queue.startWriting()
		chunks[i] = part.buffer.Chunk
	}
	timeout := t.writes.size.timeout(write.costBytes)
	if first.Truncates {
		timeout = truncateTimeout
	}
	s.running++
	t.writes.lastAt = time.Now()
	s.env.jobs.Go(timeout, func(ctx context.Context) func() {
		began := time.Now()
		err := s.send(ctx, route, first, chunks)
		took, timedOut := time.Since(began), ctx.Err() != nil
		return func() {
			s.running--
			if err == nil {
				s.succeeded(write, took)
			} else {
				s.failed(write, err, timedOut)
			}
		}
	})
}

// send runs as a job. The first buffer says what kind of write it is.
func (s *writeStage) send(ctx context.Context, route writer.Route, first *decoding.Buffer, chunks []*chunk.Chunk) error {
	batch := writer.Batch{Moves: writer.MovesOf(chunks)}
	switch {
	case first.Binding != nil:
		batch.Steps = []writer.Step{writer.Rows{Table: first.Binding.Table, Chunks: chunks}}
	case first.Truncates:
		steps, err := s.truncate(ctx, route, batch.Moves[0], first.Place)
		if err != nil {
			return err
		}
		batch.Steps = steps
	case first.DeadLetter != nil:
		step, err := decoding.WithholdIfHidden(ctx, s.env.checker, route, *first.DeadLetter)
		if err != nil {
			return err
		}
		batch.Steps = []writer.Step{step}
	}
	return s.env.clients.Target.Writer.Write(ctx, batch)
}

// succeeded is the only place where a position moves past a record, and so the only source of Kafka commits.
func (s *writeStage) succeeded(write *plannedWrite, took time.Duration) {
	t := write.topic
	s.env.jobs.Succeeded(&t.writes.retry)
	s.env.metrics.FlushDuration.Observe(took.Seconds())
	t.writes.size.succeeded(write.costBytes, took)
	s.decoder.spaceFreed()
	for _, part := range write.parts {
		p, position := part.partition, part.buffer.To
		s.count(t, part.buffer)
		p.progress.wrote(part.buffer)
		if !s.scheduler.versioned { // the write has moved the position in the same transaction
			p.progress.wasStored(position, s.env.now())
		}
		p.queue.finishWriting()
		p.trouble.forgetOverridesBefore(position.NextOffset)
		if problem := p.trouble.problem; problem != nil && problem.Offset != observer.NoOffset && position.NextOffset > problem.Offset {
			s.blocks.resume(p)
		}
	}
}

func (s *writeStage) count(t *topic, buffer *decoding.Buffer) {
	s.written += int64(buffer.Len())
	t.metrics.Changed(buffer.Events())
	t.metrics.FlushRows.Add(float64(buffer.Len()))
	t.metrics.FlushBytes.Add(float64(buffer.RowBytes()))
	for column := range buffer.Replaced() {
		s.env.metrics.Replaced(t.table(), column)
	}
	if buffer.DeadLetter != nil {
		t.metrics.DeadLetters.Inc()
		decoding.LogDeadLetter(s.env.log, buffer.DeadLetter.DeadLetter)
	}
}
