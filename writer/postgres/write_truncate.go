package postgres

import (
	"context"
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

func (t *target) Truncate(ctx context.Context, route writer.Route, only writer.RowsWith, move writer.Move) error {
	return t.explainLock(ctx, t.truncate(ctx, route, only, move), lockWait{table: route.Table, alters: true, topic: route.Topic})
}

func (t *target) truncate(ctx context.Context, route writer.Route, only writer.RowsWith, move writer.Move) error {
	if hasOwnSQL(route) {
		return faults.Blocked("", "the source's table was truncated, and `sql` has no statement for that",
			"remove the rows yourself, then set `truncate: ignore` in the topic's entry under tables")
	}
	l, err := t.readLayout(ctx, route.Table)
	if err != nil {
		return err
	}
	var statement string
	if l.oid != 0 && route.Mode != change.AppendMode {
		if statement, err = t.truncation(ctx, route, only, l); err != nil {
			return err
		}
	}
	err = t.transact(ctx, func(p *pipeline) error {
		t.movePositions(p, []writer.Move{move}, nil)
		// A stale owner must not so much as queue for the table's lock.
		if err := p.flush(ctx); err != nil || statement == "" {
			return err
		}
		l.begin(p)
		var arguments [][]byte
		if only.Column != "" {
			arguments = [][]byte{[]byte(only.Text)}
		}
		p.queue(statement, arguments, nil)
		return nil
	})
	t.evictIfLocked(ctx, err, route.Topic, []writer.Move{move})
	return err
}

// truncation probes the table, which no write may have done yet, and returns the statement that empties it.
// That takes the text of the chosen rows as its argument, unless all are chosen.
func (t *target) truncation(ctx context.Context, route writer.Route, only writer.RowsWith, l layout) (string, error) {
	s, err := t.check(ctx, route, nil)
	if err == nil {
		err = s.findings.Err()
	}
	if err != nil {
		return "", err
	}
	name, rows := s.table.name, s.table.ownRows()
	chosen := "true"
	if only.Column != "" {
		chosen = quote(only.Column) + " = $1"
		if at := change.IndexOfName(l.stored, only.Column); at >= 0 {
			chosen = quote(l.stored[at]) + " = $1"
		}
	}
	if route.Mode == change.SoftDeleteMode {
		at := change.IndexOfName(l.stored, change.DeletedColumn)
		if at < 0 {
			return "", faults.Blocked(change.DeletedColumn, "the table lacks the column in which a truncate marks its rows",
				fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s boolean DEFAULT false;", name, change.DeletedColumn))
		}
		return fmt.Sprintf("UPDATE %s SET %s = '1' WHERE %s AND %s", rows, quote(l.stored[at]), notDeletedSQL(quote(l.stored[at])), chosen), nil
	}
	// TRUNCATE refuses a table that another refers to, even with triggers skipped, and CASCADE would empty that one too.
	var referredTo bool
	err = t.pool.QueryRow(ctx, treeSQL+`SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree))`,
		l.oid).Scan(&referredTo)
	privilege := "TRUNCATE"
	if only.Column != "" || referredTo || l.hasChildren && s.table.found.needsOnly { // one that inherits may refer to it too
		privilege = "DELETE"
	}
	switch {
	case err != nil:
		return "", err
	case privilege == "TRUNCATE" && l.mayTruncate:
		return "TRUNCATE " + rows, nil
	case l.mayDelete:
		return "DELETE FROM " + rows + " WHERE " + chosen, nil
	}
	return "", faults.Blocked("", fmt.Sprintf("the source has truncated the table, and the role %s lacks the privilege %s on it", l.role, privilege),
		fmt.Sprintf("GRANT %s ON %s TO %s;  or, to keep the rows, set `truncate: ignore` in the topic's entry under tables", privilege, name, l.role))
}
