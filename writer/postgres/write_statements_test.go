package postgres

import (
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestRowsAreLookedUpInATableBelievedEmpty(t *testing.T) {
	for key, columns := range map[string][]int{"id": {0}, "id, email": {0, 1}, "email, id": {0, 1}} {
		db, shape := pgtest.NewDatabase(t), *usersShape
		db.Exec(t, "CREATE TABLE users (id text, email text DEFAULT '', note text, PRIMARY KEY ("+key+")) WITH (autovacuum_enabled = off)")
		db.Exec(t, "INSERT INTO users SELECT generate_series(1, 1000); DELETE FROM users")
		db.Exec(t, "ANALYZE users")
		db.Exec(t, "INSERT INTO users SELECT generate_series(1, 1000)")
		shape.Key = columns
		u := bindUsersAs(t, newTarget(t, db.URL, Settings{}), &shape)
		bound := u.table.(*table)
		lookUp := regexp.MustCompile(`Index Cond: .*\b` + strings.ReplaceAll(key, ", ", ` = .*\b`) + " = ")
		u.must(bound.target.try(t.Context(), func(p *pipeline) {
			p.queue(createStagingSQL(stagingTable(0), bound.allColumns(), bound.wires(bound.allColumns())), nil, nil)
			for sql, wires := range map[string][]wireType{
				bound.updateStagedSQL(stagingTable(0)): nil, bound.deleteSQL(): bound.wires(columns),
				bound.updateSQL(): bound.partialWires(), bound.reinsertSQL(): bound.partialWires(),
			} {
				arrays := make([][]byte, len(wires))
				for i, wire := range wires {
					arrays[i] = nulls(wire, 100)
				}
				p.queueBinary("EXPLAIN (FORMAT yaml) "+sql, arrays, arrayOIDs(wires), func(result *pgconn.Result) error {
					if plan := result.Rows[0][0]; !lookUp.Match(plan) {
						t.Errorf("%s\ndoes not look rows up by their whole key:\n%s", sql, plan)
					}
					return nil
				})
			}
		}))
	}
}

// nulls is an array of so many, by which the planner counts the incoming rows.
func nulls(wire wireType, count int32) (array []byte) {
	for _, word := range []int32{1, 1, int32(wire.oid), count, 1} {
		array = putInt32(array, word)
	}
	for range count {
		array = putInt32(array, -1)
	}
	return array
}
