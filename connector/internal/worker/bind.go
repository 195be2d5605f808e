package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// binding is a shape of changes as the target takes it.
type binding struct {
	table writer.Table
	// covers reports whether the binding holds for a record.
	covers func(preflight.SeenAt) bool
	shape  *change.Shape
	slots  []change.ColumnEncoder
	// nulls are the columns that the target has been asked to allow NULL in.
	nulls   []string
	boundAt time.Time
}

const (
	// maxBindings and maxTold bound what a topic with ever new schemas can pile up.
	maxBindings = 32
	maxTold     = 256
	// bindTimeout leaves time to widen a column, which can rewrite its table.
	bindTimeout = 24 * time.Hour
)

// olderRecordsPause is how long a record that waits for older ones lets those be bound and written.
const olderRecordsPause = 500 * time.Millisecond

// bind has the target prepare for a record's shape. The record waits in its partition's backlog meanwhile.
func (w *worker) bind(p *partition, seen preflight.SeenAt, shape *change.Shape, nulls []string) {
	if w.now.Before(p.notBefore) {
		return
	}
	f, route, round, generations := p.feed, p.feed.route, p.round, p.feed.generations()
	route.Nulls = nulls
	// A server that has stalled is soon given up on. Work that is merely long goes on while the target says that it does.
	silence := jobTimeout << min(f.binding.failures, 4)
	w.prepare(&f.binding, bindTimeout, p, seen.Offset, "table "+route.Table.String(), func(ctx context.Context) (func(), error) {
		ctx, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		timer := time.AfterFunc(silence, func() { giveUp(context.DeadlineExceeded) })
		defer timer.Stop()
		route.StillWorking = func() {
			timer.Reset(silence)
			w.mail.post(func() { w.attempted(&f.binding.wait, "", nil) })
		}
		bound, err := w.BindAt(ctx, route, shape, seen)
		if errors.Is(err, context.Canceled) {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if errors.Is(err, preflight.ErrEarly) {
			return func() {
				w.tell(f, change.Findings{{Cause: err.Error()}})
				if p.round == round {
					p.notBefore = w.now.Add(olderRecordsPause)
				}
			}, nil
		}
		if err != nil {
			return nil, err
		}
		// Binding may have made columns. Records without schemas must be read by them now as they would after a restart.
		columns, err := w.Target.Catalog.Describe(ctx, route.Table)
		return func() {
			w.tell(f, bound.Findings)
			w.passProbe(f)
			f.setTarget(columns)
			if bound.NeedsBefore() && f.decoder.KeepBefore() {
				return // the record is decoded again, into another shape
			}
			if len(f.bindings) >= maxBindings || bound.Outdates {
				clear(f.bindings)
			}
			if f.generations() != generations {
				return // a fence has been raised meanwhile, and what it stands for may not have been read
			}
			f.bindings[shape] = &binding{
				table: bound.Table, covers: bound.Covers, shape: shape, slots: bound.Encoders(), nulls: nulls, boundAt: w.now,
			}
		}, err
	})
}

// generations changes when a partition loads a position that has been amended.
func (f *feed) generations() (sum int64) {
	for _, p := range f.partitions {
		sum += p.stored.Generation
	}
	return sum
}

// hideColumns stores what the config hides, once, for all topics. So workers that would expose it stop even if this one
// is given none of their partitions. Topics that appear later are seen to when they are bound.
func (w *worker) hideColumns() {
	if w.hasHidden || w.view.topics == nil || !w.hiding.due(w.now) {
		return
	}
	topics := slices.Collect(maps.Keys(w.view.topics))
	topics = slices.DeleteFunc(topics, func(topic string) bool { return !w.Config.TableFor(topic).Hides() })
	if len(topics) == 0 {
		w.hasHidden = true
		return
	}
	w.start(&w.hiding, idleProbeTimeout, func(ctx context.Context) func() {
		err := w.HideColumns(ctx, topics)
		return func() {
			w.hasHidden = w.attempted(&w.hiding.wait, "the notes of hidden columns", err)
			if w.hasHidden {
				w.Log.Info("hiding columns", "topics", len(topics))
			}
		}
	})
}

// tell logs each finding once.
func (w *worker) tell(f *feed, findings change.Findings) {
	if len(f.told) > maxTold {
		f.told = nil
	}
	known := len(f.told)
	f.told = f.told.With(findings...)
	for _, finding := range f.told[known:] {
		attributes := []any{"topic", f.route.Topic, "table", f.route.Table.String()}
		if finding.Column != "" {
			attributes = append(attributes, "column", finding.Column)
		}
		if finding.Remedy != "" {
			attributes = append(attributes, "remedy", finding.Remedy)
		}
		if finding.Severity == change.Note {
			w.Log.Info(finding.Cause, attributes...)
		} else {
			w.Log.Warn(finding.Cause, attributes...)
		}
	}
}

// fetchSchema has a record's schema fetched, for as long as that takes.
func (w *worker) fetchSchema(p *partition, offset int64, unknown *decode.UnknownSchema) {
	w.prepare(&p.fetchingSchema, jobTimeout, p, offset, fmt.Sprintf("%v, for %s@%d", unknown, p.id, offset), func(ctx context.Context) (func(), error) {
		return func() {}, unknown.Fetch(ctx)
	})
}

// prepare runs a job that a record waits for, and then what the job returned, unless it failed.
func (w *worker) prepare(t *task, timeout time.Duration, p *partition, offset int64, what string, run func(context.Context) (func(), error)) {
	f, round := p.feed, p.round
	if !t.due(w.now) {
		return
	}
	w.start(t, timeout, func(ctx context.Context) func() {
		apply, err := run(ctx)
		return func() {
			switch fault := w.faultOf(f, err); {
			case fault != nil && p.round == round:
				t.wait = wait{}
				w.halt(p, offset, fault)
			case fault == nil && w.attempted(&t.wait, what, err):
				apply()
			}
		}
	})
}
