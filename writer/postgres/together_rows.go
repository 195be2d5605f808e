package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// The server checks foreign keys, and runs their actions, at the end of a statement. So one statement that changes all tables
// takes them from one valid state to the next, whatever cycles the keys form, and without any privilege.

// addRows adds the action that writes the tables of a [writer.Together].
func (s *transactionStep) addRows(w *batchWrite, tables []writer.NetRows) error {
	var inputs []*input
	for _, net := range tables {
		t, err := s.use(w, net.Table)
		if err != nil {
			return err
		}
		if t == nil {
			continue
		}
		more, err := t.inputsOf(net)
		if err != nil {
			return err
		}
		inputs = append(inputs, more...)
	}
	if len(inputs) == 0 {
		return nil
	}
	// Partitions of one table are sorted together, as they can share a unique index or a foreign key.
	slices.SortStableFunc(inputs, func(a, b *input) int {
		return cmp.Or(cmp.Compare(a.table.found.root, b.table.found.root), cmp.Compare(a.kind, b.kind))
	})
	tooLarge := s.chooseStaging(inputs)
	s.actions = append(s.actions, func(ctx context.Context, p *pipeline) error {
		if tooLarge != nil {
			return tooLarge
		}
		for _, in := range inputs {
			if err := in.requireStored(ctx, p); err != nil {
				return err
			}
			if err := in.alignIdentities(ctx, p); err != nil {
				return err
			}
		}
		return s.writeRows(ctx, p, inputs)
	})
	return nil
}

// writeRows sends the statement. Each input is a part of it, which waits for the one before it in the same table.
func (s *transactionStep) writeRows(ctx context.Context, p *pipeline, inputs []*input) error {
	var (
		params        parameters
		parts, counts []string
		counted       []*input
		last          *input
	)
	for _, in := range inputs {
		after := ""
		if last != nil && last.table.found.root == in.table.found.root {
			after = fmt.Sprint("part", len(parts)-1)
		}
		sql := s.partSQL(&params, in, after, inputs)
		if sql == "" {
			continue
		}
		if in.kind == partialUpdates && !in.table.layout.hasFiring(func(g trigger) bool { return !g.ForeignKey }) {
			counted, counts = append(counted, in), append(counts, fmt.Sprintf("(SELECT count(*) FROM part%d)", len(parts)))
		}
		parts, last = append(parts, fmt.Sprintf("part%d AS (%s RETURNING 1)", len(parts), sql)), in
	}
	if len(parts) == 0 {
		return nil
	}
	sql := "WITH " + strings.Join(parts, ",\n") + "\nSELECT unnest(ARRAY[" + strings.Join(counts, ", ") + "]::bigint[])"
	return params.send(ctx, p, sql, func(result *pgconn.Result) error {
		for i, in := range counted {
			// The server passes over a row that the statement has changed already.
			if binary.BigEndian.Uint64(result.Rows[i][0]) != uint64(in.rows.Len()) {
				return in.table.fault(&pgconn.PgError{Code: cardinalityViolation})
			}
		}
		return nil
	})
}

// partSQL is empty if the input has nothing to change.
func (s *transactionStep) partSQL(params *parameters, in *input, after string, all []*input) string {
	t := in.table
	updated := slices.Concat(t.updatedColumns(), t.looseKey())
	switch in.kind {
	case deletedKeys:
		return t.deleteFromSQL(params.goneKeys(in, after, all))
	case markedRows, partialUpdates:
		if len(updated) == 0 {
			return ""
		}
		return t.updateFromSQL(params.source(in, after), updated)
	case recreatedRows:
		return t.upsertSettingSQL(params.source(in, after), updated, t.lackedColumns())
	case wholeRows, wholeMarkedRows:
	}
	if t.shape.Mode == change.AppendMode && s.skipsAppended {
		return t.appendMissingSQL(params.source(in, after))
	}
	return t.upsertSettingSQL(params.source(in, after), updated, nil)
}

// looseKey lists the key's columns in which the server may take different values for equal, as it does under citext.
func (t *table) looseKey() []int {
	return slices.DeleteFunc(slices.Clone(t.shape.Key), func(i int) bool {
		c := t.columns[i]
		exactText := c.collation == "" && (c.cast == "text" || c.cast == "character varying" || c.enum != "")
		return c.generated || c.wire.oid != intervalWire.oid && (c.wire.oid != textWire.oid || exactText)
	})
}

