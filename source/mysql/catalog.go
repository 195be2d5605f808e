package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

const (
	isTable    = "table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
	tablesSQL  = "SELECT table_schema, table_name FROM information_schema.tables WHERE " + isTable + " AND table_schema NOT IN " + ownSchemas
	ownSchemas = "('mysql', 'sys', 'information_schema', 'performance_schema', 'mysql_innodb_cluster_metadata') ORDER BY 1, 2"
	ofTable    = " WHERE table_schema = ? AND table_name = ?"
	sizeSQL    = "SELECT coalesce(table_rows, 0) FROM information_schema.tables" + ofTable + " AND " + isTable

	// MariaDB prints a missing default as NULL, and puts a string in quotes.
	columnsSQL = `SELECT column_name, data_type, column_type, coalesce(character_set_name, ''), coalesce(collation_name, ''),
		coalesce(character_maximum_length, 0), coalesce(numeric_precision, 0), coalesce(numeric_scale, datetime_precision, 0),
		is_nullable = 'NO', extra LIKE '%VIRTUAL GENERATED%' OR extra LIKE '%STORED GENERATED%',
		(column_default IS NOT NULL /*M! AND column_default <> 'NULL' */) OR extra LIKE '%auto_increment%', privileges NOT LIKE '%select%'
		FROM information_schema.columns` + ofTable + " ORDER BY ordinal_position"

	// An invisible index can neither find nor order rows. Nor can the hashes that MariaDB keeps for long unique values.
	indexesSQL = `SELECT index_name, coalesce(column_name, ''), coalesce(collation, '') = 'D', sub_part IS NOT NULL
		FROM information_schema.statistics` + ofTable + ` AND non_unique = 0 AND (index_type <> 'HASH' OR index_name = 'PRIMARY')
		/*!80000 AND is_visible = 'YES' */ /*M!100600 AND ignored = 'NO' */ ORDER BY index_name, seq_in_index`
)

// table is what the catalog says, which is more than [source.Table] holds.
type table struct {
	name    source.Name
	columns []column
	key     index
}

// index is a unique one.
type index struct {
	name        string
	parts       []indexPart
	hasPrefixes bool
}

type indexPart struct {
	// column is an index into the table's columns, or -1 for an expression.
	column       int
	isDescending bool
}

func (i index) columns() (columns []int) {
	for _, part := range i.parts {
		columns = append(columns, part.column)
	}
	return columns
}

func quote(identifier string) string { return "`" + strings.ReplaceAll(identifier, "`", "``") + "`" }

func quoteTable(name source.Name) string { return quote(name.Schema) + "." + quote(name.Table) }

func (d *database) Tables(ctx context.Context) (names []source.Name, err error) {
	err = d.transact(ctx, func(tx *sql.Tx) error {
		var name source.Name
		return forEachRow(ctx, tx, tablesSQL, nil, []any{&name.Schema, &name.Table}, func() error {
			names = append(names, name)
			return nil
		})
	})
	return names, err
}

func (d *database) Describe(ctx context.Context, name source.Name) (described *source.Table, err error) {
	err = d.transact(ctx, func(tx *sql.Tx) error {
		t, err := openTable(ctx, tx, name)
		if t == nil {
			return err
		}
		var rows int64
		return forEachRow(ctx, tx, sizeSQL, []any{name.Schema, name.Table}, []any{&rows}, func() error { // a view has no such row
			described = &source.Table{Name: name, Key: t.key.columns(), EstimatedRows: rows}
			for _, c := range t.columns {
				described.Columns = append(described.Columns, c.Column)
			}
			return nil
		})
	})
	return described, err
}

// openTable returns nil if there is no such table. Otherwise the table cannot be altered until the transaction ends.
func openTable(ctx context.Context, tx *sql.Tx, name source.Name) (*table, error) {
	// This takes the metadata lock. It asks for every column, because the catalog shows a forbidden one as if it had been dropped.
	_, err := tx.ExecContext(ctx, "SELECT * FROM "+quoteTable(name)+" LIMIT 0")
	switch {
	case hasNumber(err, noSuchTable, unknownDatabase):
		return nil, nil
	case hasNumber(err, tableDenied, columnDenied):
		return nil, change.Blocking(fmt.Sprintf("the login in source.url may not read all of %q", name),
			"at the source, run GRANT SELECT ON "+quoteTable(name)+" TO the login")
	case err != nil:
		return nil, err
	}
	t := &table{name: name}
	if err := t.loadColumns(ctx, tx); err != nil {
		return nil, err
	}
	if err := t.loadKey(ctx, tx); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *table) loadColumns(ctx context.Context, tx *sql.Tx) error {
	var c column
	var size bounds
	var notNull bool
	into := []any{
		&c.Name, &c.dataType, &c.Declared, &c.charset, &c.Collation, &size.length, &size.precision, &size.scale,
		&notNull, &c.IsGenerated, &c.HasDefault, &c.IsForbidden,
	}
	return forEachRow(ctx, tx, columnsSQL, []any{t.name.Schema, t.name.Table}, into, func() error {
		c.Type = typeOf(c.dataType, c.Declared, size)
		c.Type.NotNull = notNull
		t.columns = append(t.columns, c)
		return nil
	})
}

// loadKey chooses the primary key, or else the best of the unique indexes.
func (t *table) loadKey(ctx context.Context, tx *sql.Tx) error {
	var indexes []index
	var name, columnName string
	var isDescending, isPrefix bool
	into := []any{&name, &columnName, &isDescending, &isPrefix}
	err := forEachRow(ctx, tx, indexesSQL, []any{t.name.Schema, t.name.Table}, into, func() error {
		if len(indexes) == 0 || indexes[len(indexes)-1].name != name {
			indexes = append(indexes, index{name: name})
		}
		last := &indexes[len(indexes)-1]
		at := slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.Name, columnName) })
		last.parts, last.hasPrefixes = append(last.parts, indexPart{at, isDescending}), last.hasPrefixes || isPrefix
		return nil
	})
	indexes = slices.DeleteFunc(indexes, func(i index) bool { return slices.ContainsFunc(i.parts, t.cannotIdentify) })
	if len(indexes) > 0 {
		t.key = slices.MinFunc(indexes, func(a, b index) int { return cmp.Compare(a.rank(), b.rank()) })
	}
	return err
}

func (t *table) cannotIdentify(part indexPart) bool {
	return part.column < 0 || !t.columns[part.column].Type.NotNull || t.columns[part.column].Type.Kind == change.Geometry
}

func (i index) rank() int {
	switch {
	case i.name == "PRIMARY":
		return 0
	case !i.hasPrefixes:
		return 1
	}
	return 2
}
