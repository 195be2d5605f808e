package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// explain finds the table that an error is about, which the server does not always say, and lets that table explain it.
func (s *transactionStep) explain(ctx context.Context, err error) error {
	fault, known := errors.AsType[*writer.TableFault](err)
	if known {
		err = fault.Err
	}
	server, _ := errors.AsType[*pgconn.PgError](err)
	column := ""
	switch {
	case errors.Is(err, errNeedsStaging):
		fault.Err = s.target.explainStaging(ctx)
		return fault
	case known:
		if stale := s.target.try(ctx, s.requireUnaltered); change.ReasonOf(stale) == change.Stale {
			return stale // the cause may have been fixed
		}
	case server == nil:
		return s.target.classify(err)
	case server.Code == lockNotAvailable:
		return s.explainLock(ctx, err)
	case change.Lasting(s.target.classify(err)) == nil:
		return s.target.classify(err)
	default:
		if stale := s.target.try(ctx, s.requireUnaltered); change.ReasonOf(stale) == change.Stale {
			return stale
		}
		fault, column = s.blame(ctx, server)
	}
	if fault == nil {
		s.target.sawNotesTable.Store(false) // it may be the table that is missing
		return s.target.classify(err)
	}
	fault.Err = s.target.classify(err)
	if t, bound := fault.Table.(*table); bound {
		fault.Err = t.explain(ctx, err, &chunk.Net{})
	}
	if lasting := change.Lasting(fault.Err); lasting != nil && column != "" {
		lasting.Column = column
	}
	fault.Unique = slices.Contains([]string{uniqueViolation, exclusionViolation, cardinalityViolation}, codeOf(err))
	return fault
}

// blame returns a fault without its error, or nil if no table can be told. The column is empty unless its type refuses a value.
func (s *transactionStep) blame(ctx context.Context, server *pgconn.PgError) (fault *writer.TableFault, column string) {
	named := writer.Name{Schema: server.SchemaName, Table: server.TableName}
	switch {
	case server.TableName != "":
		return s.blameNamed(ctx, named, server.ConstraintName), ""
	case server.Code == insufficientPrivilege:
		return s.faultOfFirst(func(t *table) bool { return change.ReasonOf(t.explainPrivilege(ctx, &change.Fault{})) == change.Stale }), ""
	case server.Code == cardinalityViolation:
		return s.faultOfFirst(func(t *table) bool { return len(t.looseKey()) > 0 }, anyTable), ""
	case server.Code == undefinedTable:
		return nil, ""
	}
	for _, in := range s.inputs {
		if column := in.refusingColumn(ctx, server.Code); column != "" {
			return in.table.fault(nil), column
		}
	}
	hasTriggers := func(t *table) bool { return t.layout.hasFiring(func(g trigger) bool { return !g.ForeignKey }) }
	return s.faultOfFirst(hasTriggers, func(*table) bool { return len(s.tables) == 1 }), ""
}

// blameNamed takes the table of a violated constraint. It may be a partition or, for a foreign key, not be written at all.
func (s *transactionStep) blameNamed(ctx context.Context, named writer.Name, constraint string) *writer.TableFault {
	parents, _, _ := s.target.PartitionTree(ctx, named) // without an answer, the fault still names the constraint
	isNamed := func(t *table) bool {
		return slices.ContainsFunc(append(parents, named), func(name writer.Name) bool { return qualified(name) == t.name })
	}
	isConstraint := func(g trigger) bool { return g.ForeignKey && g.Name == constraint }
	if fault := s.faultOfFirst(isNamed, func(t *table) bool { return t.layout.has(isConstraint) }); fault != nil {
		return fault
	}
	for _, truncate := range s.truncates {
		if truncate.layout.has(isConstraint) {
			return &writer.TableFault{Topic: truncate.route.Topic}
		}
	}
	return nil
}

func anyTable(*table) bool { return true }

// faultOfFirst tries each test in turn on all tables.
func (s *transactionStep) faultOfFirst(tests ...func(*table) bool) *writer.TableFault {
	for _, test := range tests {
		if at := slices.IndexFunc(s.tables, test); at >= 0 {
			return s.tables[at].fault(nil)
		}
	}
	return nil
}

// refusingColumn offers the input's values to their types, and returns the first column whose type refuses one with this code.
func (in *input) refusingColumn(ctx context.Context, code string) string {
	t := in.table
	columns := slices.DeleteFunc(slices.Clone(in.columns), func(i int) bool { return i >= len(t.columns) || t.columns[i].generated })
	refuses := func(columns []int) bool {
		sql := "SELECT " + list(columns, ", ", func(i int) string {
			return fmt.Sprintf("count(CASE WHEN s.c%d IS NOT NULL THEN %s::%s END)", i, t.incoming(i), t.columns[i].declared)
		}) + " FROM " + unnested(in.columns)
		return codeOf(t.target.transact(ctx, func(p *pipeline) error { return p.queueArrays(ctx, sql, in.wires, in.rows, nil) })) == code
	}
	if !refuses(columns) {
		return ""
	}
	for _, i := range columns {
		if refuses([]int{i}) {
			return t.columns[i].name
		}
	}
	return ""
}

// explainLock names the first table on which, or on whose positions, another session holds a lock.
func (s *transactionStep) explainLock(ctx context.Context, err error) error {
	var waits []lockWait
	for _, t := range s.tables {
		waits = append(waits, lockWait{table: t.route.Table, topic: t.route.Topic})
	}
	for _, truncate := range s.truncates {
		waits = append(waits, lockWait{table: truncate.route.Table, topic: truncate.route.Topic})
	}
	for _, wait := range waits {
		if _, unknown := s.target.findHolder(ctx, wait); unknown == nil {
			return &writer.TableFault{Err: s.target.explainLock(ctx, err, wait), Topic: wait.topic}
		}
	}
	return s.target.classify(err)
}
