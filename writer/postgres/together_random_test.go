package postgres

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
)

var seed = flag.Uint64("seed", 1, "decides the source's statements in TestFoldedBatchesMatchTheSource")

// linkedTables are a cycle of three, and one that refers to itself.
var linkedTables, linkedTo = []string{"a", "b", "c", "tree"}, []string{"b", "c", "a", "tree"}

// linkedSchema adds the keys last, as pg_dump does.
func linkedSchema(action string) (sql string) {
	for _, table := range linkedTables {
		sql += fmt.Sprintf("CREATE TABLE %s (id text PRIMARY KEY, ref text, code text UNIQUE, note text);", table)
	}
	for i, table := range linkedTables {
		sql += fmt.Sprintf("ALTER TABLE ONLY %s ADD FOREIGN KEY (ref) REFERENCES %s ON DELETE %[3]s ON UPDATE %[3]s;", table, linkedTo[i], action)
	}
	return sql
}

// linkedState has the text of each row, by table and key.
type linkedState map[[2]string]string

func readLinked(t *testing.T, db *pgtest.Database) linkedState {
	var selects []string
	for _, table := range linkedTables {
		selects = append(selects,
			fmt.Sprintf("SELECT '%s', id, concat_ws(' ', id, coalesce(ref, '-'), coalesce(code, '-'), note) FROM %[1]s", table))
	}
	var (
		key [2]string
		row string
	)
	state := linkedState{}
	rows, _ := db.Pool.Query(t.Context(), strings.Join(selects, " UNION ALL "))
	if _, err := pgx.ForEachRow(rows, []any{&key[0], &key[1], &row}, func() error { state[key] = row; return nil }); err != nil {
		t.Fatal(err)
	}
	return state
}

const truncateLinked = "TRUNCATE a, b, c, tree"

// randomStatement may well be one that the source refuses.
func randomStatement(random *rand.Rand) string {
	table, id, other, note := linkedTables[random.IntN(4)], random.IntN(6), random.IntN(6), random.IntN(1000)
	switch n := random.IntN(100); {
	case n == 0:
		return truncateLinked
	case n < 15:
		return fmt.Sprintf(`WITH x AS (INSERT INTO a VALUES (%d, %d, NULL, %d) ON CONFLICT DO NOTHING),
			y AS (INSERT INTO b VALUES (%[2]d, %[1]d, NULL, %[3]d) ON CONFLICT DO NOTHING)
			INSERT INTO c VALUES (%[1]d, %[1]d, NULL, %[3]d) ON CONFLICT DO NOTHING`, id, other, note)
	case n < 35:
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, nullif('%d', '0'), nullif('%d', '0'), %d)", table, id, other, note%4, note)
	case n < 50:
		return fmt.Sprintf("UPDATE %s SET ref = nullif('%d', '0') WHERE id = '%d'", table, other, id)
	case n < 70:
		return fmt.Sprintf("UPDATE %s SET code = nullif('%d', '0') WHERE id = '%d'", table, note%4, id)
	case n < 78:
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = '%d'", table, other, id)
	case n < 84:
		return fmt.Sprintf(`WITH x AS (DELETE FROM a WHERE id = '%d'), y AS (DELETE FROM b WHERE ref = '%[1]d')
			DELETE FROM c WHERE id = '%[1]d'`, id)
	}
	return fmt.Sprintf("DELETE FROM %s WHERE id = '%d'", table, id)
}

// foldStates returns the step from the first state to the last. A nil state stands for a truncate.
func foldStates(r *replica, tables map[string]writer.Table, states []linkedState) (step writer.Together) {
	for i, state := range slices.Backward(states) {
		if state == nil && i > 0 {
			for _, table := range linkedTables {
				step.Truncates = append(step.Truncates, writer.Truncate{Route: routeTo(table)})
			}
			states = states[i:]
			break
		}
	}
	first, last := states[0], states[len(states)-1]
	for _, table := range linkedTables {
		net := writer.NetRows{Table: tables[table], Deleted: r.list(), Partial: r.list(), Whole: r.list(), Recreated: r.list()}
		for id := range 6 {
			key := [2]string{table, fmt.Sprint(id)}
			before, after := strings.Fields(first[key]), strings.Fields(last[key])
			switch {
			case !slices.ContainsFunc(states, func(s linkedState) bool { return s[key] != first[key] }):
			case len(after) == 0:
				net.Deleted.Append(encoded(key[1]))
			case len(before) > 0 && slices.ContainsFunc(states, func(s linkedState) bool { return s[key] == "" }):
				net.Recreated.Append(encoded(last[key]))
			case len(before) > 0 && id%2 == 0 && before[3] == after[3]:
				net.Partial.Append(encoded(strings.Join(append(after[:3], unchangedCell), " ")))
			default:
				net.Whole.Append(encoded(last[key]))
			}
		}
		step.Tables = append(step.Tables, net)
	}
	return step
}

func TestFoldedBatchesMatchTheSource(t *testing.T) {
	for n, action := range []string{"NO ACTION", "RESTRICT", "CASCADE", "SET NULL"} {
		t.Run(action, func(t *testing.T) {
			random, source := rand.New(rand.NewPCG(*seed, uint64(n))), pgtest.NewDatabase(t)
			source.Exec(t, linkedSchema(action))
			r, tables := newReplica(t, linkedSchema(action), Settings{}), map[string]writer.Table{}
			for _, table := range linkedTables {
				tables[table] = r.bind(table, "id ref code note")
			}
			state, compared := linkedState{}, 0
			for batch := range 50 {
				states := []linkedState{state}
				for range 1 + random.IntN(24) {
					sql := randomStatement(random)
					tag, err := source.Pool.Exec(t.Context(), sql, pgx.QueryExecModeSimpleProtocol)
					switch {
					case err != nil && !strings.HasPrefix(codeOf(err), "23"):
						t.Fatal(err)
					case sql == truncateLinked:
						states = append(states, nil)
					case err == nil && (tag.RowsAffected() > 0 || strings.HasPrefix(sql, "WITH")):
						states = append(states, readLinked(t, source))
					}
				}
				r.stageAll(batch%8 == 0)
				err := r.write(foldStates(r, tables, states))
				if fault, ok := errors.AsType[*writer.TableFault](err); ok && fault.Unique {
					var steps []writer.Step
					for i := range len(states) - 1 {
						steps = append(steps, foldStates(r, tables, states[i:i+2]))
					}
					err = r.write(steps...)
				}
				state = readLinked(t, source)
				if got := readLinked(t, r.Database); err != nil || !maps.Equal(got, state) {
					t.Fatalf("seed %d, batch %d: error %v\n got %v\nwant %v", *seed, batch, err, got, state)
				}
				compared += len(state)
			}
			if compared < 250 {
				t.Errorf("only %d rows were compared", compared)
			}
		})
	}
}