// goneKeys returns the keys to delete. A key can come back under another spelling, or from another topic. Its row must then
// stay if an update needs its cells, or if other rows refer to it: the delete would cascade to them.
func (params *parameters) goneKeys(deleted *input, after string, all []*input) string {
	t := deleted.table
	referred, loose := t.layout.hasFiring(func(g trigger) bool { return g.Referred }), len(t.looseKey()) > 0
	gone, excepted := params.source(deleted, after), ""
	for _, in := range all {
		keeps := in.kind == partialUpdates || referred && in.kind >= wholeRows
		if !keeps || in.table.name != t.name || !loose && in.table.route.Topic == t.route.Topic {
			continue
		}
		if key, same := in.table.keyLike(t); same {
			excepted += " EXCEPT SELECT " + list(key, ", ", in.table.collated) + " FROM " + params.source(in, "")
		}
	}
	if excepted == "" {
		return gone
	}
	names := list(t.shape.Key, ", ", func(i int) string { return fmt.Sprint("c", i) })
	return "(SELECT " + list(t.shape.Key, ", ", t.collated) + " FROM " + gone + excepted + ") s (" + names + ")"
}

// keyLike returns the key's columns in the order of another shape's key, and whether the two keys have the same ones.
func (t *table) keyLike(other *table) (key []int, same bool) {
	names := t.columnNames()
	for _, i := range other.shape.Key {
		if at := slices.Index(names, other.columns[i].name); slices.Contains(t.shape.Key, at) {
			key = append(key, at)
		}
	}
	return key, len(key) == len(t.shape.Key) && len(key) == len(other.shape.Key)
}

// collated is an incoming value that compares as the column's do.
func (t *table) collated(i int) string {
	if t.columns[i].collation == "" {
		return t.incoming(i)
	}
	return t.incoming(i) + " COLLATE " + t.columns[i].collation
}

// maxMissing bounds the rows that one fault names.
const maxMissing = 1024

// requireStored looks for partial rows without a stored one. It has a statement of its own, since a foreign key that such a row
// leaves violated would hide the cause.
func (in *input) requireStored(ctx context.Context, p *pipeline) error {
	if in.kind != partialUpdates {
		return nil
	}
	var params parameters
	sql := fmt.Sprintf("SELECT generate_series(0, %d) EXCEPT %s ORDER BY 1 LIMIT %d",
		in.rows.Len()-1, in.table.findFromSQL(params.source(in, "")), maxMissing)
	return params.send(ctx, p, sql, func(result *pgconn.Result) error {
		if len(result.Rows) == 0 {
			return nil
		}
		fault := in.table.fault(&change.Fault{
			Class: change.Redo, Reason: change.MissingRows, Missing: &change.Records{}, Cause: "rows with unchanged cells have no stored row",
		})
		fault.Partial = in.list
		for _, row := range result.Rows {
			fault.Missing = append(fault.Missing, int(binary.BigEndian.Uint32(row[0])))
		}
		return fault
	})
}

// alignIdentities gives stored rows their new values in columns that are GENERATED ALWAYS AS IDENTITY, which no update can set.
// It takes those rows out and puts them back or, if a trigger or a foreign key would notice that, fails.
func (in *input) alignIdentities(ctx context.Context, p *pipeline) error {
	t := in.table
	identities := slices.DeleteFunc(t.valueColumns(), func(i int) bool { return !t.columns[i].identityAlways })
	if len(identities) == 0 || in.kind == deletedKeys || t.shape.Mode == change.AppendMode {
		return nil
	}
	for _, i := range identities {
		var params parameters
		changed := fmt.Sprintf("%s WHERE %s AND t.%s <> %s", params.source(in, ""), t.keysMatch(), t.columnName(i), t.incoming(i))
		sql, check := "SELECT FROM "+t.ownRows()+" t, "+changed+" LIMIT 1", check(func(result *pgconn.Result) error {
			if len(result.Rows) > 0 {
				return t.fault(identityChanged{t.columns[i].name})
			}
			return nil
		})
		if t.mayReinsert() {
			sql, check = t.replaceValueSQL(i, changed), nil
		}
		if err := params.send(ctx, p, sql, check); err != nil {
			return err
		}
	}
	return nil
}

// replaceValueSQL reinserts the stored rows that a join finds, with the incoming value in one column.
func (t *table) replaceValueSQL(column int, join string) string {
	stored := t.layout.stored
	values := list(upTo(len(stored)), ", ", func(n int) string {
		if stored[n] == t.columns[column].name {
			return t.incoming(column) + " AS " + quote(stored[n])
		}
		return "t." + quote(stored[n])
	})
	return fmt.Sprintf(`WITH gone AS (DELETE FROM %s t USING %s RETURNING %s)
		INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM gone WHERE (SELECT count(*) FROM gone) > 0`,
		t.ownRows(), join, values, t.name, quotedNames(stored))
}
