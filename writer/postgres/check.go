package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// inspection is what the catalog says of a route and a shape. Probing, binding and setup all start from one.
type inspection struct {
	// table is ready to be written once nothing blocks and no step is left. Until then it has only the columns that fit.
	table    *table
	alter    alterer
	findings change.Findings
	steps    []evolve.Step
	// writable says that the table has enough for its statements to be tried.
	writable bool
}

func blockOn(column, cause, remedy string) change.Finding {
	return change.Finding{Severity: change.Block, Column: column, Cause: cause, Remedy: remedy}
}

func (t *target) Check(ctx context.Context, route writer.Route, shape *change.Shape) (change.Findings, error) {
	if hasOwnSQL(route) {
		return t.checkStatements(ctx, route, shape)
	}
	s, err := t.check(ctx, route, shape)
	if err != nil {
		return nil, t.explainLock(ctx, err, lockWait{table: route.Table})
	}
	return s.findings, nil
}

func (t *target) check(ctx context.Context, route writer.Route, shape *change.Shape) (*inspection, error) {
	s, err := t.inspect(ctx, t.pool, route, shape, false)
	if err != nil || !s.table.found.isTable {
		return s, err
	}
	findings, err := s.table.checkWrites(ctx, s.writable)
	s.findings = append(s.findings, findings...)
	return s, err
}

// inspect plans, for setup, also the steps that the config or the role's rights forbid a worker.
func (t *target) inspect(ctx context.Context, db querier, route writer.Route, shape *change.Shape, forSetup bool) (*inspection, error) {
	s := &inspection{table: &table{target: t, route: route, name: qualified(route.Table), shape: shape}, findings: t.checkTableName(route.Table)}
	if shape != nil {
		s.findings = append(s.findings, checkColumnNames(shape)...)
	}
	if len(s.findings) > 0 {
		return s, nil
	}
	types, err := newTypeChooser(ctx, db)
	if err != nil {
		return nil, err
	}
	schema, err := readNamespace(ctx, db, schemaOf(route.Table))
	if err != nil {
		return nil, err
	}
	// In this order, a table that another worker has just created and written to is never taken for vanished.
	written, err := t.state.hasWritten(ctx, db, route.Topic)
	if err != nil {
		return nil, err
	}
	found, err := readRelation(ctx, db, route.Table)
	if err != nil {
		return nil, err
	}
	s.table.found, s.table.fingerprint = found, found.fingerprint
	s.alter = alterer{name: cmp.Or(found.root, s.table.name), found: found, types: types}
	switch {
	case !found.exists() && written:
		return nil, faults.TableVanished()
	case !found.exists():
		s.planTable(schema, forSetup)
	case !found.isTable:
		s.findings = append(s.findings, blockOn("", "the name is that of a view, an index or something else that is no table", nameAnotherTable))
	case shape == nil:
		s.assumeShape()
	default:
		s.matchColumns(t.forbids(found, schema.role, forSetup))
	}
	if unusable := schema.checkUsage(); unusable != nil {
		s.findings, s.writable = append(s.findings, unusable...), false
	}
	return s, nil
}

// forbids says why a table may not be altered, if it may not.
func (t *target) forbids(found relation, role string, forSetup bool) string {
	switch {
	case forSetup:
	case !t.options.Evolve:
		return evolve.EvolveIsOff
	case !found.owned:
		return fmt.Sprintf("the role %q does not own the table", role)
	}
	return ""
}

// planTable plans a missing table, unless deletes are all that is known of it.
func (s *inspection) planTable(schema namespace, forSetup bool) {
	t := s.table
	var forbidden string
	switch {
	case forSetup:
	case !t.target.options.CreateTables:
		forbidden = "target.create is false"
	case !schema.mayCreate:
		forbidden = fmt.Sprintf("the role %q may not create it", schema.role)
	}
	if t.shape == nil || t.shape.KeyOnly {
		finding := change.Finding{Cause: "the table does not exist, and will be created when events show its columns"}
		if forbidden != "" {
			finding = blockOn("", "the table does not exist, and "+forbidden, "create it; once the topic has a row, `tailrace setup --print` shows how")
			if t.shape != nil {
				finding.Severity = change.Warning // the row that shows the columns may be behind these deletes
			}
		}
		if s.findings = append(s.findings, finding); t.shape != nil {
			t.encoders = slices.Repeat([]change.ColumnEncoder{change.Discard}, len(t.shape.Columns))
		}
		return
	}
	statements := append(schema.createSQL(), s.alter.types.createTableSQL(t.route.Table, t.shape))
	if forbidden != "" {
		s.findings = append(s.findings, blockOn("", "the table does not exist, and "+forbidden, schema.setupRemedy(statements, t.name)))
		return
	}
	s.findings = append(s.findings, change.Finding{Cause: "the table does not exist, and will be created", Remedy: script(statements)})
	for _, statement := range statements {
		s.steps = append(s.steps, evolve.Step{Statement: statement})
	}
}

