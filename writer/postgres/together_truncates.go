package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// addTruncates adds the action that empties tables. It is one statement, for tables that refer to each other, and it comes before
// that of the rows, to which its deletes would otherwise cascade.
func (s *transactionStep) addTruncates(ctx context.Context, w *batchWrite, truncates []writer.Truncate) error {
	var steps []*truncateStep
	for _, truncate := range truncates {
		prepared, err := s.target.prepareTruncate(ctx, truncate)
		if err != nil {
			return &writer.TableFault{Err: err, Topic: truncate.Route.Topic}
		}
		next, _ := prepared.(*truncateStep)
		if next.layout.oid == 0 {
			w.missing = append(w.missing, truncate.Route.Table)
		}
		if next.statement != "" {
			steps = append(steps, next)
		}
	}
	if len(steps) == 0 {
		return nil
	}
	s.truncates = append(s.truncates, steps...)
	var (
		parts     []string
		arguments [][]byte
	)
	for i, next := range steps {
		sql := next.statement
		if next.only.Column != "" { // the statement ends in its parameter
			arguments = append(arguments, []byte(next.only.Text))
			sql = fmt.Sprint(strings.TrimSuffix(sql, "$1"), "$", len(arguments))
		}
		parts = append(parts, fmt.Sprintf("part%d AS (%s)", i, sql))
	}
	s.actions = append(s.actions, func(_ context.Context, p *pipeline) error {
		requireNoActions(p, steps, func() { p.queue("WITH "+strings.Join(parts, ", ")+" SELECT", arguments, nil) })
		return nil
	})
	return nil
}

// changedByActionsSQL counts what the transaction has changed in the tables, other than $1, that refer to one of $1 with an ON DELETE
// action. The counts need no privilege on those tables.
const changedByActionsSQL = `WITH RECURSIVE tree (id) AS (SELECT unnest($1::oid[]) UNION SELECT inhrelid FROM pg_inherits
		JOIN tree ON inhparent = id JOIN pg_class ON oid = inhrelid WHERE relispartition)
	SELECT pg_stat_get_xact_tuples_deleted(conrelid) + pg_stat_get_xact_tuples_updated(conrelid), conrelid::regclass, quote_ident(conname),
		coalesce(pg_partition_root(confrelid), confrelid)::oid
	FROM pg_constraint WHERE confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree) AND confdeltype IN ('c', 'n', 'd') ORDER BY oid`

// requireNoActions fails truncates whose deletes cascade. At the source a truncate runs no action, so it still has those rows.
func requireNoActions(p *pipeline, steps []*truncateStep, queueTruncates func()) {
	oids := [][]byte{[]byte("{" + list(upTo(len(steps)), ",", func(i int) string { return fmt.Sprint(steps[i].layout.oid) }) + "}")}
	var before [][][]byte
	p.queue(changedByActionsSQL, oids, func(result *pgconn.Result) error {
		before = result.Rows
		return nil
	})
	queueTruncates()
	p.queue(changedByActionsSQL, oids, func(result *pgconn.Result) error {
		for i, row := range result.Rows {
			if i < len(before) && string(row[0]) == string(before[i][0]) {
				continue
			}
			at := slices.IndexFunc(steps, func(s *truncateStep) bool { return fmt.Sprint(s.layout.oid) == string(row[3]) })
			return &writer.TableFault{Topic: steps[max(at, 0)].route.Topic, Err: &change.Fault{
				Class: change.Blocked, Reason: change.ConstraintConflict,
				Cause: fmt.Sprintf("the source has truncated the table and not %s, whose rows the foreign key %s would delete or change",
					row[1], row[2]),
				Remedy: fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT %s;", row[1], row[2]),
			}}
		}
		return nil
	})
}
