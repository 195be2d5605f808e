package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
)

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
	tables, err := evolve.SetupStatements(plans, func(plan writer.Plan) (evolve.SetupTable, error) {
		p, err := t.inspect(ctx, plan.Route, plan.Shape, evolve.ForSetup())
		name := p.table.name
		if err == nil {
			err = grant(name)
		}
		if err != nil {
			return evolve.SetupTable{}, fmt.Errorf("table %s: %w", name, err)
		}
		return evolve.SetupTable{Name: qualified(name), Exists: p.table.found.exists(), Steps: p.steps, DDL: alterations{p.table}}, nil
	})
	if err != nil {
		return nil, err
	}
	return evolve.Distinct(slices.Concat(statements, tables, grants)), nil
}

func (t *target) RunScript(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		err := t.exec(ctx, statement)
		if fault, ok := errors.AsType[*change.Fault](err); ok && fault.Class == change.Blocked {
			fault.Cause = evolve.OneLine(statement) + ": " + fault.Cause
		}
		if err != nil {
			return err
		}
	}
	return nil
}
