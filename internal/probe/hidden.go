package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/internal/config"
	"github.com/tailrace-cdc/tailrace/internal/notes"
	"github.com/tailrace-cdc/tailrace/writer"
)

// What a worker hides is stored with the table, and binds every worker after it. A process changes only the notes that
// are older than itself, so the two configs of a rollout never take turns, and the later one counts.

// hiddenColumns are a table's notes as one topic sees them, by the column's name at the source.
type hiddenColumns struct {
	own, others map[string]notes.Hidden
}

func (p *Prober) readHidden(ctx context.Context, route writer.Route) (hiddenColumns, error) {
	stored, err := notes.HiddenKind.List(ctx, p.Notes, writer.NoteFilter{AnyGroup: true, Table: p.Traits.Label(route.Table)})
	hidden := hiddenColumns{own: map[string]notes.Hidden{}, others: map[string]notes.Hidden{}}
	for _, note := range stored {
		into := hidden.others
		if note.Topic == route.Topic {
			into = hidden.own
		}
		if note.Body.Since.After(into[note.Name].Since) {
			into[note.Name] = note.Body
		}
	}
	return hidden, err
}

// find returns the note that keeps a column from being written in the clear: one of its name, or of the hashes in its target.
func find(hidden map[string]notes.Hidden, column notes.Column) (note notes.Hidden, found bool) {
	if note, found = hidden[column.Source]; found {
		return note, found
	}
	for _, source := range slices.Sorted(maps.Keys(hidden)) {
		note := hidden[source]
		if hasName([]string{source}, column.Source) || (note.How == notes.Hashed && hasName([]string{note.Column}, column.Name)) {
			return note, true
		}
	}
	return note, false
}

func (p *Prober) mayChange(note notes.Hidden) bool { return note.Since.Before(p.hiding.startedAt) }

func sampleOf(pepper []byte) string {
	const digits = 8
	return decode.Hash(&change.Type{Kind: change.Text}, change.Cell{Bytes: []byte("tailrace")}, pepper)[:digits]
}

// HideColumns stores what the config hides of the topics' columns, and stops the workers that would expose them. A
// worker does so as it starts, whichever partitions it is given.
func (p *Prober) HideColumns(ctx context.Context, topics []string) (err error) {
	s := &Survey{prober: p}
	if s.all, err = p.Kafka.Topics(ctx); err != nil {
		return err
	}
	s.list(topics)
	s.findTables(ctx)
	samples, err := p.sample(ctx, s.Topics, oldestRecords, newestRecords)
	if err != nil {
		return err
	}
	p.forEach(ctx, s.Topics, func(ctx context.Context, t *Topic) error {
		var sources []string
		for _, seen := range samples[t.Name].shapes {
			sources = append(sources, seen.shape.SourceNames...)
		}
		if t.Err() != nil {
			return nil
		}
		_, h, err := p.readPast(ctx, t.Route)
		if err != nil {
			return err
		}
		return p.hide(ctx, t.Route, slices.Concat(sources, h.Sources))
	})
	for _, t := range s.Topics {
		err = cmp.Or(err, t.passing) // a block is told of when the topic is bound
	}
	return err
}

