package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/internal/notes"
	"github.com/tailrace-cdc/tailrace/writer"
)

// replacedTable is a table that has taken another's name while the positions stayed, as after a restore of that table alone.
const replacedTable change.SuspicionKind = "replaced_table"

// tablePast is a table as it is now, and as the topic's note has it.
type tablePast struct {
	now   writer.Identity
	noted *notes.TableIdentity // nil if there is no note
}

func (p *Prober) readTablePast(ctx context.Context, route writer.Route) (past tablePast, err error) {
	catalog, ok := p.Target.(writer.Catalog)
	if !ok || route.UpsertSQL != "" {
		return past, nil
	}
	known, err := notes.TableIdentities.Of(ctx, p.Notes, route.Topic, p.Traits.Label(route.Table))
	if _, toldElsewhere := faultIn(err); toldElsewhere {
		return past, nil
	}
	if err != nil {
		return past, err
	}
	if len(known) > 0 {
		past.noted = &known[0].Body
	}
	past.now, err = catalog.Identify(ctx, route.Table)
	return past, err
}

func (p *Prober) noteIdentity(ctx context.Context, route writer.Route, identity writer.Identity) error {
	return notes.TableIdentities.PutIfAllowed(ctx, p.Notes, notes.Note[notes.TableIdentity]{
		Topic: route.Topic, Name: p.Traits.Label(route.Table),
		Body: notes.TableIdentity{Table: identity.Table, Positions: identity.Positions, Since: time.Now()},
	})
}

// noteBoundTable remembers a table that has just been bound, and perhaps created, unless the topic has one already.
func (p *Prober) noteBoundTable(ctx context.Context, route writer.Route) error {
	past, err := p.readTablePast(ctx, route)
	if err != nil || past.now.Table == 0 || past.noted != nil {
		return err
	}
	return p.noteIdentity(ctx, route, past.now)
}

// markReplacedTable marks a topic whose rows went to an earlier table of the same name.
func (s *Survey) markReplacedTable(ctx context.Context, t *Topic) error {
	if t.Err() != nil {
		return nil
	}
	p := s.prober
	past, err := p.readTablePast(ctx, t.Route)
	switch {
	case err != nil:
		return err
	case past.now.Table == 0 && past.noted != nil: // an operator has accepted that it is gone
		return notes.TableIdentities.Remove(ctx, p.Notes, t.Name, p.Traits.Label(t.Route.Table))
	case past.now.Table == 0:
		return nil
	case past.noted == nil || past.noted.Positions != past.now.Positions: // the positions were restored with it
		return p.noteIdentity(ctx, t.Route, past.now)
	}
	history, err := p.Notes.History(ctx, t.Name)
	if err != nil {
		return err
	}
	wasReset := slices.ContainsFunc(history, func(e notes.HistoryEntry) bool {
		return e.Action == notes.Reset && e.At.After(past.noted.Since)
	})
	switch {
	case wasReset: // the operator has said where this table stands
		_, err = p.Notes.Clear(ctx, t.Name, func(m notes.Mark) bool { return m.Kind == replacedTable })
	case past.noted.Table == past.now.Table:
		return nil
	case s.formerTable(t).Table != "":
		err = p.Suspect(ctx, p.Log, t.Name, change.Suspicion{
			Kind: replacedTable, Incident: fmt.Sprint(past.now.Table),
			Cause:  "the table has been replaced by another of its name, as by a restore, and its positions have not, so it may lack changes",
			Remedy: "apply them again: `tailrace offsets reset " + t.Name + " --to TIME`, with a time before the backup began",
		}, time.Now())
	}
	if err != nil {
		return err
	}
	return p.noteIdentity(ctx, t.Route, past.now)
}
