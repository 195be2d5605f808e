package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// truncateStep empties a table, or deletes or marks some of its rows.
type truncateStep struct {
	target *target
	route  writer.Route
	only   writer.RowsWith
	layout layout
	// statement is empty if there is nothing to do.
	statement string
}

func (t *target) prepareTruncate(ctx context.Context, truncate writer.Truncate) (step, error) {
	if hasOwnSQL(truncate.Route) {
		return nil, faults.Blocked("", "the source's table was truncated, and `sql` has no statement for that",
			"remove the rows yourself, then set `truncate: ignore` in the topic's entry under tables")
	}
	s := &truncateStep{target: t, route: truncate.Route, only: truncate.Only}
	var err error
	s.layout, err = t.readLayout(ctx, s.route.Table)
	if err == nil && s.layout.oid != 0 && s.route.Mode != change.AppendMode {
		s.statement, err = t.truncateSQL(ctx, s.route, s.only, s.layout)
	}
	return s, s.explain(ctx, err)
}

func (s *truncateStep) stage(context.Context, *pipeline) error { return nil }

func (s *truncateStep) apply(ctx context.Context, p *pipeline) error {
	// A stale owner must not even queue for the table's lock.
	if err := p.flush(ctx); err != nil || s.statement == "" {
		return err
	}
	if strings.HasPrefix(s.statement, truncateVerb) {
		// The server does not truncate a table while checks that earlier steps have deferred are pending on it.
		p.queue("SET CONSTRAINTS ALL IMMEDIATE", nil, nil)
	}
	s.layout.begin(p)
	var arguments [][]byte
	if s.only.Column != "" {
		arguments = [][]byte{[]byte(s.only.Text)}
	}
	p.queue(s.statement, arguments, nil)
	return nil
}

func (s *truncateStep) skipsTriggers() bool { return s.statement != "" && s.layout.skipsTriggers }

func (s *truncateStep) fallBack(err error) error { return err }

func (s *truncateStep) explain(ctx context.Context, err error) error {
	return s.target.explainLock(ctx, err, lockWait{table: s.route.Table, alters: true, topic: s.route.Topic})
}

const truncateVerb = "TRUNCATE "

// truncateSQL checks the table, which no write may have done yet, and returns the statement that empties it. Unless all
// rows are chosen, the statement takes only.Text as its argument.
func (t *target) truncateSQL(ctx context.Context, route writer.Route, only writer.RowsWith, l layout) (string, error) {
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
		at, err := evolve.FindDeleted(l.stored, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s boolean DEFAULT false", name, change.DeletedColumn))
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("UPDATE %s SET %s = '1' WHERE %s AND %s", rows, quote(l.stored[at]), notDeletedSQL(quote(l.stored[at])), chosen), nil
	}
	// TRUNCATE refuses a table that another refers to, even with triggers skipped, and CASCADE would empty that one too.
	var referredTo bool
	err = t.pool.QueryRow(ctx,
		treeSQL+`SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree))`,
		l.oid).Scan(&referredTo)
	privilege := "TRUNCATE"
	if only.Column != "" || referredTo || l.hasChildren && s.table.found.needsOnly { // one that inherits may refer to it too
		privilege = "DELETE"
	}
	if t.settings.Transactions { // TRUNCATE would show a reader's older snapshot an empty table
		privilege = "DELETE"
	}
	switch {
	case err != nil:
		return "", err
	case privilege == "TRUNCATE" && l.mayTruncate:
		return truncateVerb + rows, nil
	case l.mayDelete:
		return "DELETE FROM " + rows + " WHERE " + chosen, nil
	}
	return "", faults.Blocked("",
		fmt.Sprintf("the source has truncated the table, and the role %s lacks the privilege %s on it", l.role, privilege),
		fmt.Sprintf("GRANT %s ON %s TO %s;  or, to keep the rows, set `truncate: ignore` in the topic's entry under tables",
			privilege, name, l.role))
}
