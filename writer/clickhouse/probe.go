package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// report gathers findings.
type report struct {
	findings change.Findings
}

// note takes a block as a finding, and returns any other error. A vanished table stays an error, so that it keeps its reason.
func (r *report) note(err error) error {
	if fault := change.Lasting(err); fault != nil && fault.Class == change.Blocked && fault.Reason != change.TableVanished {
		r.findings = append(r.findings, fault.Finding())
		return nil
	}
	return err
}

func (r *report) add(severity change.Severity, column, cause, remedy string) {
	r.findings = append(r.findings, change.Finding{Severity: severity, Column: column, Cause: cause, Remedy: remedy})
}

// inspection is one look at a table. Its binding is whole only if nothing blocks and there are no steps to run.
type inspection struct {
	*table
	report
	actor
	server *server
	steps  []evolve.Step
}

// actor is who would run the steps. What the config and the user's rights forbid a worker, setup may still print.
type actor bool

const asWorker, asSetup actor = false, true

func (t *target) Check(ctx context.Context, route writer.Route, shape *change.Shape) (change.Findings, error) {
	p, err := t.inspect(ctx, route, shape, asWorker)
	return p.findings, err
}

// inspect writes nothing. The shape may be nil.
func (t *target) inspect(ctx context.Context, route writer.Route, shape *change.Shape, who actor) (*inspection, error) {
	p := &inspection{actor: who, table: &table{
		target: t, route: route, name: t.resolve(route.Table), shape: shape,
		extended: new(atomic.Pointer[table]), strayWarning: new(sync.Once),
	}}
	return p, p.note(p.run(ctx))
}

func (p *inspection) run(ctx context.Context) (err error) {
	if err := p.target.refuseStateName(p.name); err != nil {
		return err
	}
	if p.server, err = p.target.probe(ctx); err != nil {
		return err
	}
	if p.found, err = p.target.readRelation(ctx, p.name); err != nil {
		return err
	}
	lacking, err := p.target.requireRights(ctx, &p.report, p.name)
	if err != nil {
		return err
	}
	if !p.found.exists() && len(lacking) == len(writeRights) && p.actor == asWorker {
		return nil // the catalog hides a table from a user who has no right to it
	}
	if !p.found.exists() {
		if err := p.planCreation(ctx); err != nil || !p.found.exists() {
			return err
		}
	}
	engineErr := p.readEngine(p.found, p.route)
	if p.noteLayout(engineErr); !strings.HasSuffix(p.found.Engine, "MergeTree") {
		return nil
	}
	p.requireWritable(p.name, p.found)
	if !slices.Contains(lacking, "SELECT") && p.route.Mode != change.AppendMode {
		if err := p.note(p.target.refuseRowPolicy(ctx, p.name)); err != nil {
			return err
		}
	}
	if err := p.checkDurability(ctx, engineErr == nil); err != nil || p.shape == nil {
		return err
	}
	return p.matchColumns(ctx, engineErr == nil)
}

// noteLayout notes a fault of the table's engine or keys. If it has no remedy, that is another table.
func (p *inspection) noteLayout(err error) {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		if fault.Remedy == "" {
			fault.Remedy = p.rebuildRemedy()
		}
		p.findings = append(p.findings, fault.Finding())
	}
}

// planCreation plans a missing table, unless deletes are all that is known of it.
func (p *inspection) planCreation(ctx context.Context) error {
	switch fed, err := p.target.hasFed(ctx, p.route.Topic); {
	case err != nil:
		return err
	case fed:
		// Another worker may have created it, and written to it, since it was found missing.
		if p.found, err = p.target.readRelation(ctx, p.name); err == nil && !p.found.exists() {
			err = faults.TableVanished()
		}
		return err
	case p.shape != nil && p.shape.KeyOnly:
		p.slots = slices.Repeat([]change.ColumnEncoder{change.Discard}, len(p.shape.Columns))
		return nil
	}
	if err := p.note(p.target.refuseLongName(ctx, p.name)); err != nil {
		return err
	}
	databaseEngine, err := p.target.databaseEngine(ctx, p.name.Schema)
	if err != nil {
		return err
	}
	forbidden, err := p.creationForbidden(ctx, databaseEngine)
	if err != nil {
		return err
	}
	if p.shape == nil {
		if forbidden != "" {
			p.add(change.Block, "", "the table does not exist, and "+forbidden, "create it; once the topic has a record, `tailrace setup --print` shows how")
		} else {
			p.add(change.Note, "", "the table does not exist, and will be created from the topic's first row", "")
		}
		return nil
	}
	return p.planCreateStatements(ctx, databaseEngine, forbidden)
}

