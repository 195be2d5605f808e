package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// relation is a table, with what it takes to read it. It never changes.
type relation struct {
	*source.Table
	// from names the table in a statement.
	from        string
	fingerprint string
	// codecs and casts have an entry for each column. A cast names the type under the column's domains, without a modifier.
	codecs []codec
	casts  []string
	// collations has an entry for each column of the key, which is empty unless the index has a collation of its own.
	collations []string
	// operatorSchemas hold the operators that compare the key's types, such as citext's.
	operatorSchemas []string
}

func (d *database) Tables(ctx context.Context) ([]source.Name, error) {
	return list[source.Name](ctx, d, `SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2`)
}

func (d *database) Describe(ctx context.Context, name source.Name) (*source.Table, error) {
	table, err := d.describe(ctx, name)
	if table == nil {
		return nil, err
	}
	return table.Table, nil
}

// describe returns nil if there is no such table.
func (d *database) describe(ctx context.Context, name source.Name) (table *relation, err error) {
	err = d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		table, err = readRelation(ctx, tx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if table == nil {
		delete(d.relations, name)
	} else {
		d.relations[name] = table
	}
	return table, nil
}

// byNameSQL finds table c also in a schema that the login may not use.
const byNameSQL = ` FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE nspname = $1::text AND relname = $2::text AND relkind IN ('r', 'p')`

// fingerprintSQL changes with everything about table c that a read relies on.
const fingerprintSQL = `md5(concat_ws(';', c.oid, row_security_active(c.oid),
	ARRAY(SELECT (attname, atttypid, format_type(atttypid, atttypmod), attnotnull, attcollation) FROM pg_attribute
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
	ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid ORDER BY 1)))`

// relationSQL takes a TimescaleDB hypertable for partitioned, since its rows are in tables that inherit from it.
const relationSQL = `SELECT c.oid::bigint, ` + fingerprintSQL + `, row_security_active(c.oid),
	relkind = 'p' OR EXISTS (SELECT FROM pg_inherits JOIN pg_class chunk ON chunk.oid = inhrelid
		WHERE inhparent = c.oid AND chunk.relnamespace::regnamespace::text = '_timescaledb_internal'),
	current_user, has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'),
	CASE relkind WHEN 'r' THEN greatest(reltuples, 0) ELSE (SELECT coalesce(sum(greatest(part.reltuples, 0)), 0)
		FROM pg_partition_tree(c.oid) JOIN pg_class part ON part.oid = relid WHERE isleaf) END::bigint` + byNameSQL

// readRelation reads the fingerprint first. If the table changes in between, the first read finds the description stale.
func readRelation(ctx context.Context, tx pgx.Tx, name source.Name) (*relation, error) {
	r := &relation{Table: &source.Table{Name: name}, from: quote(name.Schema, name.Table)}
	var (
		oid                    int64
		user                   string
		isPartitioned, mayRead bool
	)
	err := tx.QueryRow(ctx, relationSQL, name.Schema, name.Table).Scan(
		&oid, &r.fingerprint, &r.HidesRows, &isPartitioned, &user, &mayRead, &r.EstimatedRows)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	case !mayRead:
		return nil, change.Blocking(fmt.Sprintf("the source's user %q may not read the table %q", user, name),
			fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s;", quote(name.Schema), quote(user), r.from))
	case !isPartitioned:
		r.from = "ONLY " + r.from // a table that inherits from it has its own topic and keys
	}
	if err := r.readColumns(ctx, tx, oid); err != nil {
		return nil, err
	}
	if err := r.checkMoney(ctx, tx, user); err != nil {
		return nil, err
	}
	return r, r.readKey(ctx, tx, oid)
}

// notNullSQL is false for column a if its constraint is NOT VALID, since old rows may then be NULL.
const notNullSQL = `a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
	WHERE conrelid = a.attrelid AND contype = 'n' AND conkey[1] = a.attnum AND NOT convalidated)`

// columnsSQL gives no name for a user's own enum, range or composite, which may be called vector or geometry too.
const columnsSQL = pgclient.TypeStepsSQL + `
	SELECT DISTINCT ON (a.attnum) a.attname, format_type(a.atttypid, a.atttypmod), ` + notNullSQL + `,
		a.attgenerated <> '', a.atthasdef AND a.attgenerated = '', NOT has_column_privilege(a.attrelid, a.attnum, 'SELECT'),
		t.oid::bigint, CASE WHEN t.typtype = 'b' OR t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname ELSE '' END,
		s.modifier, scale(0::money::numeric), s.array_type <> 0, ascii(t.typdelim::text),
		format_type(CASE s.array_type WHEN 0 THEN t.oid ELSE s.array_type END, -1)
	FROM step s JOIN pg_type t ON t.oid = s.type JOIN pg_attribute a ON a.attrelid = $1::oid AND a.attnum = s.attnum
	ORDER BY a.attnum, s.depth DESC`

func (r *relation) readColumns(ctx context.Context, tx pgx.Tx, oid int64) error {
	var (
		column           source.Column
		base             pgclient.BaseType
		notNull, inArray bool
		delimiter        byte
		cast             string
	)
	rows, _ := tx.Query(ctx, columnsSQL, oid)
	_, err := pgx.ForEachRow(rows, []any{
		&column.Name, &column.Declared, &notNull, &column.IsGenerated, &column.HasDefault, &column.IsForbidden,
		&base.OID, &base.Name, &base.Modifier, &base.MoneyScale, &inArray, &delimiter, &cast,
	}, func() error {
		var values codec
		column.Type, values = typeOf(base)
		if inArray {
			column.Type, values = change.ArrayOf(column.Type), arrayOf(values, delimiter)
		}
		column.Type.NotNull = notNull
		r.Columns, r.codecs, r.casts = append(r.Columns, column), append(r.codecs, values), append(r.casts, cast)
		return nil
	})
	return err
}

// checkMoney blocks if the scale of money is not known. It is stored as a bare count, whose unit is the database's lc_monetary.
func (r *relation) checkMoney(ctx context.Context, tx pgx.Tx, user string) error {
	isMoney := func(c source.Column) bool {
		return c.Type.Native == "money" || (c.Type.Kind == change.Array && c.Type.Elem.Native == "money")
	}
	if !slices.ContainsFunc(r.Columns, isMoney) {
		return nil
	}
	var isOverridden bool
	err := tx.QueryRow(ctx, `SELECT source IN ('user', 'database user', 'client', 'session') FROM pg_settings WHERE name = 'lc_monetary'`).
		Scan(&isOverridden)
	if err != nil || !isOverridden {
		return err
	}
	return change.Blocking(fmt.Sprintf("the table %q holds money, and the source's user has its own lc_monetary, "+
		"which hides how many decimals the database means", r.Name),
		fmt.Sprintf("ALTER ROLE %s RESET lc_monetary; and take lc_monetary out of source.url", quote(user)))
}

// keySQL takes only an index whose idea of equal is that of its columns' types. After the primary key and the replica identity,
// it prefers one that has the rows in ascending order.
const keySQL = `SELECT array_agg(a.attname::text ORDER BY place),
		array_agg(CASE collation_id WHEN a.attcollation THEN '' ELSE collation_id::regcollation::text END ORDER BY place),
		coalesce(array_agg(DISTINCT nspname::text) FILTER (WHERE nspname <> 'pg_catalog'), '{}')
	FROM pg_index, unnest(indkey::int2[], indcollation::oid[], indclass::oid[], indoption::int2[])
			WITH ORDINALITY AS part (number, collation_id, class_id, options, place)
		JOIN pg_opclass o ON o.oid = class_id JOIN pg_namespace n ON n.oid = opcnamespace
		JOIN pg_attribute a ON a.attrelid = $1::oid AND a.attnum = number
	WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
	GROUP BY indexrelid, indisprimary, indisreplident
	HAVING bool_and(` + notNullSQL + ` AND (opcdefault OR opcname ~ '^(text|varchar|bpchar)_pattern_ops$'))
	ORDER BY indisprimary DESC, indisreplident DESC, bool_and(opcdefault AND options = 0) DESC, count(*), indexrelid LIMIT 1`

func (r *relation) readKey(ctx context.Context, tx pgx.Tx, oid int64) error {
	var names []string
	err := tx.QueryRow(ctx, keySQL, oid).Scan(&names, &r.collations, &r.operatorSchemas)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	for _, name := range names {
		r.Key = append(r.Key, r.ColumnIndex(name))
	}
	if slices.Contains(r.Key, -1) {
		return errors.New("the table was altered while it was described")
	}
	return err
}
