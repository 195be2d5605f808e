package worker

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/jobs"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
)

const (
	guardEvery = 5 * time.Second
	// guardTimeout is how long a target that does not answer keeps a new worker from joining.
	guardTimeout = 5 * time.Second
)

// groupGuard keeps the worker from its topics while a worker of another target has them.
type groupGuard struct {
	env      *env
	consumer *kafka.Consumer
	// guard is used only by the task's job.
	guard *preflight.GroupGuard

	task      jobs.Task
	hasLooked bool
}

func (g *groupGuard) allowsTopics() bool { return g.hasLooked && !g.task.Retry.Failing() }

// refresh calls changed when allowsTopics has changed.
func (g *groupGuard) refresh(changed func()) {
	if !g.task.Due(g.env.now()) {
		return
	}
	g.env.jobs.Start(&g.task, guardTimeout, func(ctx context.Context) func() {
		// The other stages report an outage, and a role that may not store notes must still replicate.
		err := g.guard.Look(ctx)
		if err == nil && g.guard.Conflict == nil {
			err = g.guard.Register(ctx)
		}
		token, conflict := g.guard.Token, g.guard.Conflict
		return func() {
			if err != nil {
				g.env.log.Debug("cannot compare the targets of the group's workers", "cause", err.Error())
			}
			if token != "" {
				g.consumer.Announce(token)
			}
			allowed := g.allowsTopics()
			g.hasLooked = true
			if g.env.jobs.Record(&g.task.Retry, "the consumer group", conflict) {
				g.task.Retry.At = g.env.now().Add(guardEvery)
			}
			if g.allowsTopics() != allowed {
				changed()
			}
		}
	})
}
