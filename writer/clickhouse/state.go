package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// stateTable is a ReplacingMergeTree in the URL's database, named tailrace_ and its name.
type stateTable struct {
	name, columns string
	// version is the engine's argument, and key the ORDER BY.
	version, key string
}

// stateTables are those that every worker needs. The table of notes is created with the first note.
var stateTables = []stateTable{positionsTable, sourcesTable, deadLettersTable}

func (t *target) stateName(s stateTable) writer.Name {
	return writer.Name{Schema: t.database, Table: "tailrace_" + s.name}
}

// stateIsReplicated tells how the positions are kept, or will be: replicated if all of their database's tables are.
func (t *target) stateIsReplicated(ctx context.Context) (bool, error) {
	positions, err := t.readTable(ctx, t.stateName(positionsTable))
	if err != nil || positions.exists() {
		return positions.replicated(), err
	}
	if engine, err := t.databaseEngine(ctx, t.database); err != nil || engine == "Replicated" {
		return true, err
	}
	tables, err := query[relation](ctx, t, "SELECT engine FROM system.tables WHERE database = "+quoteText(t.database)+" AND engine LIKE '%ReplacingMergeTree'")
	return len(tables) > 0 && !slices.ContainsFunc(tables, func(r relation) bool { return !r.replicated() }), err
}

// stateEngine gives a replicated table a path that all replicas arrive at, since each creates the table for itself.
func (t *target) stateEngine(ctx context.Context, s stateTable, databaseEngine string) (string, error) {
	switch onReplicas, err := t.stateIsReplicated(ctx); {
	case err != nil || !onReplicas:
		return "ReplacingMergeTree(" + s.version + ")", err
	case databaseEngine == "Replicated":
		return "ReplicatedReplacingMergeTree(" + s.version + ")", nil
	}
	replicas, err := query[struct{ Name, Shard string }](ctx, t, `SELECT any(replica_name) AS Name,
		(SELECT any(substitution) FROM system.macros WHERE macro = 'shard') AS Shard FROM system.replicas WHERE database = `+quoteText(t.database))
	if err != nil || len(replicas) != 1 {
		return "", fmt.Errorf("find this replica's name: %w", err)
	}
	return fmt.Sprintf("ReplicatedReplacingMergeTree(%s, %s, %s)",
		quoteText(path.Join("/clickhouse/tailrace", replicas[0].Shard, t.database, s.name)), quoteText(replicas[0].Name), s.version), nil
}

// stateScript returns the statements that make a state table, or none if it is there. It asks first, because IF NOT
// EXISTS needs the right to create even what exists. Inserts are synced, since a lost first position could be chosen anew.
func (t *target) stateScript(ctx context.Context, s stateTable) (statements []string, err error) {
	if found, err := t.readTable(ctx, t.stateName(s)); err != nil || found.exists() {
		return nil, err
	}
	databaseEngine, err := t.databaseEngine(ctx, t.database)
	if err != nil {
		return nil, err
	}
	if databaseEngine == "" {
		statements = append(statements, createDatabaseSQL(t.database))
	}
	engine, err := t.stateEngine(ctx, s, databaseEngine)
	return append(statements, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s\n) ENGINE = %s ORDER BY (%s) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
		qualified(t.stateName(s)), s.columns, engine, s.key)), err
}

