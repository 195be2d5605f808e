package intake

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Refine gives the source's type to each column that is written for the first time, and follows that type from then on. A
// column keeps the type of its events if the source is away at first, or has altered the column since the event.
func (c *catalog) Refine(ctx context.Context, request decode.RefineRequest) (map[string]change.Type, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, err := c.earlierColumns(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := notes.RefinedTypes.Of(ctx, c.clients.Notes, c.topic)
	if err != nil {
		return nil, err
	}
	noted := map[string]notes.ColumnType{}
	for _, note := range stored {
		noted[note.Name] = note.Body
	}
	types := maps.Clone(noted)
	if c.applies || c.previews {
		maps.Copy(types, c.currentTypes(ctx, request.Event, slices.DeleteFunc(slices.Clone(request.Columns), func(name string) bool {
			_, isNoted := noted[name]
			_, isWritten := earlier[name]
			return !isNoted && isWritten && !slices.Contains(request.Missing, name)
		})))
	}
	c.dropFailedBounds(types, noted, request)
	if err := c.storeRefined(ctx, types, noted); change.ClassOf(err) == change.Blocked {
		types = noted // other readers would not know of the rest
		c.dropFailedBounds(types, noted, request)
	} else if err != nil {
		return nil, err
	}
	refined := map[string]change.Type{}
	for name, t := range types {
		refined[name] = *t.Type()
	}
	return refined, nil
}

// FollowTypes has workers follow the source's types of some of the events' columns, which something other than a worker is
// about to add. They would otherwise take those for columns that were written without the catalog.
func FollowTypes(ctx context.Context, c *clients.Clients, topic string, table *source.Table, columns []change.Column) error {
	var types []notes.Note[notes.ColumnType]
	for _, column := range columns {
		name, sent := cmp.Or(column.SourceName, column.Name), cmp.Or(column.Unhashed, &column)
		if at := table.ColumnIndex(name); at >= 0 && !column.Added && table.Columns[at].Type.Kind == sent.Type.Kind {
			types = append(types, notes.Note[notes.ColumnType]{Topic: topic, Name: name, Body: eventType(&table.Columns[at])})
		}
	}
	if types == nil {
		return nil
	}
	return notes.RefinedTypes.Put(ctx, c.Notes, types...)
}

// currentTypes returns the types of those columns that have not been altered since an event.
func (c *catalog) currentTypes(ctx context.Context, event change.SourceEvent, names []string) map[string]notes.ColumnType {
	if len(names) == 0 || event.Table == "" {
		return nil
	}
	var (
		table   *source.Table
		altered []string
	)
	err := c.source.try(ctx, func(ctx context.Context) (err error) {
		table, err = c.describe(ctx, event)
		if table != nil {
			altered, err = c.clients.Source.AlteredSince(ctx, table, event)
		}
		return err
	})
	if err != nil {
		c.warn("", "the source's catalog cannot be read, so new columns get the types that their events have")
	}
	types := map[string]notes.ColumnType{}
	for i := 0; err == nil && table != nil && i < len(table.Columns); i++ {
		if column := &table.Columns[i]; slices.Contains(names, column.Name) && !slices.Contains(altered, column.Name) {
			types[column.Name] = eventType(column)
		}
	}
	return types
}

// dropFailedBounds takes the size from a type that a value has exceeded. It stays so, since the table's column is then widened.
func (c *catalog) dropFailedBounds(types, noted map[string]notes.ColumnType, request decode.RefineRequest) {
	if t, isKnown := types[request.Outgrown]; isKnown && reflect.DeepEqual(notes.TypeOf(&request.OutgrownType), &t) {
		c.unbounded[request.Outgrown] = true
	}
	for name, t := range types {
		if before, isNoted := noted[name]; c.unbounded[name] || (isNoted && reflect.DeepEqual(before, withoutBounds(t))) {
			types[name] = withoutBounds(t)
		}
	}
}

func withoutBounds(t notes.ColumnType) notes.ColumnType {
	switch {
	case t.Kind == change.Array.String():
		t.Elem = new(withoutBounds(*t.Elem))
	case t.Kind == change.Text.String() && t.Length > 0:
		t = notes.ColumnType{Kind: t.Kind, Native: "text"}
	case t.Kind == change.Decimal.String() && t.Native != change.Unsigned64:
		t = notes.ColumnType{Kind: t.Kind, Native: t.Native}
	}
	return t
}

func (c *catalog) storeRefined(ctx context.Context, types, noted map[string]notes.ColumnType) error {
	var changed []notes.Note[notes.ColumnType]
	for name, t := range types {
		if !reflect.DeepEqual(t, noted[name]) {
			changed = append(changed, notes.Note[notes.ColumnType]{Topic: c.topic, Name: name, Body: t})
		}
	}
	if !c.applies || changed == nil {
		return nil
	}
	return notes.RefinedTypes.Put(ctx, c.clients.Notes, changed...)
}
