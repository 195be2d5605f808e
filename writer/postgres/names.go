package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// maxNameBytes is where the server cuts a name, without an error, so that two long names could become one.
const maxNameBytes = 63

const maxColumns = 1600

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// flawOf says why the server would not keep a name as it is, if it would not.
func flawOf(name string) string {
	switch {
	case len(name) > maxNameBytes:
		return fmt.Sprintf("is longer than PostgreSQL's %d bytes", maxNameBytes)
	case name == "" || strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return "is empty, or holds a character that PostgreSQL cannot take"
	}
	return ""
}

func flawOfSchema(name string) string {
	if strings.HasPrefix(name, "pg_") {
		return "starts with pg_, which PostgreSQL keeps for its own schemas"
	}
	return flawOf(name)
}

// substitute suggests a name that the server takes, and that differs for different names.
func substitute(name string) string {
	stem := strings.ToValidUTF8(strings.ReplaceAll(name[:min(len(name), maxNameBytes-9)], "\x00", ""), "")
	return fmt.Sprintf("%s_%08x", stem, crc32.ChecksumIEEE([]byte(name)))
}

const nameAnotherTable = "give the table another name with `name:` in the topic's entry under tables"

func (t *target) refuseTableName(name writer.Name) change.Findings {
	schema := schemaOf(name)
	if flaw := flawOfSchema(schema); flaw != "" {
		return change.Findings{blockOn("", fmt.Sprintf("the name %q %s", schema, flaw), nameAnotherTable)}
	}
	if flaw := flawOf(name.Table); flaw != "" {
		return change.Findings{blockOn("", fmt.Sprintf("the name %q %s", name.Table, flaw), nameAnotherTable)}
	}
	if schema == t.state.schema && slices.ContainsFunc(stateTables, func(s stateTable) bool { return s.name == name.Table }) {
		return change.Findings{blockOn("", "Tailrace keeps its own state in this table", nameAnotherTable+", or move target.state_schema")}
	}
	return nil
}

func refuseColumnNames(shape *change.Shape) (findings change.Findings) {
	if len(shape.Columns) > maxColumns {
		return change.Findings{blockOn("", fmt.Sprintf("the events have %d columns, and a PostgreSQL table at most %d", len(shape.Columns), maxColumns),
			"choose some with `include:` in the topic's entry under tables")}
	}
	for _, column := range shape.Columns {
		flaw := flawOf(column.Name)
		if slices.Contains(systemColumns, column.Name) {
			flaw = "is that of a system column"
		}
		if flaw != "" {
			findings = append(findings, blockOn(column.Name, "the name "+flaw, "set "+column.Setting(fmt.Sprintf("name: %q", substitute(column.Name)))))
		}
	}
	return findings
}

func (t *target) Resolve(ctx context.Context, name writer.Name) (writer.Name, error) {
	if t.refuseTableName(name) != nil {
		return name, nil // the probe says why
	}
	rows, _ := t.pool.Query(ctx, `SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND lower(nspname::text COLLATE "default") = lower($1) AND lower(relname::text COLLATE "default") = lower($2)`,
		schemaOf(name), name.Table)
	alike, err := pgx.CollectRows(rows, pgx.RowToStructByPos[writer.Name])
	if err != nil || len(alike) != 1 {
		return name, classify(err)
	}
	if alike[0].Schema == schemaOf(name) {
		alike[0].Schema = name.Schema
	}
	return alike[0], nil
}
