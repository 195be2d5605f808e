package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// checkForeignKeys finds those under which whole transactions would be refused, or would lose rows.
// The table's key is known only if it is writable.
func (t *table) checkForeignKeys(ctx context.Context, writable bool) (findings change.Findings, err error) {
	l := t.layout
	if !t.target.settings.Transactions {
		return nil, nil
	}
	if names := l.names(func(g trigger) bool { return g.acts() && g.Origin && !l.fires(g) }); names != nil {
		findings = append(findings, warning(
			"`triggers: skip` turns off the actions of the foreign keys "+strings.Join(names, ", ")+
				", and MySQL and MariaDB send no events for the rows that an action changes",
			"with such a source, remove `triggers: skip`, and turn off only the tables' own triggers: ALTER TABLE ... DISABLE TRIGGER USER"))
	}
	if !l.hasFiring(func(g trigger) bool { return g.ForeignKey }) {
		return findings, nil
	}
	keys, err := t.target.readForeignKeys(ctx, l.oid)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if key.ToHere && writable {
			findings = append(findings, t.checkReferredColumns(key)...)
		}
		if key.ToHere && !key.Indexed && deletesRows(t.route) {
			findings = append(findings, warning(fmt.Sprintf("%s has no index, so each deleted row here scans that table", key),
				fmt.Sprintf("CREATE INDEX ON %s (%s);", qualified(key.child()), quotedNames(key.Columns))))
		}
		ofOther, err := t.checkOtherEnd(ctx, key)
		if err != nil {
			return nil, err
		}
		findings = append(findings, ofOther...)
	}
	return findings, nil
}

// checkReferredColumns looks at a foreign key to values that can pass from one row to another within a write. The first row's
// action would then reach the rows that refer to the second.
func (t *table) checkReferredColumns(key foreignKey) change.Findings {
	identifies := !slices.ContainsFunc(t.shape.Key, func(i int) bool { return !slices.Contains(key.Referred, t.columns[i].name) })
	if identifies || t.route.Mode == change.AppendMode {
		return nil
	}
	actions := []string{key.OnUpdate}
	if deletesRows(t.route) {
		actions = append(actions, key.OnDelete)
	}
	subject := fmt.Sprintf("%s refers to (%s), which is not the table's key", key, quotedNames(key.Referred))
	switch {
	case slices.ContainsFunc(actions, changesRows):
		return change.Findings{block(subject+", so its action would change or delete the wrong rows when a value passes to another row",
			key.withoutActionsSQL()+";")}
	case slices.Contains(actions, restrict):
		return change.Findings{warning(subject+", so its RESTRICT can block a write in which a value passes to another row",
			key.withoutActionsSQL()+";")}
	}
	return nil
}

// checkOtherEnd compares how the topics of a foreign key's two tables treat deletes.
func (t *table) checkOtherEnd(ctx context.Context, key foreignKey) (findings change.Findings, err error) {
	all := t.target.routes.Load()
	if all == nil {
		return nil, nil
	}
	other := key.child()
	if key.FromHere {
		other = key.parent()
	}
	routes, err := t.target.routesTo(ctx, *all, other)
	if err != nil {
		return nil, err
	}
	if len(routes) == 0 && key.FromHere != key.ToHere {
		return change.Findings{unfedEnd(key, other)}, nil
	}
	for _, route := range routes {
		parent, child := t.route, route
		if key.FromHere {
			parent, child = route, t.route
		}
		if findings = checkKeptRows(key, parent, child); findings != nil {
			break
		}
	}
	return findings, nil
}

func unfedEnd(key foreignKey, other writer.Name) change.Finding {
	effect := "a row that refers to one which is missing there blocks every table"
	switch {
	case key.ToHere && changesRows(key.OnDelete):
		effect = "a delete here, or a change of key, deletes or changes rows there"
	case key.ToHere:
		effect = "the delete of a row that is still referred to blocks every table"
	}
	return warning(fmt.Sprintf("no topic of this group feeds %s, so under %s %s", qualified(other), key, effect),
		"add that table's topic to kafka.topics  or, to do without the key: "+key.dropSQL()+";")
}

// checkKeptRows finds rows that stay in one table when those at the key's other end go.
func checkKeptRows(key foreignKey, parent, child writer.Route) change.Findings {
	setting := whyDeletedRowsStay(child)
	if !deletesRows(parent) {
		setting = ""
	}
	if setting == "" && (deletesRows(parent) || whyTruncatedRowsStay(parent) == "") {
		setting = whyTruncatedRowsStay(child)
	}
	if setting != "" {
		effect := "fail"
		if changesRows(key.OnDelete) {
			effect = "delete or change them"
		}
		return change.Findings{block(
			fmt.Sprintf("%s keeps rows under `%s`, and by %s a delete or truncate of %s would %s", child.Topic, setting, key, parent.Topic, effect),
			fmt.Sprintf("%s;  or, to keep the key, give both topics the same `mode`, `deletes` and `truncate` under tables", key.dropSQL()))}
	}
	if setting := whyDeletedRowsStay(parent); setting != "" && changesRows(key.OnDelete) {
		return change.Findings{warning(
			fmt.Sprintf("%s keeps rows under `%s`, so the action of %s never runs, and MySQL and MariaDB send no events for it",
				parent.Topic, setting, key),
			fmt.Sprintf("with such a source, remove `%s`, or delete the referring rows yourself", setting))}
	}
	return nil
}

// whyDeletedRowsStay returns the setting under which a table keeps the rows that its source deletes, if there is one.
func whyDeletedRowsStay(route writer.Route) string {
	switch {
	case route.Mode == change.AppendMode:
		return "mode: append"
	case route.Mode == change.SoftDeleteMode:
		return "deletes: soft"
	case route.IgnoreDeletes:
		return "deletes: ignore"
	}
	return ""
}

func whyTruncatedRowsStay(route writer.Route) string {
	if route.Mode == change.MirrorMode && route.IgnoreTruncates {
		return "truncate: ignore"
	}
	route.IgnoreDeletes = false
	return whyDeletedRowsStay(route)
}
