package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/internal/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

func (t *target) Truncate(ctx context.Context, route writer.Route, move writer.Move) error {
	return t.explainLock(ctx, t.truncate(ctx, route, move), lockedOut{table: route.Table, alters: true, topic: route.Topic})
}

func (t *target) truncate(ctx context.Context, route writer.Route, move writer.Move) error {
	if hasOwnSQL(route) {
		return blocked("", "the source's table was truncated, and `sql` has no statement for that",
			"remove the rows yourself, then set `truncate: ignore` in the topic's entry under tables")
	}
	l, err := t.readLayout(ctx, route.Table)
	if err != nil {
		return err
	}
	var statement string
	if l.oid != 0 && !route.Append {
		if statement, err = t.truncation(ctx, route, l); err != nil {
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
		p.queue(statement, nil, nil)
		return nil
	})
	t.evictIfLocked(ctx, err, route.Topic, []writer.Move{move})
	return err
}

// truncation probes the table, which no write may have done yet, and returns the statement that empties it.
func (t *target) truncation(ctx context.Context, route writer.Route, l layout) (string, error) {
	s, err := t.probe(ctx, route, nil)
	if err == nil {
		err = s.findings.Err()
	}
	if err != nil {
		return "", err
	}
	name, rows := s.table.name, s.table.ownRows()
	if route.SoftDeletes {
		at := slices.Index(l.stored, change.DeletedColumn)
		if at < 0 {
			at = slices.IndexFunc(l.stored, func(column string) bool { return strings.EqualFold(column, change.DeletedColumn) })
		}
		if at < 0 {
			return "", blocked(change.DeletedColumn, "the table lacks the column in which a truncate marks its rows",
				fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s boolean DEFAULT false;", name, change.DeletedColumn))
		}
		return fmt.Sprintf("UPDATE %s SET %s = '1' WHERE %s", rows, quote(l.stored[at]), unmarked(quote(l.stored[at]))), nil
	}
	// TRUNCATE refuses a table that another refers to, even with triggers skipped, and CASCADE would empty that one too.
	var referredTo bool
	err = t.pool.QueryRow(ctx, treeSQL+`SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree))`,
		l.oid).Scan(&referredTo)
	privilege := "TRUNCATE"
	if referredTo || l.hasParts && s.table.found.alone { // one that inherits may refer to it too
		privilege = "DELETE"
	}
	switch {
	case err != nil:
		return "", err
	case privilege == "TRUNCATE" && l.mayTruncate:
		return "TRUNCATE " + rows, nil
	case l.mayDelete:
		return "DELETE FROM " + rows, nil
	}
	return "", blocked("", fmt.Sprintf("the source has truncated the table, and the role %s lacks the privilege %s on it", l.role, privilege),
		fmt.Sprintf("GRANT %s ON %s TO %s;  or, to keep the rows, set `truncate: ignore` in the topic's entry under tables", privilege, name, l.role))
}
