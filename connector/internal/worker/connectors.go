package worker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/transactions"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// handoverPause keeps a pipeline running while the group takes in a new topic, which may have become its connector's first.
const handoverPause = 2 * refreshEvery

// connectors takes the place of the stages under `consistency: transaction`. Nothing is then read through the group. The worker
// that has partition 0 of a connector's first topic runs a pipeline for all of that connector's topics, and the others stand by.
type connectors struct {
	env     *env
	watcher *watcher
	options transactions.Options
	// owned are the partitions that the group has assigned.
	owned map[offsets.Partition]bool

	sorting jobs.Task
	// sorted has the topics by connector, as they were in sortedFrom.
	sorted     map[string][]string
	sortedFrom map[string]*kafka.Topic
	sortedAt   time.Time

	running map[string]*runningPipeline
	// written counts the changes of the pipelines that have ended.
	written int64
}

type runningPipeline struct {
	*transactions.Pipeline
	firstTopic string
	// ownedAt is when the worker last had the partition that entitles it to run the pipeline.
	ownedAt    time.Time
	isStopping bool
}

func (c *connectors) turn(ctx context.Context) {
	c.sort()
	for prefix, r := range c.running {
		select {
		case <-r.Done():
			c.written += r.Written()
			delete(c.running, prefix)
		default:
			c.stopIfLost(prefix, r)
		}
	}
	for prefix, topics := range c.sorted {
		if c.running[prefix] == nil && c.owned[offsets.Partition{Topic: topics[0]}] && !c.env.stopping() {
			options := c.options
			options.Prefix, options.TopicsAtStart = prefix, c.watcher.group.TopicsAtStart
			options.MemoryBytes = int64(c.env.clients.Config.Memory) / int64(c.countConnectors())
			c.env.log.Info("applying whole transactions", "connector", prefix)
			c.running[prefix] = &runningPipeline{Pipeline: transactions.Start(ctx, options), firstTopic: topics[0], ownedAt: c.env.now()}
		}
	}
}

// countConnectors leaves out the topics without events, which take no memory.
func (c *connectors) countConnectors() int {
	if _, hasOthers := c.sorted[""]; hasOthers && len(c.sorted) > 1 {
		return len(c.sorted) - 1
	}
	return len(c.sorted)
}

func (c *connectors) stopIfLost(prefix string, r *runningPipeline) {
	topics := c.sorted[prefix]
	if len(topics) > 0 && c.owned[offsets.Partition{Topic: topics[0]}] {
		r.firstTopic, r.ownedAt = topics[0], c.env.now()
	}
	isChanging := len(topics) > 0 && topics[0] != r.firstTopic && c.env.now().Sub(r.ownedAt) < handoverPause
	if r.isStopping || (!c.env.stopping() && (r.ownedAt.Equal(c.env.now()) || isChanging)) {
		return
	}
	if !c.env.stopping() {
		c.env.log.Info("standing by", "connector", prefix)
	}
	r.isStopping = true
	r.Stop()
}

// sort finds each topic's connector whenever the topics have been read again.
func (c *connectors) sort() {
	topics := c.watcher.group.Topics
	isCurrent := maps.Equal(topics, c.sortedFrom) && c.env.now().Sub(c.sortedAt) < time.Second
	if topics == nil || isCurrent || !c.sorting.Due(c.env.now()) {
		return
	}
	c.env.jobs.Start(&c.sorting, jobs.Timeout, func(ctx context.Context) func() {
		sorted, err := c.options.Directory.Sort(ctx, topics)
		return func() {
			if c.env.jobs.Record(&c.sorting.Retry, "the topics' first events", err) {
				c.sorted, c.sortedFrom, c.sortedAt = sorted, topics, c.env.now()
			}
		}
	})
}

// addTo adds the pipelines' state to a snapshot.
func (c *connectors) addTo(s *observer.Snapshot) {
	s.Written += c.written
	waits := failing(c.sorting.Retry)
	for _, prefix := range slices.Sorted(maps.Keys(c.running)) {
		status := c.running[prefix].Status()
		s.Written, s.MemoryBytes = s.Written+c.running[prefix].Written(), s.MemoryBytes+status.MemoryBytes
		s.Topics, waits = append(s.Topics, status.Topics...), append(waits, status.Waits...)
		s.WaitsForTarget = s.WaitsForTarget || status.WaitsForTarget
	}
	s.Waits, s.Outages = append(s.Waits, waits...), append(s.Outages, waits...)
}

func (c *connectors) awaitedStage() monitor.Stage {
	stage := monitor.Idle
	for _, r := range c.running {
		stage = max(stage, r.Status().Stage)
	}
	return stage
}