func (p *inspection) creationForbidden(ctx context.Context, databaseEngine string) (string, error) {
	switch {
	case p.actor == asSetup:
		return "", nil
	case !p.target.options.CreateTables:
		return "target.create is false", nil
	}
	return p.target.whyNotCreate(ctx, p.name, databaseEngine)
}

func (p *inspection) planCreateStatements(ctx context.Context, databaseEngine, forbidden string) error {
	p.layout = createdLayout(p.shape)
	if p.refuseNames(p.shape.Columns) {
		return nil
	}
	onReplicas, err := p.target.stateIsReplicated(ctx)
	if err != nil {
		return err
	}
	engine := "ReplacingMergeTree"
	if onReplicas || databaseEngine == "Replicated" {
		engine = "Replicated" + engine
	}
	statements := []string{createTableSQL(p.name, p.shape, p.target.decimal, engine, p.route.CreateWith)}
	if onReplicas && databaseEngine != "Replicated" && topLevelWords(p.route.CreateWith)["ENGINE"] == 0 {
		return faults.Blocked("", "the table does not exist, and it must be on every replica, as the positions are",
			"on each replica, or with ON CLUSTER, and with your replication path: "+script(statements))
	}
	if p.route.CreateWith != "" {
		if _, err := query[struct{}](ctx, p.target, "EXPLAIN AST "+statements[0]); err != nil {
			return err
		}
	}
	if databaseEngine == "" {
		statements = slices.Insert(statements, 0, createDatabaseSQL(p.name.Schema))
	}
	if forbidden != "" {
		return faults.Blocked("", "the table does not exist, and "+forbidden, script(statements))
	}
	p.add(change.Note, "", "the table does not exist, and will be created", script(statements))
	for _, statement := range statements {
		p.steps = append(p.steps, evolve.Step{Statement: statement})
	}
	return nil
}

// matchColumns finds each of the shape's columns in the table, and how to write it.
func (p *inspection) matchColumns(ctx context.Context, engineFits bool) error {
	if p.refuseNames(slices.DeleteFunc(slices.Clone(p.shape.Columns), func(c change.Column) bool {
		existing, exists := p.found.column(c.Name)
		return exists && !p.owns(existing)
	})) {
		return nil
	}
	offered := slices.DeleteFunc(slices.Clone(p.found.Columns), p.owns)
	plan, err := p.planChanges(ctx, offered)
	if err != nil {
		return err
	}
	p.findings, p.steps = append(p.findings, plan.Findings...), append(p.steps, plan.Steps...)

	inTarget := *p.shape // under the table's names, which may differ in letter case
	inTarget.Columns = slices.Clone(p.shape.Columns)
	for index, at := range plan.Matches {
		if at >= 0 {
			inTarget.Columns[index].Name = offered[at].Name
		}
	}
	if engineFits {
		p.noteLayout(p.place(p.found, &inTarget))
	}
	p.identity = slices.Clone(p.shape.Key)
	for index, at := range plan.Matches {
		if at >= 0 {
			if err := p.note(p.bindColumn(index, offered[at])); err != nil {
				return err
			}
		}
	}
	p.kept = p.keptColumns()
	return nil
}

func (p *inspection) bindColumn(index int, to column) (err error) {
	bound, slot := boundColumn{column: to}, change.Discard
	if !to.computed() {
		if bound.codec, slot, err = p.slotFor(p.server, index, to); err != nil {
			return err
		}
	}
	if slot.InSortKey = slices.Contains(p.places, to.Name); slot.InSortKey {
		p.identity = append(p.identity, index)
	}
	p.columns, p.slots = append(p.columns, bound), append(p.slots, slot)
	from := p.shape.Columns[index]
	if _, narrow := evolve.Wider(from.Type, bound.holds); narrow && to.Places == 1 && !from.Inferred && !from.HasInvalidPolicy {
		p.add(change.Warning, to.Name, "the type "+to.Type+" cannot hold every value of the source's, and ORDER BY or PARTITION BY keeps it from being widened", slot.Widen)
	}
	switch kind := bound.holds.Kind; {
	case slices.Contains(p.shape.Key, index) && bound.write != nil && !bound.holds.NotNull:
		p.add(change.Warning, to.Name, "this column of the key is Nullable, which slows merges, and no event can change a row that has NULL in it",
			p.retypeRemedy(to, withoutNullable(to.Type)))
	case p.shape.Mode == change.SoftDeleteMode && index == len(p.shape.Columns)-1 && kind != change.Bool && kind != change.Integer:
		return faults.Blocked(to.Name, "soft deletes need a Bool or an integer here, which takes the values that are written to it",
			fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO %s;", qualified(p.name), quote(to.Name), quote("former"+to.Name)))
	}
	return nil
}

// script spells statements for a person to paste.
func script(statements []string) string { return strings.Join(statements, "; ") + ";" }
