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

// addBlock takes a block as a finding, and returns any other error. A vanished table stays an error, so that it keeps its reason.
func (r *report) addBlock(err error) error {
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
	return p.report.findings, err
}

// inspect writes nothing. The shape may be nil.
func (t *target) inspect(ctx context.Context, route writer.Route, shape *change.Shape, who actor) (*inspection, error) {
	p := &inspection{actor: who, table: &table{
		target: t, route: route, name: t.resolve(route.Table), shape: shape,
		extended: new(atomic.Pointer[table]), oldRowWarning: new(sync.Once),
	}}
	return p, p.report.addBlock(p.run(ctx))
}

func (p *inspection) run(ctx context.Context) (err error) {
	if err := p.table.target.checkNotStateTable(p.table.name); err != nil {
		return err
	}
	if p.server, err = p.table.target.serverInfo(ctx); err != nil {
		return err
	}
	if p.table.found, err = p.table.target.readRelation(ctx, p.table.name); err != nil {
		return err
	}
	lacking, err := p.table.target.requireRights(ctx, &p.report, p.table.name)
	if err != nil {
		return err
	}
	if !p.table.found.exists() && len(lacking) == len(writeRights) && p.actor == asWorker {
		return nil // the catalog hides a table from a user who has no right to it
	}
	if !p.table.found.exists() {
		if err := p.planCreation(ctx); err != nil || !p.table.found.exists() {
			return err
		}
	}
	engineErr := p.table.readEngine(p.table.found, p.table.route)
	if p.addLayoutFault(engineErr); !strings.HasSuffix(p.table.found.Engine, "MergeTree") {
		return nil
	}
	p.report.requireWritable(p.table.name, p.table.found)
	if !slices.Contains(lacking, "SELECT") && p.table.route.Mode != change.AppendMode {
		if err := p.report.addBlock(p.table.target.checkRowPolicy(ctx, p.table.name)); err != nil {
			return err
		}
	}
	if err := p.checkDurability(ctx, engineErr == nil); err != nil || p.table.shape == nil {
		return err
	}
	return p.matchColumns(ctx, engineErr == nil)
}

// addLayoutFault notes a fault of the table's engine or keys. If it has no remedy, that is another table.
func (p *inspection) addLayoutFault(err error) {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		if fault.Remedy == "" {
			fault.Remedy = p.table.rebuildRemedy()
		}
		p.report.findings = append(p.report.findings, fault.Finding())
	}
}

// planCreation plans a missing table, unless deletes are all that is known of it.
func (p *inspection) planCreation(ctx context.Context) error {
	switch fed, err := p.table.target.hasWritten(ctx, p.table.route.Topic); {
	case err != nil:
		return err
	case fed:
		// Another worker may have created it, and written to it, since it was found missing.
		if p.table.found, err = p.table.target.readRelation(ctx, p.table.name); err == nil && !p.table.found.exists() {
			err = faults.TableVanished()
		}
		return err
	case p.table.shape != nil && p.table.shape.KeyOnly:
		p.table.encoders = slices.Repeat([]change.ColumnEncoder{change.Discard}, len(p.table.shape.Columns))
		return nil
	}
	if err := p.report.addBlock(p.table.target.checkNameLength(ctx, p.table.name)); err != nil {
		return err
	}
	databaseEngine, err := p.table.target.databaseEngine(ctx, p.table.name.Schema)
	if err != nil {
		return err
	}
	forbidden, err := p.creationForbidden(ctx, databaseEngine)
	if err != nil {
		return err
	}
	if p.table.shape == nil {
		if forbidden != "" {
			p.report.add(change.Block, "", "the table does not exist, and "+forbidden, "create it; once the topic has a record, `tailrace setup --print` shows how")
		} else {
			p.report.add(change.Note, "", "the table does not exist, and will be created from the topic's first row", "")
		}
		return nil
	}
	return p.planCreateStatements(ctx, databaseEngine, forbidden)
}

func (p *inspection) creationForbidden(ctx context.Context, databaseEngine string) (string, error) {
	switch {
	case p.actor == asSetup:
		return "", nil
	case !p.table.target.options.CreateTables:
		return "target.create is false", nil
	}
	return p.table.target.whyNotCreate(ctx, p.table.name, databaseEngine)
}

