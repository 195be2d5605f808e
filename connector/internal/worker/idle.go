package worker

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

const idleProbeTimeout = 5 * time.Minute

// probeIdle looks at the tables of topics that have no record waiting, so that a fault is told of at the start, and
// not when the first change comes. What it finds stops nothing: that change is bound, and so probed, in any case.
func (w *worker) probeIdle() {
	if w.Drain != nil || !w.idleProbes.due(w.now) {
		return
	}
	var topics []string
	var feeds []*feed
	for _, f := range w.feeds {
		if !f.probed && !slices.ContainsFunc(f.partitions, func(p *partition) bool { return p.phase != reading || p.lag() > 0 }) {
			topics, feeds = append(topics, f.route.Topic), append(feeds, f)
		}
	}
	if len(feeds) == 0 {
		return
	}
	w.start(&w.idleProbes, idleProbeTimeout, func(ctx context.Context) func() {
		found, err := w.CheckIdle(ctx, topics)
		return func() {
			w.idleProbes.retryAt = w.now.Add(longestProbePause)
			for _, f := range feeds {
				// An outage is told of elsewhere.
				if topic := found[f.route.Topic]; err == nil && topic.Outage() == nil && !f.probed {
					w.settleIdleProbe(f, topic)
				}
			}
		}
	})
}

func (w *worker) settleIdleProbe(f *feed, topic *preflight.Topic) {
	w.tell(f, topic.Findings.Of(change.Warning))
	fault := w.faultOf(f, topic.Err())
	if fault == nil {
		w.passProbe(f)
	} else if f.foreseen == nil || f.foreseen.Fault != *fault {
		f.foreseen = &Problem{Fault: *fault, Partition: offsets.Partition{Topic: f.route.Topic}, Offset: noOffset, Table: f.route.Table.String()}
		w.logProblem(f.foreseen)
	}
}

func (w *worker) passProbe(f *feed) {
	if f.foreseen != nil && f.block() == nil {
		w.Log.Info("resumed", "topic", f.route.Topic)
	}
	f.probed, f.foreseen = true, nil
}
