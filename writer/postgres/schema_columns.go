package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

func (t *target) ShowsRows(ctx context.Context, name writer.Name) (bool, error) {
	return t.HasRows(ctx, name)
}

func (t *target) InspectColumn(ctx context.Context, name writer.Name, column string) (state writer.ColumnState, err error) {
	err = t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		sql := fmt.Sprintf(`SELECT attgenerated <> '', NOT attnotnull,
				CASE WHEN attidentity <> '' THEN 'nextval()' ELSE coalesce(pg_get_expr(adbin, adrelid), '') END,
				EXISTS (SELECT FROM %[1]s t WHERE t.%[2]s IS NULL), EXISTS (SELECT FROM %[1]s t WHERE t.%[2]s IS NOT NULL)
			FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			WHERE attrelid = to_regclass($1) AND attname = $2`, qualified(name), quote(column))
		return tx.QueryRow(ctx, sql, qualified(name), column).
			Scan(&state.Computed, &state.Nullable, &state.Default, &state.HasBlank, &state.HasValue)
	})
	return state, t.classify(err)
}

// fillPlan is a [writer.Fill] as statements. update, which may be empty, takes the arguments.
type fillPlan struct {
	alter, update string
	arguments     []any
}

func (t *target) planFill(ctx context.Context, db querier, name writer.Name, fill writer.Fill) (plan fillPlan, err error) {
	found, err := readRelation(ctx, db, name)
	if err != nil {
		return plan, err
	}
	if !found.isTable {
		return plan, faults.TableVanished()
	}
	c, exists := found.column(fill.Column.Name)
	cell, _ := textform.ParseValue(&fill.Column.Type, fill.Value)
	if !exists {
		types, err := newTypeChooser(ctx, db)
		holds := fill.Column.Type
		if types.typeFor(holds) == "jsonb" && holds.Kind == change.Array {
			holds, cell = change.Type{Kind: change.JSON}, change.Cell{Bytes: []byte(fill.Value)}
		}
		plan.alter = fmt.Sprintf("ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s DEFAULT %s",
			found.root, types.definition(fill.Column), valueLiteral(&holds, &cell))
		return plan, err
	}
	convert, possible := fit.Compile(fill.Column.Type, c.holds)
	if !possible || convert(&cell, new(change.Arena)) != nil {
		return plan, faults.Blocked(c.name, "the value for older rows does not fit "+c.declared, "give the column a type that holds it")
	}
	plan.alter = fmt.Sprintf("ALTER TABLE %s ALTER %s SET DEFAULT %s", qualified(name), quote(c.name), valueLiteral(&c.holds, &cell))
	if fill.DefaultOnly {
		return plan, nil
	}
	plan.update = fmt.Sprintf("UPDATE %s t SET %[2]s = DEFAULT WHERE t.%[2]s IS NULL", found.ownRows(qualified(name)), quote(c.name))
	if len(fill.Except) > 0 {
		plan.except(found, fill)
	}
	return plan, nil
}

func (p *fillPlan) except(found relation, fill writer.Fill) {
	var arrays, matches []string
	for i, key := range fill.Key {
		texts := make([]string, len(fill.Except))
		for row := range texts {
			texts[row] = fill.Except[row][i]
		}
		c, _ := found.column(key.Name)
		p.arguments, arrays = append(p.arguments, texts), append(arrays, fmt.Sprintf("unnest($%d::text[]) AS c%d", i+1, i))
		matches = append(matches, fmt.Sprintf("t.%s = s.c%d::%s", quote(c.name), i, c.declared))
	}
	p.update += " AND NOT EXISTS (SELECT FROM (SELECT " + strings.Join(arrays, ", ") + ") s WHERE " + strings.Join(matches, " AND ") + ")"
}

// valueLiteral is for a default, which cannot be a parameter. It does not depend on standard_conforming_strings.
func valueLiteral(t *change.Type, cell *change.Cell) string {
	text := string(appendValue(nil, t, cell))
	if strings.Contains(text, `\`) {
		return "E" + stringLiteral(strings.ReplaceAll(text, `\`, `\\`))
	}
	return stringLiteral(text)
}

func appendValue(dst []byte, t *change.Type, cell *change.Cell) []byte {
	if t.Kind != change.Array {
		return textform.Append(dst, t, cell)
	}
	dst = append(dst, '{')
	for i := range cell.Elems {
		if i > 0 {
			dst = append(dst, ',')
		}
		if cell.Elems[i].State == change.Null {
			dst = append(dst, "NULL"...)
		} else {
			dst = textform.AppendQuoted(dst, textform.Append(nil, t.Elem, &cell.Elems[i]))
		}
	}
	return append(dst, '}')
}

func (t *target) FillScript(ctx context.Context, name writer.Name, fill writer.Fill) ([]string, error) {
	plan, err := t.planFill(ctx, t.pool, name, fill)
	if plan.update == "" {
		return []string{plan.alter}, t.classify(err)
	}
	return []string{plan.alter, plan.update}, t.classify(err)
}

// Fill holds the table's lock from its ALTER on, so no write comes between the default and the update.
func (t *target) Fill(ctx context.Context, name writer.Name, fill writer.Fill) error {
	l, err := t.readLayout(ctx, name)
	if err != nil {
		return t.classify(err)
	}
	return t.classify(t.changeSchema(ctx, func(tx pgx.Tx) error {
		plan, err := t.planFill(ctx, tx, name, fill)
		if err != nil {
			return err
		}
		// The table's readers queue behind an ALTER that waits, and a policy would hide rows from the update.
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '2s'; SET LOCAL row_security = off"); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, plan.alter); err != nil || plan.update == "" {
			return err
		}
		if l.skipsTriggers {
			if _, err := tx.Exec(ctx, skipTriggersSQL); err != nil {
				return err
			}
		}
		_, err = tx.Exec(ctx, plan.update, plan.arguments...)
		return err
	}))
}

// EraseScript ends in a rewrite of the table, since its files keep the values of a dropped column and of replaced rows.
func (t *target) EraseScript(ctx context.Context, name writer.Name, hidden writer.HiddenColumn) (statements []string, err error) {
	found, err := readRelation(ctx, t.pool, name)
	c, exists := found.column(hidden.Name)
	if err != nil || !exists || c.generated {
		return nil, t.classify(err)
	}
	table, inClear := qualified(name), quote(c.name)+" IS NOT NULL"
	if hidden.Hashed {
		inClear = quote(c.name) + "::text !~ " + stringLiteral(writer.HashPattern)
	}
	var holds bool
	err = t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+table+" WHERE "+inClear+")").Scan(&holds)
	})
	if err != nil || !holds {
		return nil, t.classify(err)
	}
	vacuum := "VACUUM FULL " + table
	if !hidden.Hashed {
		return []string{"ALTER TABLE " + found.root + " DROP COLUMN " + quote(c.name), vacuum}, nil
	}
	if c.notNull {
		statements = append(statements, alterer{name: found.root}.allowNullSQL(c))
	}
	return append(statements, fmt.Sprintf("UPDATE %s SET %s = NULL WHERE %s", table, quote(c.name), inClear), vacuum), nil
}

func (t *target) Fence(context.Context, writer.Name, int64) error { return nil }
