package debezium_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// null stands for NULL among the texts of values.
const null = "<null>"

type pgRowID struct {
	batch string
	n     int
}

// pgTexts returns how an expression prints for each row of a table, whatever the database's own settings are.
func pgTexts(t *testing.T, db *pgtest.Database, table, expression string) map[pgRowID]string {
	t.Helper()
	texts := map[pgRowID]string{}
	err := pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
		const fixOutput = "SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO, YMD; SET LOCAL IntervalStyle = postgres; " +
			"SET LOCAL extra_float_digits = 3"
		if _, err := tx.Exec(t.Context(), fixOutput); err != nil {
			return err
		}
		var id pgRowID
		var text string
		rows, _ := tx.Query(t.Context(), fmt.Sprintf(
			"SELECT batch, n, CASE num_nulls(v) WHEN 0 THEN concat(v) ELSE $1 END FROM (SELECT batch, n, %s AS v FROM %s) AS cells",
			expression, table), null)
		_, err := pgx.ForEachRow(rows, []any{&id.batch, &id.n, &text}, func() error {
			texts[id] = text
			return nil
		})
		return err
	})
	if err != nil {
		t.Errorf("%s: %v", expression, err)
	}
	return texts
}

func pgTypeOf(t *testing.T, db *pgtest.Database, table, column string) string {
	t.Helper()
	return pgtest.Value[string](t, db, `SELECT coalesce(min(format_type(atttypid, atttypmod)), 'no column') FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attname = $2`, table, column)
}

// asSourceType is the expression that reads a created column as the source's type, so that equal values print alike.
func asSourceType(column, created, source string) string {
	switch {
	case strings.HasPrefix(source, "geo") || source == "vector" || source == "halfvec":
		return column + "::" + source
	case created == source || created == "bytea":
		return column
	case created == "boolean":
		return column + "::int::" + source
	case source == "money":
		return column + "::text::numeric::money"
	case source == "hstore":
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN (SELECT coalesce(hstore(array_agg(key), array_agg(value)), "+
			"'') FROM json_each_text(%[1]s::json)) END", column)
	case source == "hstore[]":
		return fmt.Sprintf("(SELECT array_agg(%s) FROM unnest(%s) element)", asSourceType("element", "json", "hstore"), column)
	case created == "text" && source == "numeric":
		return fmt.Sprintf("replace(replace(%s, 'POSITIVE_', ''), 'NEGATIVE_', '-')::numeric", column)
	}
	return column + "::text::" + source
}

// wantValues checks that each cell of the target is the source's, or else is just what Debezium is known to make of it.
func (p pgTable) wantValues(t *testing.T, source, target *pgtest.Database, mode pgMode) {
	t.Helper()
	for _, column := range p.columns {
		sourceType, targetType := pgTypeOf(t, source, p.name, column.name), pgTypeOf(t, target, p.name, column.name)
		want, got := pgTexts(t, source, p.name, column.name), pgTexts(t, target, p.name, asSourceType(column.name, targetType, sourceType))
		if len(want) == 0 || len(got) != len(want) {
			t.Errorf("column %s: the source has %d rows, the target %d", column.name, len(want), len(got))
			continue
		}
		differences := map[string]string{}
		for id, text := range want {
			value := null
			if id.n < len(column.values) {
				value = column.values[id.n]
			}
			if arrives, changed := mode.arrival(column.name, value); changed {
				text = arrives
			}
			if outline, ok := pgOutlines[value]; ok && targetType == "bytea" {
				text = outline.wellKnownBinary()
			}
			if got[id] != text {
				differences[value] = fmt.Sprintf("%s %s, batch %s: %.80q arrived as %.80q, want %.80q",
					column.name, targetType, id.batch, value, got[id], text)
			}
		}
		if len(differences) > 0 {
			t.Error(strings.Join(slices.Sorted(maps.Values(differences)), "\n"))
		}
	}
}

// An outline is a line string, or a polygon of one ring.
type outline struct {
	ring        bool
	coordinates []float64
}

func (o outline) wellKnownBinary() string {
	wkb := []byte{1, 2, 0, 0, 0}
	if o.ring {
		wkb = []byte{1, 3, 0, 0, 0, 1, 0, 0, 0}
	}
	wkb = binary.LittleEndian.AppendUint32(wkb, uint32(len(o.coordinates)/2))
	for _, coordinate := range o.coordinates {
		wkb = binary.LittleEndian.AppendUint64(wkb, math.Float64bits(coordinate))
	}
	return fmt.Sprintf(`\x%x`, wkb)
}

// pgOutlines are the values of box, lseg, path and polygon, as a column of bytes gets them.
var pgOutlines = map[string]outline{
	"(3,4),(1,2)":               {true, []float64{3, 4, 3, 2, 1, 2, 1, 4, 3, 4}},
	"(0,0),(0,0)":               {true, make([]float64, 10)},
	"(0.1,1e300),(-0.3,0)":      {true, []float64{0.1, 1e300, 0.1, 0, -0.3, 0, -0.3, 1e300, 0.1, 1e300}},
	"[(3,4),(1,2.5)]":           {false, []float64{3, 4, 1, 2.5}},
	"[(0,0),(0,0)]":             {false, make([]float64, 4)},
	"[(0,0),(1,1.5),(2,0)]":     {false, []float64{0, 0, 1, 1.5, 2, 0}},
	"((0,0),(1,1.5),(2,0))":     {false, []float64{0, 0, 1, 1.5, 2, 0, 0, 0}},
	"[(0,0),(1,1),(0,0)]":       {false, []float64{0, 0, 1, 1, 0, 0}},
	"((0,0),(1,1),(0,0))":       {false, []float64{0, 0, 1, 1, 0, 0, 0, 0}},
	"((1,2))":                   {false, []float64{1, 2, 1, 2}},
	"((0,0),(1,2.5),(2,0))":     {true, []float64{0, 0, 1, 2.5, 2, 0, 0, 0}},
	"((0,0),(1,1),(2,0),(0,0))": {true, []float64{0, 0, 1, 1, 2, 0, 0, 0}},
	"((3,4))":                   {true, []float64{3, 4}},
}
