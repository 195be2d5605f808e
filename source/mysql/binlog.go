package mysql

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
)

const (
	binlogVariablesSQL = `SHOW GLOBAL VARIABLES WHERE variable_name IN
		('log_bin', 'log_bin_compress', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'innodb_native_foreign_keys')`

	// The catalog also calls a unique index of NOT NULL columns PRI, if there is no primary key. Debezium takes that for the key too.
	loggedColumnsSQL = `SELECT table_schema, table_name, column_name,
		concat(data_type, IF(data_type = 'bigint' AND column_type LIKE '%unsigned%', ' unsigned', '')), coalesce(datetime_precision, 0),
		is_nullable = 'YES', column_default IS NOT NULL /*M! AND column_default <> 'NULL' */, column_key = 'PRI', privileges LIKE '%select%'
		FROM information_schema.columns WHERE table_schema NOT IN ` + ownSchemas + ", ordinal_position"

	referringSQL = `SELECT DISTINCT table_schema, table_name FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL`
)

func (d *database) Replication(ctx context.Context, query source.ReplicationQuery) (r source.Replication, err error) {
	names, err := d.Tables(ctx)
	if err != nil {
		return r, err
	}
	r.Variables, r.Tables = map[string]string{}, make([]source.LoggedTable, 0, len(names))
	byName := map[source.Name]*source.LoggedTable{}
	for _, name := range names {
		if query.Tables == nil || slices.Contains(query.Tables, name) {
			r.Tables = append(r.Tables, source.LoggedTable{Name: name})
			byName[name] = &r.Tables[len(r.Tables)-1]
		}
	}
	referring := map[source.Name]bool{}
	err = d.transact(ctx, func(tx *sql.Tx) error {
		var variable, value string
		err := forEachRow(ctx, tx, binlogVariablesSQL, nil, []any{&variable, &value}, func() error {
			r.Variables[strings.ToLower(variable)] = value
			return nil
		})
		if err != nil {
			return err
		}
		var name source.Name
		err = forEachRow(ctx, tx, referringSQL, nil, []any{&name.Schema, &name.Table}, func() error {
			referring[name] = true
			return nil
		})
		if err != nil {
			return err
		}
		return loadLoggedColumns(ctx, tx, byName)
	})
	for i := 0; err == nil && i < len(r.Tables); i++ {
		if table := &r.Tables[i]; table.IsReadable && (query.FindsRows || referring[table.Name]) {
			err = d.transact(ctx, func(tx *sql.Tx) error { return probe(ctx, tx, table, query.FindsRows) })
		}
	}
	return r, err
}

func loadLoggedColumns(ctx context.Context, tx *sql.Tx, tables map[source.Name]*source.LoggedTable) error {
	var name source.Name
	var c source.LoggedColumn
	var inKey, isReadable bool
	into := []any{&name.Schema, &name.Table, &c.Name, &c.Type, &c.SecondDigits, &c.IsNullable, &c.HasDefault, &inKey, &isReadable}
	return forEachRow(ctx, tx, loggedColumnsSQL, nil, into, func() error {
		if t := tables[name]; t != nil {
			t.Columns, t.HasPrimaryKey, t.IsReadable = append(t.Columns, c), t.HasPrimaryKey || inKey, t.IsReadable || isReadable
		}
		return nil
	})
}

var cascadingKey = regexp.MustCompile(`(?m)^\s*CONSTRAINT .* FOREIGN KEY .*\).* ON (DELETE|UPDATE) (CASCADE|SET NULL)`)

// probe reads a table's definition, because the catalog may hide a foreign key's actions from a login that can only SELECT.
func probe(ctx context.Context, tx *sql.Tx, table *source.LoggedTable, findsRows bool) error {
	var definition string
	err := tx.QueryRowContext(ctx, "SHOW CREATE TABLE "+quoteTable(table.Name)).Scan(new(string), &definition)
	table.Cascades = cascadingKey.MatchString(definition)
	if err == nil && findsRows {
		err = tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+quoteTable(table.Name)+")").Scan(&table.HasRows)
	}
	if hasNumber(err, tableDenied, columnDenied, noSuchTable) {
		table.IsReadable = false
		return nil
	}
	return err
}
