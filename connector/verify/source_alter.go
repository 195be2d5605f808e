package verify

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// prepareRepair does what a worker does before it writes a shape. Only an operator's repair alters the table.
func (c *sourceCheck) prepareRepair(ctx context.Context, events *change.Shape, version uint64) error {
	if !c.repairs {
		return nil
	}
	if _, err := c.checkedRoute(ctx); err != nil || c.healing != nil {
		return err
	}
	if err := c.addColumns(ctx, events, version); err != nil {
		return err
	}
	return c.widenColumns(ctx)
}

// checkedRoute blocks if the source's rows would expose a hidden column.
func (c *sourceCheck) checkedRoute(ctx context.Context) (writer.Route, error) {
	return c.operator.Checker.CheckSourceExposure(ctx, c.topic.route, c.rows.mapper.Shape())
}

// lacking returns the names of the source's columns that the table does not have.
func (c *sourceCheck) lacking() (names []string) {
	for _, column := range c.rows.mapper.Shape().Columns {
		if indexOf(c.topic.columns, column.Name) < 0 {
			names = append(names, column.Name)
		}
	}
	return names
}

// addColumns creates the table or adds to it. It goes by the events where they have the columns.
func (c *sourceCheck) addColumns(ctx context.Context, events *change.Shape, version uint64) error {
	lacking, hadTable := c.lacking(), len(c.topic.columns) > 0
	if events != nil && slices.ContainsFunc(lacking, func(name string) bool { return indexOf(events.Columns, name) >= 0 }) {
		if err := c.addFromEvents(ctx, events, version); err != nil {
			return err
		}
	}
	if len(c.lacking()) > 0 {
		if err := c.addFromSource(ctx); err != nil {
			return err
		}
	}
	if hadTable {
		c.report.AddedColumns = append(c.report.AddedColumns, lacking...)
	}
	return nil
}

func (c *sourceCheck) addFromEvents(ctx context.Context, events *change.Shape, version uint64) error {
	t := c.topic
	added := slices.DeleteFunc(slices.Clone(events.Columns), func(column change.Column) bool { return indexOf(t.columns, column.Name) >= 0 })
	if err := intake.FollowTypes(ctx, t.clients, t.name, c.origin.Table, added); err != nil {
		return err
	}
	if _, _, err := c.operator.Checker.Bind(ctx, t.route, events, version); err != nil {
		return err
	}
	return c.describeAgain(ctx)
}

// addFromSource marks the table suspect, since the new columns are empty until the repair has finished.
func (c *sourceCheck) addFromSource(ctx context.Context) error {
	t, shape, added := c.topic, c.rows.mapper.Shape(), c.lacking()
	route, err := c.checkedRoute(ctx)
	if err != nil {
		return err
	}
	for _, column := range shape.Columns {
		if slices.Contains(added, column.Name) {
			c.consent.Columns = append(c.consent.Columns, cmp.Or(column.SourceName, column.Name))
		}
	}
	if err := c.storeConsent(ctx); err != nil {
		return err
	}
	cause := fmt.Sprintf("a repair has added the columns %q, and has not filled them", added)
	if err := c.operator.Checker.MarkMissed(ctx, t.name, cause); err != nil {
		return err
	}
	return c.bindSource(ctx, route)
}

// widenColumns leaves a table that may not be altered as it is. Each value that does not fit is then reported.
func (c *sourceCheck) widenColumns(ctx context.Context) error {
	t, shape := c.topic, c.rows.mapper.Shape()
	route, err := c.checkedRoute(ctx)
	if err != nil {
		return err
	}
	planned, err := t.clients.Target.Catalog.Check(ctx, route, shape)
	altersColumn := func(finding change.Finding) bool { return indexOf(shape.Columns, finding.Column) >= 0 }
	if err != nil || len(planned.Of(change.Block)) > 0 || !slices.ContainsFunc(planned.Of(change.Note), altersColumn) {
		return err
	}
	return c.bindSource(ctx, route)
}

// bindSource makes the table suit the source's columns.
func (c *sourceCheck) bindSource(ctx context.Context, route writer.Route) error {
	if _, err := c.topic.clients.Target.Writer.Bind(ctx, route, c.rows.mapper.Shape()); err != nil {
		return err
	}
	return c.describeAgain(ctx)
}

func (c *sourceCheck) describeAgain(ctx context.Context) error {
	t := c.topic
	columns, err := t.clients.Target.Catalog.Describe(ctx, t.route.Table)
	if err != nil {
		return err
	}
	for _, before := range t.columns {
		if at := indexOf(columns, before.Name); at >= 0 && !reflect.DeepEqual(before.Type, columns[at].Type) {
			c.report.note(fmt.Sprintf("the column %q was widened", before.Name))
		}
	}
	t.columns = columns
	t.decoder.SetTarget(t.columns, t.route.Partitions)
	return nil
}
