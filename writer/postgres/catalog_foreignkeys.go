package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/writer"
)

// foreignKey is one by which a child table refers to a parent.
type foreignKey struct {
	Name                                               string
	ChildSchema, ChildTable, ParentSchema, ParentTable string
	// FromHere and ToHere say whether the table that was asked about is the child, the parent, or both.
	FromHere, ToHere  bool
	Columns, Referred []string
	// OnDelete and OnUpdate are the catalog's letters.
	OnDelete, OnUpdate string
	// Options are the clauses of the definition that follow the columns, apart from the actions.
	Options string
	// Indexed says that the child's rows can be found without a scan.
	Indexed bool
}

const noAction, restrict = "a", "r"

// foreignKeysSQL takes a table and its partitions for one, and leaves out the copies of a key that partitions have.
const foreignKeysSQL = `SELECT conname, cn.nspname, c.relname, pn.nspname, p.relname, from_here, to_here,
		ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY u (number, place)
			JOIN pg_attribute ON (attrelid, attnum) = (conrelid, number) ORDER BY place),
		ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY u (number, place)
			JOIN pg_attribute ON (attrelid, attnum) = (confrelid, number) ORDER BY place),
		confdeltype::text, confupdtype::text,
		concat(CASE confmatchtype WHEN 'f' THEN ' MATCH FULL' END, CASE WHEN condeferrable THEN ' DEFERRABLE' END,
			CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END),
		c.relkind = 'p' OR EXISTS (SELECT FROM pg_index WHERE indrelid = conrelid AND indisvalid AND indkey[0] = ANY (conkey))
	FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
		JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace,
		coalesce(pg_partition_root($1::oid)::oid, $1::oid) root,
		LATERAL (SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid) = root,
			coalesce(pg_partition_root(confrelid)::oid, confrelid) = root) sides (from_here, to_here)
	WHERE contype = 'f' AND conparentid = 0 AND (from_here OR to_here) ORDER BY 2, 3, 1`

func (t *target) readForeignKeys(ctx context.Context, table uint32) ([]foreignKey, error) {
	rows, _ := t.pool.Query(ctx, foreignKeysSQL, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[foreignKey])
}

func (k foreignKey) child() writer.Name {
	return writer.Name{Schema: k.ChildSchema, Table: k.ChildTable}
}

func (k foreignKey) parent() writer.Name {
	return writer.Name{Schema: k.ParentSchema, Table: k.ParentTable}
}

func (k foreignKey) String() string {
	return "the foreign key " + quote(k.Name) + " of " + qualified(k.child())
}

func (k foreignKey) dropSQL() string { return dropConstraintSQL(k.child(), k.Name) }

// withoutActionsSQL keeps the key, which then only checks.
func (k foreignKey) withoutActionsSQL() string {
	return k.dropSQL() + ", ADD CONSTRAINT " + quote(k.Name) + " FOREIGN KEY (" + quotedNames(k.Columns) + ") REFERENCES " +
		qualified(k.parent()) + " (" + quotedNames(k.Referred) + ")" + k.Options
}

// changesRows reports whether an action is CASCADE, SET NULL or SET DEFAULT.
func changesRows(action string) bool { return action != noAction && action != restrict }

func (t *target) SetRoutes(routes []writer.Route) { t.routes.Store(&routes) }

// routesTo returns those that feed a table, its partitions or its parents. Like Resolve, it allows another letter case.
func (t *target) routesTo(ctx context.Context, all []writer.Route, table writer.Name) ([]writer.Route, error) {
	parents, partitions, err := t.PartitionTree(ctx, table)
	names := slices.Concat([]writer.Name{table}, parents, partitions)
	matching := func(equal func(a, b string) bool) []writer.Route {
		return slices.DeleteFunc(slices.Clone(all), func(route writer.Route) bool {
			return !slices.ContainsFunc(names, func(name writer.Name) bool {
				return equal(name.Table, route.Table.Table) && equal(name.Schema, schemaOf(route.Table))
			})
		})
	}
	if exact := matching(func(a, b string) bool { return a == b }); len(exact) > 0 {
		return exact, err
	}
	return matching(strings.EqualFold), err
}