// hide stores those of the source's columns that the config hides. An exposing worker stores its history and then reads
// these notes, and this reads the history after storing them. So either that worker blocks, or it is fenced.
func (p *Prober) hide(ctx context.Context, route writer.Route, sources []string) error {
	table := p.Config.TableFor(route.Topic)
	if !table.Hides() {
		return nil
	}
	lock, _ := p.hiding.storing.LoadOrStore(route.Topic, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	hidden, err := p.readHidden(ctx, route)
	if err != nil {
		return err
	}
	changed := map[string]notes.Hidden{}
	for _, source := range sources {
		note, due, err := p.nextNote(ctx, route, table, source, hidden.own[source])
		if err != nil {
			return err
		}
		if due {
			changed[source] = note
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := p.storeHidden(ctx, route, changed); err != nil {
		return err
	}
	if err := p.fenceExposers(ctx, route, changed, hidden); err != nil {
		return err
	}
	return p.storeHidden(ctx, route, changed)
}

// nextNote reports whether a column's note is to be stored, or its fence still to be raised.
func (p *Prober) nextNote(ctx context.Context, route writer.Route, table config.Table, source string, known notes.Hidden) (notes.Hidden, bool, error) {
	note := notes.Hidden{How: table.HidingOf(source), Since: time.Now(), Sample: known.Sample, Unfenced: true}
	if note.How == notes.Shown {
		return note, false, nil
	}
	note.Column = cmp.Or(table.Column(source).Name, known.Column, source)
	if note.How == notes.Hashed {
		note.Column, note.Sample = cmp.Or(table.Column(source).Name, source), sampleOf(table.PepperOf(source))
	}
	if !p.mayChange(known) || (note.How == known.How && note.Sample == known.Sample && note.Column == known.Column) {
		return known, known.Unfenced, nil
	}
	if known.Sample != "" && note.Sample != known.Sample {
		hasRows, err := p.Target.HasRows(ctx, route.Table)
		return note, !hasRows, err
	}
	return note, true, nil
}

func (p *Prober) storeHidden(ctx context.Context, route writer.Route, bySource map[string]notes.Hidden) error {
	var list []notes.Note[notes.Hidden]
	for source, note := range bySource {
		list = append(list, notes.Note[notes.Hidden]{Topic: route.Topic, Name: source, Table: p.Traits.Label(route.Table), Body: note})
	}
	if len(list) == 0 {
		return nil
	}
	return notes.HiddenKind.Put(ctx, p.Notes, list...)
}

// fenceExposers stops the workers that may be bound to write the columns otherwise, and notes in changed that it has.
func (p *Prober) fenceExposers(ctx context.Context, route writer.Route, changed map[string]notes.Hidden, before hiddenColumns) error {
	f, h, err := p.readPast(ctx, route)
	if err != nil {
		return err
	}
	needed, written := len(f.others) > 0 || (!h.stored && h.Newest != nil), slices.Concat(h.Newest, h.Gone)
	var token int64
	for source, note := range changed {
		for _, column := range written {
			if column.Source != source {
				continue
			}
			if note.How != notes.Hashed {
				note.Column = column.Name // the config may have renamed it until now
			}
			needed = needed || !column.Hashed || before.own[source].How == notes.Hashed
		}
		token, note.Unfenced = max(token, note.Since.UnixMicro()), false
		changed[source] = note
	}
	if !needed {
		return nil
	}
	refusal := p.Fence(ctx, route, token)
	if _, refused := faultIn(refusal); !refused {
		return refusal
	}
	// A table that has nothing in the clear is most likely hidden as it was by an earlier release, and need not block.
	columns, err := p.readTableColumns(ctx, route.Table)
	if err != nil {
		return err
	}
	for _, note := range changed {
		erase, err := p.Target.EraseScript(ctx, route.Table, writer.HiddenColumn{Name: columns.spelling(note.Column), Hashed: note.How == notes.Hashed})
		if err != nil || erase != nil {
			return cmp.Or(err, refusal)
		}
	}
	return nil
}

// Fence has the group's workers drop what they hold for a table, and bind again. No write of theirs lands after it, but
// for an insert that a versioned target has already begun.
func (p *Prober) Fence(ctx context.Context, route writer.Route, token int64) error {
	f, err := p.readFeeders(ctx, route)
	if err != nil {
		return err
	}
	refusal := p.Target.Fence(ctx, route.Table, token)
	if p.Traits.Versioned && refusal == nil {
		return nil
	}
	for _, feeder := range append(f.others, f.own) {
		if feeder.Group != f.own.Group {
			continue
		}
		unchanged := func(stored map[int32]writer.Stored) (map[int32]writer.Stored, error) { return stored, nil }
		if err := p.Target.Amend(ctx, feeder.Topic, unchanged); err != nil {
			return err
		}
	}
	return refusal
}

// judgeHidden blocks a shape that would write in the clear what is hidden, and gives the route its hidden columns. It
// returns the notes of the columns that a setting shows again.
func (r *review) judgeHidden(ctx context.Context) (shown map[string]notes.Hidden, err error) {
	hidden, err := r.readHidden(ctx, r.route)
	if err != nil {
		return nil, err
	}
	table, shown := r.Config.TableFor(r.route.Topic), map[string]notes.Hidden{}
	for _, column := range r.columns.Newest {
		note, own := find(hidden.own, column)
		if !own {
			note, _ = find(hidden.others, column)
		}
		switch explicit := table.Shows(column.Source, note.How); {
		case column.Hashed:
			err = errors.Join(err, r.judgeHash(ctx, table, column, hidden.own[column.Source]))
		case note.How == "" || note.How == notes.Shown || (explicit && !own):
		case explicit && r.mayChange(note):
			shown[column.Source] = notes.Hidden{How: notes.Shown, Since: time.Now(), Column: column.Name}
			err = errors.Join(err, r.judgeRekeying(ctx, column, note.How == notes.Hashed))
		default:
			r.add(change.Block, column.Source, "a worker has hidden this column, and this config would write it in the clear",
				"restart with the config that hides it  or, to show it from now on, set "+change.ColumnSetting(column.Source, "drop: false")+" and restart")
		}
	}
	r.judgeRenamedHidden(table, hidden)
	r.listHidden(table, hidden)
	return shown, err
}

func (r *review) judgeHash(ctx context.Context, table config.Table, column notes.Column, note notes.Hidden) error {
	if note.Sample != "" && note.Sample != sampleOf(table.PepperOf(column.Source)) {
		hasRows, err := r.Target.HasRows(ctx, r.route.Table)
		if hasRows || !r.mayChange(note) {
			r.add(change.Block, column.Source, "the table's hashes were made with another secret, so equal values would no longer have equal hashes",
				"restore that secret  or, to change it, empty the table and run "+refillCommand(r.route.Topic))
		}
		return err
	}
	known := findColumn(r.history.Newest, column.Name)
	if known == nil || known.Hashed || !r.isKey(column.Name) {
		return nil
	}
	erase, err := r.Target.EraseScript(ctx, r.route.Table, writer.HiddenColumn{Name: r.table.spelling(column.Name), Hashed: true})
	return errors.Join(err, r.judgeRekeying(ctx, column, erase != nil))
}

func (r *review) judgeRekeying(ctx context.Context, column notes.Column, changes bool) error {
	if !changes || !r.isKey(column.Name) {
		return nil
	}
	hasRows, err := r.Target.HasRows(ctx, r.route.Table)
	if hasRows {
		r.add(change.Block, column.Source, "it is part of the key, and the config has begun or ceased to hash it, so no change would find its stored row",
			"undo that  or empty the table and run "+refillCommand(r.route.Topic))
	}
	return err
}

// judgeRenamedHidden blocks events that have lost a hidden column and gained one in the clear, or put one in its place.
func (r *review) judgeRenamedHidden(table config.Table, hidden hiddenColumns) {
	if r.older || r.shape.KeyOnly || r.history.Newest == nil {
		return
	}
	before, now := r.history.Sources, r.columns.Sources
	for _, lost := range slices.Sorted(maps.Keys(hidden.own)) {
		// An earlier release noted only the columns that it wrote.
		if hidden.own[lost].How == notes.Shown || hasName(now, lost) || (r.history.stored && !hasName(before, lost)) {
			continue
		}
		for _, column := range r.columns.Newest {
			isNew := !hasName(before, column.Source) && (r.history.stored || findColumn(r.history.Newest, column.Name) == nil)
			tookItsPlace := hasName(before, column.Source) && hasMoved(before, now) && tookPlace(before, now, column.Source, lost)
			if (isNew || tookItsPlace) && !column.Hashed && !table.Shows(column.Source, notes.Unlisted) {
				r.findings = r.findings.With(decode.MayBeHidden(column.Source, lost).Finding())
			}
		}
	}
}

// listHidden takes the notes too, since a shape that has only the key does not name the other columns.
func (r *review) listHidden(table config.Table, hidden hiddenColumns) {
	r.route.Hidden = nil
	for _, source := range slices.Concat(r.columns.Sources, slices.Sorted(maps.Keys(hidden.own))) {
		how := table.HidingOf(source)
		name := cmp.Or(table.Column(source).Name, hidden.own[source].Column, source)
		column := writer.HiddenColumn{Name: r.table.spelling(name), Hashed: how == notes.Hashed}
		// Another column may be mapped to its name.
		isWritten := slices.ContainsFunc(slices.Concat(r.columns.Newest, r.history.Newest), func(c notes.Column) bool {
			return c.Name == name && table.HidingOf(c.Source) == notes.Shown
		}) || table.Column(name).From != ""
		if how != notes.Shown && column.Name != "" && !isWritten && !slices.Contains(r.route.Hidden, column) {
			r.route.Hidden = append(r.route.Hidden, column)
		}
	}
}

// searchPatience bounds the search for values in the clear, which reads the whole of a table that has none.
const searchPatience = patience / 2

// findLeftovers warns of what the table holds from before its columns were hidden.
func (r *review) findLeftovers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, searchPatience)
	defer cancel()
	for _, column := range r.route.Hidden {
		statements, err := r.Target.EraseScript(ctx, r.route.Table, column)
		if ctx.Err() != nil {
			r.add(change.Note, column.Name, fmt.Sprintf("no value in the clear was found in %s, and the rest of the table was not searched", searchPatience), "")
			return nil
		}
		if _, toldElsewhere := faultIn(err); err != nil && !toldElsewhere {
			return err
		}
		if statements != nil {
			r.add(change.Warning, column.Name, "it is hidden, and the table still has values that were written before that", "to erase them: "+script(statements))
		}
	}
	return nil
}

// HasHidden reports whether any worker hides a column of the route's table.
func (p *Prober) HasHidden(ctx context.Context, route writer.Route) (bool, error) {
	hidden, err := p.readHidden(ctx, route)
	maps.Copy(hidden.others, hidden.own)
	return slices.ContainsFunc(slices.Collect(maps.Values(hidden.others)), func(note notes.Hidden) bool { return note.How != notes.Shown }), err
}

// Guard is for a command that writes rows without binding. It blocks a shape that would expose a hidden column, and
// returns the route to write it by. It writes nothing.
func (p *Prober) Guard(ctx context.Context, route writer.Route, shape *change.Table) (writer.Route, error) {
	r, _, err := p.openReview(ctx, route, shape, Sighting{Partition: anyPartition})
	if err == nil {
		_, err = r.judgeHidden(ctx)
	}
	if err != nil {
		return route, err
	}
	route.Hidden = r.route.Hidden
	return route, r.findings.Err()
}
