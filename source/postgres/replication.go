package postgres

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/source"
)

// chosenSQL has the user's tables, or those of them whose schemas and names are in $1 and $2.
const chosenSQL = `WITH RECURSIVE chosen AS (SELECT c.*, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', 'information_schema')
		AND ($1::text[] IS NULL OR (nspname, relname) IN (SELECT * FROM unnest($1::text[], $2::text[]))))`

// loggedTablesSQL gives each table as the JSON of a [source.LoggedTable]. A deferrable key cannot be a replica identity.
const loggedTablesSQL = chosenSQL + `,
	base (attrelid, attnum, type, modifier) AS (
		SELECT attrelid, attnum, atttypid, atttypmod FROM pg_attribute JOIN chosen ON oid = attrelid WHERE attnum > 0 AND NOT attisdropped
		UNION ALL SELECT attrelid, attnum, typbasetype, typtypmod FROM base JOIN pg_type ON oid = type WHERE typtype = 'd'),
	columns AS (SELECT attrelid, json_agg(json_build_object('Name', attname, 'IsArray', element.oid IS NOT NULL,
			'Type', CASE coalesce(element.typtype, t.typtype) WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' WHEN 'c' THEN 'composite'
				ELSE coalesce(element.typname, t.typname) END,
			'SecondDigits', CASE WHEN modifier BETWEEN 0 AND 6 THEN modifier ELSE 6 END,
			'IsNullable', NOT attnotnull, 'HasDefault', atthasdef AND attgenerated = '',
			'IsStored', attgenerated = 's', 'IsVirtual', attgenerated = 'v') ORDER BY attnum) AS list
		FROM base JOIN pg_attribute USING (attrelid, attnum) JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
			LEFT JOIN pg_type element ON element.oid = t.typelem AND element.typarray = t.oid
		GROUP BY attrelid)
	SELECT json_build_object('Name', json_build_object('Schema', nspname, 'Table', relname), 'Columns', list,
		'IsReadable', has_schema_privilege(relnamespace, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'),
		'HasPrimaryKey', key.indrelid IS NOT NULL, 'KeyIsDeferrable', NOT key.indimmediate,
		'Identity', CASE WHEN relreplident = 'f' THEN 'full'
			WHEN relreplident = 'd' AND key.indimmediate OR relreplident = 'i' AND key.indisreplident THEN 'key'
			WHEN relreplident <> 'i' OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisreplident) THEN 'none'
			WHEN key.indrelid IS NULL THEN 'key' ELSE 'other' END,
		'IsPartitioned', relkind = 'p', 'IsUnlogged', relpersistence = 'u',
		'Root', (SELECT json_build_object('Schema', n.nspname, 'Table', root.relname)
			FROM pg_class root JOIN pg_namespace n ON n.oid = root.relnamespace WHERE c.relispartition AND root.oid = pg_partition_root(c.oid)),
		'IsInherited', relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
		'HasRowSecurity', relrowsecurity, 'ExemptOwner', CASE WHEN NOT relforcerowsecurity THEN pg_get_userbyid(relowner) END)::text
	FROM chosen c LEFT JOIN columns ON attrelid = c.oid LEFT JOIN pg_index key ON key.indrelid = c.oid AND key.indisprimary
	ORDER BY nspname, relname`

// The two statements about publications go through to_jsonb for the columns that older versions lack.
const (
	publicationsSQL = `SELECT pubname, pubviaroot, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
			array_remove(ARRAY[CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
				CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END], NULL)
		FROM pg_publication p ORDER BY pubname`

	publishedSQL = chosenSQL + `
		SELECT schemaname, tablename, to_jsonb(t) ->> 'rowfilter' IS NOT NULL,
			CASE WHEN to_jsonb(listed) ->> 'prattrs' IS NOT NULL THEN ARRAY(SELECT jsonb_array_elements_text(to_jsonb(t) -> 'attnames')) END
		FROM pg_publication_tables t JOIN chosen c ON (nspname, relname) = (schemaname, tablename) JOIN pg_publication p USING (pubname)
			LEFT JOIN pg_publication_rel listed ON prpubid = p.oid AND prrelid = c.oid
		WHERE pubname = $3::text`
)

func (d *database) Replication(ctx context.Context, query source.ReplicationQuery) (r source.Replication, err error) {
	var schemas, tables []string
	if query.Tables != nil {
		schemas, tables = []string{}, []string{}
	}
	for _, name := range query.Tables {
		schemas, tables = append(schemas, name.Schema), append(tables, name.Table)
	}
	err = d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) (err error) {
		var level, version string
		err = tx.QueryRow(ctx, "SELECT current_setting('wal_level'), current_setting('server_version_num')").Scan(&level, &version)
		if err != nil {
			return err
		}
		r.Variables = map[string]string{"wal_level": level, "server_version_num": version}
		rows, _ := tx.Query(ctx, "SELECT rolname, rolsuper OR rolbypassrls FROM pg_roles WHERE rolcanlogin")
		r.Roles, err = pgx.CollectRows(rows, pgx.RowToStructByPos[source.Role])
		if err != nil {
			return err
		}
		rows, _ = tx.Query(ctx, loggedTablesSQL, schemas, tables)
		r.Tables, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (table source.LoggedTable, err error) {
			err = json.Unmarshal(row.RawValues()[0], &table)
			return table, err
		})
		if err == nil {
			r.Publications, err = readPublications(ctx, tx, schemas, tables)
		}
		return err
	})
	for i := 0; err == nil && query.FindsRows && i < len(r.Tables); i++ {
		err = d.findRows(ctx, &r.Tables[i])
	}
	return r, err
}

func readPublications(ctx context.Context, tx pgx.Tx, schemas, tables []string) ([]source.Publication, error) {
	rows, _ := tx.Query(ctx, publicationsSQL)
	publications, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (source.Publication, error) {
		p := source.Publication{Tables: map[source.Name]source.Published{}}
		err := row.Scan(&p.Name, &p.ViaRoot, &p.HasStoredColumns, &p.Omits)
		return p, err
	})
	for i := 0; err == nil && i < len(publications); i++ {
		var name source.Name
		var published source.Published
		rows, _ = tx.Query(ctx, publishedSQL, schemas, tables, publications[i].Name)
		_, err = pgx.ForEachRow(rows, []any{&name.Schema, &name.Table, &published.HasRowFilter, &published.Columns}, func() error {
			publications[i].Tables[name] = published
			return nil
		})
	}
	return publications, err
}

// findRows has a transaction of its own, so that it holds one table's lock at a time.
func (d *database) findRows(ctx context.Context, table *source.LoggedTable) error {
	if !table.IsReadable || table.IsUnlogged { // a standby refuses to read an unlogged one
		return nil
	}
	from := quote(table.Name.Schema, table.Name.Table)
	if !table.IsPartitioned {
		from = "ONLY " + from
	}
	return d.transact(ctx, "", func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+from+")").Scan(&table.HasRows)
	})
}
