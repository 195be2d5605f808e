package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// feeders are the notes of who feeds a table, as one topic sees them.
type feeders struct {
	// own is the topic's note as it should be, and stored says that the target has it so.
	own    writer.TableSource
	stored bool
	others []writer.TableSource
}

// readFeeders leaves out the group that this one has taken over from, and inherits its note.
func (p *Checker) readFeeders(ctx context.Context, route writer.Route) (feeders, error) {
	notes, err := p.Clients.Target.Sources.List(ctx, route.Table)
	f := feeders{own: writer.TableSource{Group: p.Clients.Config.Kafka.Group, Topic: route.Topic, Named: p.Clients.Config.NamesTable(route.Topic)}}
	for _, note := range notes {
		switch ours := note.Group == f.own.Group; {
		case note.Topic == route.Topic && (ours || (note.Group == p.predecessor() && f.own.Columns == nil)):
			f.own.Columns, f.own.Version, f.stored = note.Columns, note.Version, ours && note.Named == f.own.Named
		case ours && p.Clients.Config.Kafka.Wants(note.Topic):
			note.Named = p.Clients.Config.NamesTable(note.Topic)
			f.others = append(f.others, note)
		case ours || note.Group != p.predecessor():
			f.others = append(f.others, note)
		}
	}
	return f, err
}

// OtherFeeders returns the topics and groups that feed a route's table too.
func (p *Checker) OtherFeeders(ctx context.Context, route writer.Route) ([]writer.TableSource, error) {
	f, err := p.readFeeders(ctx, route)
	return f.others, err
}

// judgeFeeders blocks a second feeder, unless the table is named for both.
func (p *Checker) judgeFeeders(route writer.Route, f feeders) (findings change.Findings) {
	for _, other := range f.others {
		if !f.own.Named || !other.Named {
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

// follow takes a shape into the topic's note, unless the note knows of a newer one.
func (f *feeders) follow(r *review) {
	names := namesOf(r.columns.Newest)
	if !r.shape.KeyOnly && !r.older && !slices.Equal(names, f.own.Columns) {
		version := offsets.Position{}.After(r.seen.Offset, offsets.NoEpoch, r.seen.Millis).LastVersion
		f.own.Columns, f.own.Version, f.stored = names, max(f.own.Version, version), false
	}
}

// renewNote tells other groups that the config has come to name a table, even while its topic is quiet.
func (s *Inspection) renewNote(ctx context.Context, t *Topic) error {
	if t.Err() != nil || !s.clients.Config.NamesTable(t.Name) || s.formerTable(t).Table == "" {
		return nil
	}
	f, err := s.checker.readFeeders(ctx, t.Route)
	if err != nil || f.stored {
		return err
	}
	return s.clients.Target.Sources.Record(ctx, t.Route.Table, f.own)
}
