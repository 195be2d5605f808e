package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/writer"
)

// partitionTreeSQL leaves out plain inheritance, under which each table has rows of its own. It locks no table.
const partitionTreeSQL = `WITH RECURSIVE own AS (SELECT c.oid FROM ` + relationByName + `),
		up (id) AS (TABLE own UNION SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = id
			JOIN pg_class p ON p.oid = inhparent WHERE relkind = 'p'),
		down (id) AS (TABLE own UNION SELECT inhrelid FROM down JOIN pg_inherits ON inhparent = id
			JOIN pg_class p ON p.oid = inhparent WHERE relkind = 'p')
	SELECT above, nspname, relname FROM (SELECT id, true FROM up UNION ALL SELECT id, false FROM down) tree (id, above)
		JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace WHERE id NOT IN (TABLE own) ORDER BY 2, 3`

func (t *target) PartitionTree(ctx context.Context, name writer.Name) (parents, partitions []writer.Name, err error) {
	var (
		above    bool
		relative writer.Name
	)
	rows, _ := t.pool.Query(ctx, partitionTreeSQL, schemaOf(name), name.Table)
	_, err = pgx.ForEachRow(rows, []any{&above, &relative.Schema, &relative.Table}, func() error {
		if above {
			parents = append(parents, relative)
		} else {
			partitions = append(partitions, relative)
		}
		return nil
	})
	return parents, partitions, t.classify(err)
}

// Identify gives OIDs, which outlast a truncate, a rewrite and pg_upgrade, but not a dump and its restore.
func (t *target) Identify(ctx context.Context, name writer.Name) (identity writer.Identity, err error) {
	err = t.pool.QueryRow(ctx, `SELECT coalesce((SELECT c.oid FROM `+relationByName+`), 0), coalesce((SELECT c.oid
			FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $3 AND relname = 'positions'), 0)`,
		schemaOf(name), name.Table, t.state.schema).Scan(&identity.Table, &identity.Positions)
	return identity, t.classify(err)
}
