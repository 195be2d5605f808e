package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// binding is a shape of changes as the target takes it.
type binding struct {
	table writer.Table
	shape *change.Table
	slots []change.Slot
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

// bind has the target prepare for the shape of the record that leads to a position. The record waits in its
// partition's backlog meanwhile.
func (w *worker) bind(p *partition, after offsets.Position, shape *change.Table, nulls []string) {
	f, route := p.feed, p.feed.route
	route.Nulls = nulls
	// A server that has stalled is soon given up on. Work that is merely long goes on while the target says that it does.
	silence := jobTimeout << min(f.binding.failures, 4)
	w.prepare(&f.binding, bindTimeout, p, after.NextOffset-1, "table "+route.Table.String(), func(ctx context.Context) (func(), error) {
		ctx, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		timer := time.AfterFunc(silence, func() { giveUp(context.DeadlineExceeded) })
		defer timer.Stop()
		route.StillWorking = func() {
			timer.Reset(silence)
			w.mail.post(func() { w.attempted(&f.binding.wait, "", nil) })
		}
		table, findings, err := w.Bind(ctx, route, shape, after.LastVersion)
		if errors.Is(err, context.Canceled) {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if err != nil {
			return nil, err
		}
		// Binding may have made columns. Records without schemas must be read by them now as they would after a restart.
		columns, err := w.Target.Describe(ctx, route.Table)
		return func() {
			w.tell(f, findings)
			w.passProbe(f)
			f.setTarget(columns)
			if table.NeedsBefore() && f.decoder.KeepBefore() {
				return // the record is decoded again, into another shape
			}
			if len(f.bindings) >= maxBindings {
				clear(f.bindings)
			}
			f.bindings[shape] = &binding{table: table, shape: shape, slots: table.Slots(), nulls: nulls, boundAt: w.now}
		}, err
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
