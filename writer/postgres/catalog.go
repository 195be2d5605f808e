package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
	"github.com/tailrace-cdc/tailrace/writer/pgclient"
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, arguments ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, arguments ...any) pgx.Row
}

// relation is a table as the catalog has it.
type relation struct {
	columns []column
	// fingerprint changes whenever a column does. It is empty if there is no such table.
	fingerprint string
	keyIndexes  []keyIndex
	// root is the quoted table whose columns are altered: the relation itself, unless that is a partition.
	root string
	// owned says that the role may alter the root.
	isTable, owned bool
	// needsOnly says that statements need ONLY: any child tables inherit from this one, and are not its partitions.
	needsOnly bool
}

type column struct {
	name string
	// declared is the type as it is written in DDL.
	declared string
	// collation is quoted, and empty if it is the type's own.
	collation string
	columnType
	notNull  bool
	required bool // NOT NULL, with nothing to fill it
	// A generated column is computed by the server. One that is identityAlways takes a value on insert, but no update.
	generated, identity, identityAlways bool
	// partitions says that the table, or a partition of it, is partitioned by the column.
	partitions bool
	// dependent names an object that keeps the column's type from being changed.
	dependent string
}

// fingerprintSQL is cheap enough for every write to ask whether its table is still the one that it was bound to.
const fingerprintSQL = fingerprintOf + `to_regclass($1)`

const fingerprintOf = `SELECT coalesce(md5(string_agg(concat_ws(' ', attrelid, attname,
	atttypid, atttypmod, attnotnull, attgenerated, attidentity), ',' ORDER BY attnum)), '')
	FROM pg_attribute WHERE NOT attisdropped AND attrelid = `

// relationByName finds c, unlike to_regclass, also in a schema that the role may not use.
const relationByName = `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1 AND relname = $2`

// relationSQL does not ask for ONLY when TimescaleDB is installed, since its rows live in child tables.
const relationSQL = `SELECT f.oid::bigint, f.relkind IN ('r', 'p'), f.relkind = 'r'
	AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb'),
		(` + fingerprintOf + `f.oid), root.oid::bigint, nspname, root.relname, pg_has_role(root.relowner, 'USAGE')
	FROM (SELECT c.oid, relkind FROM ` + relationByName + `) f
		JOIN pg_class root ON root.oid = coalesce(pg_partition_root(f.oid), f.oid) JOIN pg_namespace n ON n.oid = root.relnamespace`

const columnsSQL = pgclient.TypeStepsSQL + `
	SELECT DISTINCT ON (a.attnum) a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull,
		a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND (SELECT typdefaultbin IS NULL FROM pg_type WHERE oid = a.atttypid),
		a.attgenerated <> '', a.attidentity <> '', a.attidentity = 'a',
		CASE WHEN a.attinhcount > 0 AND pg_partition_root(a.attrelid) IS NULL THEN 'the parent table'
			WHEN s.depth > (s.array_type <> 0)::integer THEN 'its domain' ELSE '' END,
		CASE WHEN a.attcollation IN (0, t.typcollation) THEN '' ELSE a.attcollation::regcollation::text END,
		t.oid::bigint, t.typname, s.modifier, s.array_type <> 0, t.typdelim::text,
		format_type(CASE s.array_type WHEN 0 THEN t.oid ELSE s.array_type END, -1),
		CASE t.typtype WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid) END,
		scale(0::money::numeric)
	FROM step s JOIN pg_type t ON t.oid = s.type JOIN pg_attribute a ON a.attrelid = $1::oid AND a.attnum = s.attnum
	ORDER BY a.attnum, s.depth DESC`

// readRelation reads the fingerprint first. If the table changes in between, the first write finds it stale.
func readRelation(ctx context.Context, db querier, name writer.Name) (relation, error) {
	table, oid, root, err := findRelation(ctx, db, name)
	if err != nil || oid == 0 {
		return table, err
	}
	table.columns, err = readColumns(ctx, db, oid)
	if err != nil {
		return table, err
	}
	table.keyIndexes, err = readKeyIndexes(ctx, db, oid)
	if err != nil {
		return table, err
	}
	return table, table.readDependents(ctx, db, root, oid)
}

// findRelation leaves out the columns and indexes. The oid is 0 if the table is missing.
func findRelation(ctx context.Context, db querier, name writer.Name) (table relation, oid, root int64, err error) {
	if nameProblem(schemaOf(name)) != "" || nameProblem(name.Table) != "" {
		return table, 0, 0, nil // the server would look up another name
	}
	var rootName writer.Name
	err = db.QueryRow(ctx, relationSQL, schemaOf(name), name.Table).Scan(
		&oid, &table.isTable, &table.needsOnly, &table.fingerprint, &root, &rootName.Schema, &rootName.Table, &table.owned)
	if errors.Is(err, pgx.ErrNoRows) {
		return table, 0, 0, nil
	}
	table.root = qualified(rootName)
	return table, oid, root, err
}

