package worker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
)

// claimTimeoutPerTopic is added to a claim's deadline, since it describes every topic's table.
const claimTimeoutPerTopic = 100 * time.Millisecond

// claim loads the positions of all partitions that wait for one, in one job.
func (w *worker) claim() {
	if !w.claims.due(w.now) {
		return
	}
	rounds, topics := map[*partition]int{}, map[string]bool{}
	for _, p := range w.partitions {
		// A write in flight may yet move the position.
		if p.phase == loading && !p.holdsChanges() && !w.now.Before(p.notBefore) {
			rounds[p], topics[p.id.Topic] = p.round, true
		}
	}
	if len(rounds) == 0 {
		return
	}
	atStart := w.view.topicsAtStart
	w.start(&w.claims, jobTimeout+time.Duration(len(topics))*claimTimeoutPerTopic, func(ctx context.Context) func() {
		survey, err := w.LoadTopics(ctx, slices.Collect(maps.Keys(topics)), atStart)
		return func() {
			maps.DeleteFunc(rounds, func(p *partition, round int) bool { return p.round != round })
			w.settleClaim(survey, slices.Collect(maps.Keys(rounds)), err)
		}
	})
}

func (w *worker) settleClaim(survey *preflight.Inspection, partitions []*partition, claimErr error) {
	var passing error
	refreshed := map[*feed]bool{}
	for _, p := range partitions {
		topic, err := survey.Topics[p.id.Topic], claimErr
		if err == nil {
			err = topic.Err()
		}
		stored, found := survey.Stored[p.id]
		if found {
			if stored.Position != p.stored {
				p.wroteRows = false
				p.amendments, p.search = nil, nil // they were learnt from another state of the table
			}
			p.stored, p.written, p.hasPosition, p.reported = stored.Position, stored.Position, true, stored.Problem
			p.sawLog(topic)
		}
		if fault := w.faultOf(p.feed, err); fault != nil {
			w.halt(p, noOffset, fault)
		} else if err != nil {
			passing = err
		} else if !found {
			p.notBefore = w.now.Add(firstBackoff) // the broker that answered has not heard of the partition yet
		} else {
			if !refreshed[p.feed] {
				refreshed[p.feed] = true
				// A fresh start often follows a change to the table.
				clear(p.feed.bindings)
				p.feed.sourceTables = map[preflight.SourceTableID]bool{}
				p.feed.route = topic.Route
				p.feed.setTarget(topic.Columns)
			}
			w.begin(p, topic)
		}
	}
	w.attempted(&w.claims.wait, "positions", passing)
}

func (w *worker) begin(p *partition, topic *preflight.Topic) {
	p.order, p.admit, p.takenMillis = newOrderState(p), newAdmitState(topic.Compactions[p.id.Number]), p.stored.Millis()
	p.phase, p.taken, p.stream, p.writtenBefore = seeking, p.stored, p.feed.decoder.NewStream(), w.status.written
	p.waiting.standIn, p.overdue = nil, p.overdue && p.stored.NextOffset < p.endOffset
	// A problem at a record is over once the position is past it, or once there is no record left to try.
	if p.problem != nil && (p.stored.NextOffset > p.problem.Offset || p.stored.NextOffset >= p.endOffset) {
		w.resume(p)
	}
}