// assumeShape stands in for events that are not known yet, with the table's own columns and key.
func (s *inspection) assumeShape() {
	t := s.table
	t.shape = &change.Shape{Mode: t.route.Mode}
	at := slices.IndexFunc(t.found.keyIndexes, keyIndex.usable)
	if at < 0 && t.route.Mode != change.AppendMode {
		s.findings = append(s.findings, change.Finding{
			Severity: change.Warning, Cause: "the table has no unique index that an upsert can use", Remedy: "give it the primary key of its source",
		})
		return
	}
	for index, c := range t.found.columns {
		t.shape.Columns, t.columns = append(t.shape.Columns, change.Column{Name: c.name, Type: c.holds}), append(t.columns, c)
		t.encoders = append(t.encoders, change.Discard)
		if at >= 0 && slices.Contains(t.found.keyIndexes[at].Columns, c.name) {
			t.shape.Key = append(t.shape.Key, index)
		}
	}
	s.writable = len(t.columns) > 0
}

// matchColumns compares the shape with a table that exists.
func (s *inspection) matchColumns(forbidden string) {
	t, shape, alter := s.table, s.table.shape, s.alter
	plan := evolve.Decide(evolve.Table{Columns: alter.columns(), DDL: alter, Forbidden: forbidden}, t.route, shape)
	s.findings, s.steps = append(s.findings, plan.Findings...), plan.Steps

	var fitting []int
	for index, at := range plan.Matches {
		if at >= 0 && s.bindColumn(shape.Columns[index], t.found.columns[at], slices.Contains(shape.Key, index)) {
			fitting = append(fitting, index)
		}
	}
	if len(fitting) < len(shape.Columns) {
		t.shape = narrowed(shape, fitting)
	}
	if s.writable = len(fitting) > 0 && (shape.Mode == change.AppendMode || len(t.shape.Key) == len(shape.Key)); s.writable {
		s.findings = append(s.findings, t.checkKey()...)
	}
}

// narrowed returns a shape with only some of its columns.
func narrowed(shape *change.Shape, kept []int) *change.Shape {
	part := &change.Shape{KeyOnly: shape.KeyOnly, Mode: shape.Mode}
	if shape.Mode == change.SoftDeleteMode && !slices.Contains(kept, len(shape.Columns)-1) {
		part.Mode = change.MirrorMode
	}
	for at, index := range kept {
		part.Columns = append(part.Columns, shape.Columns[index])
		if slices.Contains(shape.Key, index) {
			part.Key = append(part.Key, at)
		}
	}
	return part
}

// bindColumn gives the table one more column and its slot, and reports whether any value could go into that.
func (s *inspection) bindColumn(from change.Column, to column, isKey bool) bool {
	t, alter := s.table, s.alter
	if to.generated && !isKey {
		to.wire, to.cast = byteaWire, byteaWire.name // its cells travel empty, and are never stored
		t.columns, t.encoders = append(t.columns, to), append(t.encoders, change.Discard)
		return true
	}
	encoder := change.ColumnEncoder{
		TypeName: to.declared, NotNull: to.notNull, NeedsValue: t.shape.Mode == change.AppendMode, Append: to.wire.write, AppendKey: to.wire.writeKey,
		AppendPrefix: to.appendPrefix(),
		Widen:        alter.widening(from.Type, to), AllowNull: alter.allowNullSQL(to) + ";",
	}
	if encoder.AppendKey == nil {
		encoder.AppendKey = encoder.Append
	}
	var possible bool
	if encoder.Fit, possible = fit.Compile(from.Type, to.holds); !possible {
		if from.Type.Kind != change.Text { // to any other type, PostgreSQL has no cast or one that loses something
			encoder.Widen = fmt.Sprintf("the stored values cannot be cast exactly, so rebuild the column as %s, and reload its rows by snapshotting the table again", alter.types.typeFor(from.Type))
		}
		fault, _ := errors.AsType[*change.Fault](fit.Mismatch(from, to.holds, encoder))
		s.findings = append(s.findings, fault.Finding())
		return false
	}
	if _, narrow := evolve.Wider(from.Type, to.holds); narrow && to.dependent != "" && !from.Inferred && !from.HasInvalidPolicy {
		s.findings = append(s.findings, change.Finding{
			Severity: change.Warning, Column: from.Name, Remedy: encoder.Widen,
			Cause: "the type " + to.declared + " cannot hold every value of the source's, and cannot be widened as it stands, so each value decides",
		})
	}
	t.columns, t.encoders = append(t.columns, to), append(t.encoders, encoder)
	return true
}