// oidOf is far cheaper than findRelation. It returns 0 for a missing table.
func (t *target) oidOf(ctx context.Context, name writer.Name) (oid int64, err error) {
	if nameProblem(schemaOf(name)) != "" || nameProblem(name.Table) != "" {
		return 0, nil
	}
	err = t.pool.QueryRow(ctx, "SELECT coalesce((SELECT c.oid::bigint FROM "+relationByName+"), 0)", schemaOf(name), name.Table).Scan(&oid)
	return oid, err
}

func readColumns(ctx context.Context, db querier, table int64) (columns []column, err error) {
	var (
		next column
		base baseType
	)
	rows, _ := db.Query(ctx, columnsSQL, table)
	_, err = pgx.ForEachRow(rows, []any{
		&next.name, &next.declared, &next.notNull, &next.required, &next.generated,
		&next.identity, &next.identityAlways, &next.dependent, &next.collation,
		&base.OID, &base.Name, &base.Modifier, &base.inArray, &base.delimiter, &base.cast, &base.Labels, &base.MoneyScale,
	}, func() error {
		next.columnType = base.columnType()
		columns = append(columns, next)
		return nil
	})
	return columns, err
}

// dependentsSQL finds what makes the server refuse a column another type, in table $1 or in any of its partitions.
// It marks the partition keys from table $2 down.
const dependentsSQL = `WITH RECURSIVE tree (member) AS (SELECT $1::oid UNION SELECT inhrelid
	FROM pg_inherits JOIN tree ON inhparent = member),
	own (part) AS (SELECT $2::oid UNION SELECT inhrelid FROM pg_inherits JOIN own ON inhparent = part)
	SELECT attname, member IN (TABLE own), 'the partition key' FROM tree JOIN pg_attribute ON attrelid = member
		JOIN pg_depend ON (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, member, attnum, member, 'i')
	UNION ALL
	SELECT attname, false, coalesce(pg_describe_object(classid, objid, objsubid), '') FROM tree JOIN pg_attribute ON attrelid = member
		JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, member, attnum)
		WHERE classid = ANY ('{pg_rewrite,pg_trigger,pg_policy,pg_proc,pg_publication_rel}'::regclass[])
			OR (classid = 'pg_attrdef'::regclass AND deptype = 'n') OR (classid = 'pg_class'::regclass AND objsubid > 0)`

func (r relation) readDependents(ctx context.Context, db querier, root, table int64) error {
	var (
		name, holder string
		partitions   bool
	)
	rows, _ := db.Query(ctx, dependentsSQL, root, table)
	_, err := pgx.ForEachRow(rows, []any{&name, &partitions, &holder}, func() error {
		for i := range r.columns {
			if c := &r.columns[i]; c.name == name {
				c.partitions, c.dependent = c.partitions || partitions, holder
			}
		}
		return nil
	})
	return err
}

func (r relation) exists() bool { return r.fingerprint != "" }

func (r relation) isPartitioned() bool {
	return slices.ContainsFunc(r.columns, func(c column) bool { return c.partitions })
}

// ownRows names the table so that a statement leaves out the tables that inherit from it, which have their own topics and
// keys.
func (r relation) ownRows(name string) string {
	if r.needsOnly {
		return "ONLY " + name
	}
	return name
}

func (r relation) column(name string) (column, bool) {
	for _, c := range r.columns {
		if c.name == name {
			return c, true
		}
	}
	return column{}, false
}

func (t *target) Describe(ctx context.Context, name writer.Name) ([]change.Column, error) {
	oid, err := t.oidOf(ctx, name)
	if err != nil || oid == 0 {
		return []change.Column{}, t.classify(err)
	}
	stored, err := readColumns(ctx, t.pool, oid)
	columns := make([]change.Column, len(stored))
	for i, c := range stored {
		columns[i] = change.Column{Name: c.name, Type: c.holds}
	}
	return columns, t.classify(err)
}

func (t *target) HasRows(ctx context.Context, name writer.Name) (bool, error) {
	if t.checkTableName(name) != nil {
		return false, nil // Check says why, and no remedy may ask to empty a state table
	}
	oid, err := t.oidOf(ctx, name)
	if err != nil || oid == 0 {
		return false, t.classify(err)
	}
	table, _, _, err := findRelation(ctx, t.pool, name)
	if err != nil || !table.isTable {
		return false, t.classify(err)
	}
	var hasRows bool
	err = t.withLockTimeout(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+table.ownRows(qualified(name))+")").Scan(&hasRows)
	})
	if codeOf(err) != insufficientPrivilege {
		return hasRows, t.explainLock(ctx, err, lockWait{table: name})
	}
	schema, err := readNamespace(ctx, t.pool, schemaOf(name))
	if err != nil {
		return false, t.classify(err)
	}
	if err := schema.checkUsage().Err(); err != nil {
		return false, err
	}
	return false, faults.Blocked("", fmt.Sprintf("the role %q lacks the privilege SELECT on the table", schema.role),
		fmt.Sprintf("GRANT SELECT ON %s TO %s;", qualified(name), quote(schema.role)))
}
