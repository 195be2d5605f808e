package postgres

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// explain classifies the error of a write, and gives a missing privilege its grant.
func (o *ownSQL) explain(ctx context.Context, err error) error {
	fault, ok := errors.AsType[*change.Fault](o.target.classify(err))
	if !ok {
		return err
	}
	if fault.Class == change.Transient {
		return o.target.explainLock(ctx, err, lockWait{table: o.route.Table, topic: o.route.Topic})
	}
	if grant := o.target.grantFor(ctx, err, slices.Concat(o.upserts, o.deletes)...); grant != "" {
		fault.Remedy = grant
	}
	return fault
}

// denial reads the message, since the error has no field for the object. It has neither its schema nor the privilege.
var denial = regexp.MustCompile(`(?s)^permission denied for (schema|sequence|table|view|materialized view|foreign table) (.+)$`)

// deniedSQL finds relation $1, with those of the privileges $2 that the role lacks. Of several, it takes the one whose
// schema the statements $3 name, or else the one on the search path.
const deniedSQL = `SELECT format('GRANT %s ON %s%I.%I TO %I;', lacking,
	CASE relkind WHEN 'S' THEN 'SEQUENCE ' END, nspname, relname, current_user)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (SELECT string_agg(p, ', ') FROM unnest($2::text[]) p
		WHERE CASE WHEN relkind = 'S' AND p = 'USAGE' THEN NOT has_sequence_privilege(c.oid, p)
			WHEN relkind IN ('r', 'p', 'v', 'm', 'f') AND p <> 'USAGE' THEN NOT has_table_privilege(c.oid, p) END) l (lacking)
	WHERE relname = $1 AND lacking IS NOT NULL
	ORDER BY strpos(lower(replace($3, '"', '')), lower(nspname || '.' || relname)) > 0 DESC, pg_table_is_visible(c.oid) DESC LIMIT 1`

// grantFor returns the GRANT that the user's own statements lack, or "" if that is not known.
func (t *target) grantFor(ctx context.Context, err error, statements ...statement) (grant string) {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || server.Code != insufficientPrivilege {
		return ""
	}
	match := denial.FindStringSubmatch(server.Message)
	if match == nil {
		return ""
	}
	var sql string
	for _, s := range statements {
		sql += s.sql + ";"
	}
	kind, name, privileges := match[1], match[2], []string{"USAGE"}
	if kind == "schema" {
		if schema, err := readNamespace(ctx, t.pool, name); err == nil && schema.exists {
			return grantUsageSQL(name, schema.role) + ";"
		}
		return ""
	}
	if kind != "sequence" {
		privileges = privilegesOn(name, sql)
	}
	// Without an answer, the fault still names the object.
	_ = t.pool.QueryRow(ctx, deniedSQL, name, privileges, sql).Scan(&grant)
	return grant
}

// privilegesOn lists what statements need of a table. It knows of none if only a routine or a trigger uses the table.
func privilegesOn(table, sql string) []string {
	name := regexp.QuoteMeta(strings.ReplaceAll(table, `"`, `""`)) + `(\W|$)`
	has := func(pattern string) bool {
		found, _ := regexp.MatchString("(?i)"+pattern, sql)
		return found
	}
	if !has(`\W` + name) {
		return nil
	}
	privileges := []string{"SELECT"}
	if has(`\b(INTO|UPDATE|DELETE\s+FROM)\s+(ONLY\s+)?(("[^"]+"|\w+)\.)?"?` + name) {
		for _, verb := range []string{"INSERT", "UPDATE", "DELETE"} {
			if has(`\b` + verb + `\b`) {
				privileges = append(privileges, verb)
			}
		}
	}
	return privileges
}