func (p *inspection) planCreateStatements(ctx context.Context, databaseEngine, forbidden string) error {
	p.table.layout = createdLayout(p.table.shape)
	if p.checkColumnNames(p.table.shape.Columns) {
		return nil
	}
	onReplicas, err := p.table.target.stateIsReplicated(ctx)
	if err != nil {
		return err
	}
	engine := "ReplacingMergeTree"
	if onReplicas || databaseEngine == "Replicated" {
		engine = "Replicated" + engine
	}
	statements := []string{createTableSQL(p.table.name, p.table.shape, p.table.target.decimal, engine, p.table.route.CreateWith)}
	if onReplicas && databaseEngine != "Replicated" && topLevelWords(p.table.route.CreateWith)["ENGINE"] == 0 {
		return faults.Blocked("", "the table does not exist, and it must be on every replica, as the positions are",
			"on each replica, or with ON CLUSTER, and with your replication path: "+script(statements))
	}
	if p.table.route.CreateWith != "" {
		if _, err := query[struct{}](ctx, p.table.target, "EXPLAIN AST "+statements[0]); err != nil {
			return err
		}
	}
	if databaseEngine == "" {
		statements = slices.Insert(statements, 0, createDatabaseSQL(p.table.name.Schema))
	}
	if forbidden != "" {
		return faults.Blocked("", "the table does not exist, and "+forbidden, script(statements))
	}
	p.report.add(change.Note, "", "the table does not exist, and will be created", script(statements))
	for _, statement := range statements {
		p.steps = append(p.steps, evolve.Step{Statement: statement})
	}
	return nil
}

// matchColumns finds each of the shape's columns in the table, and how to write it.
func (p *inspection) matchColumns(ctx context.Context, engineFits bool) error {
	if p.checkColumnNames(slices.DeleteFunc(slices.Clone(p.table.shape.Columns), func(c change.Column) bool {
		existing, exists := p.table.found.column(c.Name)
		return exists && !p.table.owns(existing)
	})) {
		return nil
	}
	offered := slices.DeleteFunc(slices.Clone(p.table.found.Columns), p.table.owns)
	plan, err := p.planChanges(ctx, offered)
	if err != nil {
		return err
	}
	p.report.findings, p.steps = append(p.report.findings, plan.Findings...), append(p.steps, plan.Steps...)

	inTarget := *p.table.shape // under the table's names, which may differ in letter case
	inTarget.Columns = slices.Clone(p.table.shape.Columns)
	for index, at := range plan.Matches {
		if at >= 0 {
			inTarget.Columns[index].Name = offered[at].Name
		}
	}
	if engineFits {
		p.addLayoutFault(p.table.checkSortKey(p.table.found, &inTarget))
	}
	p.table.identity = slices.Clone(p.table.shape.Key)
	for index, at := range plan.Matches {
		if at >= 0 {
			if err := p.report.addBlock(p.bindColumn(index, offered[at])); err != nil {
				return err
			}
		}
	}
	p.table.kept = p.table.keptColumns()
	return nil
}

func (p *inspection) bindColumn(index int, to column) (err error) {
	bound, encoder := boundColumn{column: to}, change.Discard
	if !to.computed() {
		if bound.codec, encoder, err = p.table.encoderFor(p.server, index, to); err != nil {
			return err
		}
	}
	if encoder.InSortKey = slices.Contains(p.table.locating, to.Name); encoder.InSortKey {
		p.table.identity = append(p.table.identity, index)
	}
	p.table.columns, p.table.encoders = append(p.table.columns, bound), append(p.table.encoders, encoder)
	from := p.table.shape.Columns[index]
	if _, narrow := evolve.Wider(from.Type, bound.holds); narrow && to.InSortKey == 1 && !from.Inferred && !from.HasInvalidPolicy {
		p.report.add(change.Warning, to.Name, "the type "+to.Type+" cannot hold every value of the source's, and ORDER BY or PARTITION BY keeps it from being widened", encoder.Widen)
	}
	switch kind := bound.holds.Kind; {
	case slices.Contains(p.table.shape.Key, index) && bound.write != nil && !bound.holds.NotNull:
		p.report.add(change.Warning, to.Name, "this column of the key is Nullable, which slows merges, and no event can change a row that has NULL in it",
			p.table.retypeRemedy(to, withoutNullable(to.Type)))
	case p.table.shape.Mode == change.SoftDeleteMode && index == len(p.table.shape.Columns)-1 && kind != change.Bool && kind != change.Integer:
		return faults.Blocked(to.Name, "soft deletes need a Bool or an integer here, which takes the values that are written to it",
			fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO %s;", qualified(p.table.name), quote(to.Name), quote("former"+to.Name)))
	}
	return nil
}

// script spells statements for a person to paste.
func script(statements []string) string { return strings.Join(statements, "; ") + ";" }
