package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// tableWriters has the notes that say which topics and groups write to a table, from one topic's point of view.
type tableWriters struct {
	// own is the note that this topic should have, and stored says that the target has exactly that.
	own    writer.TableSource
	stored bool
	others []writer.TableSource
}

// readWriters reads a table's writer notes. The group that this one has taken over from is not counted as another writer, and
// its note is inherited.
func (p *Checker) readWriters(ctx context.Context, route writer.Route) (tableWriters, error) {
	notes, err := p.Clients.Target.Sources.List(ctx, route.Table)
	settings := p.Clients.Config
	w := tableWriters{own: writer.TableSource{Group: settings.Kafka.Group, Topic: route.Topic, Named: settings.NamesTable(route.Topic)}}
	for _, note := range notes {
		ours := note.Group == w.own.Group
		switch {
		case note.Topic == route.Topic && (ours || (note.Group == p.predecessor() && w.own.Columns == nil)):
			w.own.Columns, w.own.Version, w.stored = note.Columns, note.Version, ours && note.Named == w.own.Named
		case ours && settings.Kafka.Wants(note.Topic):
			note.Named = settings.NamesTable(note.Topic)
			w.others = append(w.others, note)
		case ours || note.Group != p.predecessor():
			w.others = append(w.others, note)
		}
	}
	return w, err
}

// OtherWriters returns the other topics and groups that write to a route's table.
func (p *Checker) OtherWriters(ctx context.Context, route writer.Route) ([]writer.TableSource, error) {
	w, err := p.readWriters(ctx, route)
	return w.others, err
}

// checkWriters blocks a table with a second writer, unless both configs name the table exactly.
func (p *Checker) checkWriters(route writer.Route, w tableWriters) (findings change.Findings) {
	for _, other := range w.others {
		if !w.own.Named || !other.Named {
			findings = append(findings, change.Blocking(
				fmt.Sprintf("the topic %s of the group %q also feeds this table, so their rows could replace each other", other.Topic, other.Group),
				"give this topic another `name` under tables or, if they are meant to share the table, give both its name"+p.orForget(route, other),
			).Finding())
		}
	}
	return findings
}

func (p *Checker) orForget(route writer.Route, other writer.TableSource) string {
	return "  or, if the other has stopped for good: " + p.Clients.Target.Traits.ForgetSource(route.Table, other)
}

// update puts a reviewed shape's columns in the topic's own note, unless the shape is an older one.
func (w *tableWriters) update(r *review) {
	names := namesOf(r.columns.Newest)
	if !r.shape.KeyOnly && !r.older && !slices.Equal(names, w.own.Columns) {
		version := offsets.Position{}.After(r.seen.Offset, offsets.NoEpoch, r.seen.Millis).LastVersion
		w.own.Columns, w.own.Version, w.stored = names, max(w.own.Version, version), false
	}
}

// refreshWriterNote stores that the config now names the table exactly, so that other groups see this even while the topic is idle.
func (s *Inspection) refreshWriterNote(ctx context.Context, t *Topic) error {
	if t.Err() != nil || !s.clients.Config.NamesTable(t.Name) || s.formerTable(t).Table == "" {
		return nil
	}
	w, err := s.checker.readWriters(ctx, t.Route)
	if err != nil || w.stored {
		return err
	}
	return s.clients.Target.Sources.Record(ctx, t.Route.Table, w.own)
}
