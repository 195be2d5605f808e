package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// An UPDATE cannot swap two values under a unique index, which is checked row by row, nor change a column that is
// GENERATED ALWAYS AS IDENTITY. A write that fails for either is tried again with one statement that takes the stored
// rows out and puts them back changed, with all the values that the events do not give.

// maxReinsertBytes bounds that statement. The worker halves a write that is larger.
const maxReinsertBytes = 4 * maxArrayBytes

func fitsReinsert(net *chunk.Net) bool {
	return net.Whole.Bytes()+net.Partial.Bytes() <= maxReinsertBytes || net.Whole.Len()+net.Partial.Len() == 1
}

// mayReinsert reports whether no trigger or foreign key would notice that the rows were gone for a moment.
func (t *table) mayReinsert() bool {
	return !t.layout.hasFiring(func(g trigger) bool { return !g.Checks })
}

// reinsert does what upsert and update do together.
func (t *table) reinsert(ctx context.Context, p *pipeline, net *chunk.Net) error {
	rows := &partialRows{partial: &net.Partial, whole: &net.Whole}
	arrays, _, err := buildArrays(t.partialWires(), rows, 0, math.MaxInt)
	if err != nil {
		return err
	}
	found := make(foundRows, rows.Len())
	if err := p.send(ctx, t.reinsertSQL(), arrays, arrayOIDs(t.partialWires()), found.record); err != nil {
		return err
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	if err := found.require(&net.Partial); err != nil {
		return err
	}
	fresh := pick(&net.Whole, func(i int) bool { return !found[net.Partial.Len()+i] })
	return p.queueArrays(ctx, t.upsertSQL(unnested(t.allColumns())), t.wires(t.allColumns()), fresh, nil)
}

// reinsertSQL takes and returns what updateSQL does. Counting the old rows makes all of them go before any comes back.
func (t *table) reinsertSQL() string {
	names := t.columnNames()
	var columns, values, aliases []string
	for n, name := range t.layout.stored {
		value := "t." + quote(name)
		if i := slices.Index(names, name); i >= 0 {
			value = t.newValue(i)
		}
		columns, values, aliases = append(columns, quote(name)), append(values, value), append(aliases, fmt.Sprint("v", n))
	}
	return fmt.Sprintf(`WITH gone (number, %[1]s) AS (DELETE FROM %[7]s t USING %[3]s RETURNING %[4]s, %[5]s),
		back AS (INSERT INTO %[2]s (%[6]s) OVERRIDING SYSTEM VALUE SELECT %[1]s FROM gone WHERE (SELECT count(*) FROM gone) > 0)
		SELECT number FROM gone`,
		strings.Join(aliases, ", "), t.name, t.partialJoin(), t.partialNumber(),
		strings.Join(values, ", "), strings.Join(columns, ", "), t.ownRows())
}

// identityChanged is the error of a row whose stored value in an identity column is not the event's.
type identityChanged struct{ column string }

func (e identityChanged) Error() string {
	return "a row has a new value in an identity column that is GENERATED ALWAYS, which no update can set"
}

// requireSameIdentities looks at the columns that updates have to leave out.
func (t *table) requireSameIdentities(ctx context.Context, p *pipeline, net *chunk.Net) error {
	for _, i := range t.valueColumns() {
		if !t.columns[i].identityAlways || t.shape.Mode == change.AppendMode {
			continue
		}
		sql := fmt.Sprintf("SELECT FROM %s t, %s AND t.%s <> %s LIMIT 1", t.ownRows(), t.partialJoin(), t.columnName(i), t.newValue(i))
		rows := &partialRows{partial: &net.Partial, whole: &net.Whole}
		err := p.queueArrays(ctx, sql, t.partialWires(), rows, func(result *pgconn.Result) error {
			if result.CommandTag.RowsAffected() > 0 {
				return identityChanged{t.columns[i].name}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func needsReinsert(err error) bool {
	_, identity := errors.AsType[identityChanged](err)
	return identity || codeOf(err) == uniqueViolation || codeOf(err) == exclusionViolation
}