func (t *target) createState(ctx context.Context, tables ...stateTable) error {
	for _, s := range tables {
		statements, err := t.stateScript(ctx, s)
		if err == nil {
			err = t.RunScript(ctx, statements)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// extraRights are those that a state table needs beside writeRights.
func (t *target) extraRights(ctx context.Context, s stateTable) ([]string, error) {
	if onReplicas, err := t.stateIsReplicated(ctx); !onReplicas || s != positionsTable {
		return nil, err
	}
	return []string{syncRight}, nil
}

func (t *target) CheckState(ctx context.Context) (change.Findings, error) {
	var r report
	if err := r.addBlock(t.requireWritableUser(ctx)); err != nil || r.findings != nil {
		return r.findings, err
	}
	for _, s := range stateTables {
		if err := r.addBlock(t.checkStateTable(ctx, &r, s)); err != nil {
			return nil, err
		}
	}
	if r.findings.Err() != nil {
		return r.findings, nil
	}
	if err := t.checkNotesTable(ctx, &r); err != nil {
		return nil, err
	}
	_, err := t.readPositions(ctx) // for their format
	err = r.addBlock(err)
	return r.findings, err
}

func (t *target) checkStateTable(ctx context.Context, r *report, s stateTable) error {
	name := t.stateName(s)
	extra, err := t.extraRights(ctx, s)
	if err != nil {
		return err
	}
	lacking, err := t.requireRights(ctx, r, name, extra...)
	if err != nil {
		return err
	}
	found, err := t.readTable(ctx, name)
	if err != nil {
		return err
	}
	if !found.exists() {
		return t.checkStateCreation(ctx, r, s)
	}
	if r.requireWritable(name, found); !slices.Contains(lacking, "SELECT") {
		err = t.checkRowPolicy(ctx, name)
	}
	return err
}

func (t *target) checkStateCreation(ctx context.Context, r *report, s stateTable) error {
	name := t.stateName(s)
	databaseEngine, err := t.databaseEngine(ctx, t.database)
	if err != nil {
		return err
	}
	forbidden, err := t.whyNotCreate(ctx, name, databaseEngine)
	if err != nil {
		return err
	}
	if forbidden == "" {
		r.add(change.Note, "", fmt.Sprintf("the state table %s does not exist, and will be created", name), "")
		return nil
	}
	statements, err := t.stateScript(ctx, s)
	if err != nil || statements == nil {
		return err
	}
	return faults.Blocked("", fmt.Sprintf("the state table %s is missing or hidden, and %s", name, forbidden), "run `tailrace setup` as a user who has it, or: "+oneLine(script(statements)))
}

func (t *target) SetupScript(ctx context.Context, plans []writer.Plan, role string) ([]string, error) {
	var statements, grants []string
	grant := func(name writer.Name, extra ...string) (err error) {
		rights := slices.Concat(writeRights, extra)
		if role == "" { // a user from users.xml can be granted nothing, not even what it has
			rights, err = t.lacking(ctx, qualified(name), rights...)
		}
		if rights != nil {
			grants = append(grants, grantSQL(rights, name, cmp.Or(role, t.user)))
		}
		return err
	}
	for _, s := range append(slices.Clip(stateTables), notesTable) {
		creation, err := t.stateScript(ctx, s)
		if err != nil {
			return nil, err
		}
		extra, err := t.extraRights(ctx, s)
		if err == nil {
			err = grant(t.stateName(s), extra...)
		}
		if err != nil {
			return nil, err
		}
		statements = append(statements, creation...)
	}
	created := map[writer.Name][]change.Column{}
	for _, plan := range plans {
		p, err := t.inspect(ctx, plan.Route, plan.Shape, asSetup)
		if change.ReasonOf(err) == change.TableVanished {
			continue // a new table would hide that the earlier rows are gone
		}
		if err == nil {
			err = grant(p.table.name)
		}
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", p.table.name, err)
		}
		statements = append(statements, p.setupStatements(created)...)
	}
	seen := map[string]bool{} // tables share databases, and topics may share tables
	return slices.DeleteFunc(append(statements, grants...), func(statement string) bool {
		repeated := seen[statement]
		seen[statement] = true
		return repeated
	}), nil
}

// setupStatements adds to a table that an earlier plan creates the columns which that lacks. created has those so far.
func (p *inspection) setupStatements(created map[writer.Name][]change.Column) (statements []string) {
	have, shared := created[p.table.name]
	if shared && len(p.steps) > 0 {
		for _, c := range p.table.shape.Columns {
			if !slices.ContainsFunc(have, func(other change.Column) bool { return strings.EqualFold(other.Name, c.Name) }) {
				statements, created[p.table.name] = append(statements, alterations{p.table}.Add([]change.Column{c})), append(created[p.table.name], c)
			}
		}
		return statements
	}
	if !p.table.found.exists() && len(p.steps) > 0 {
		created[p.table.name] = slices.Clone(p.table.shape.Columns)
	}
	for _, step := range p.steps {
		statements = append(statements, step.Statement)
	}
	return statements
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func (t *target) RunScript(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		err := t.exec(ctx, statement)
		if fault, ok := errors.AsType[*change.Fault](err); ok && fault.Class == change.Blocked {
			fault.Cause = oneLine(statement) + ": " + fault.Cause
		}
		if err != nil {
			return err
		}
	}
	return nil
}
