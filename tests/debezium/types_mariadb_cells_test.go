package debezium_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// A cellReader returns a column's text in each row of a target's table.
type cellReader func(table string, column mariaColumn) map[pgRowID]string

// These are the targets' counterparts of mariaPrinters.
var (
	pgPrinters = map[family]string{
		numbers: "%s::text", floats: "%s::float8", bitStrings: "%s::text", texts: "%s", binaries: "upper(encode(%s, 'hex'))",
		moments: "to_char(%s, 'YYYY-MM-DD HH24:MI:SS.US')", durations: "extract(epoch FROM %s)", shapes: "upper(encode(%s, 'hex'))",
	}
	clickHousePrinters = map[family]string{
		numbers: "%s", floats: "toFloat64(%s)", bitStrings: "%s", texts: "%s", binaries: "hex(%s)", durations: "%s", shapes: "hex(%s)",
		moments: "toString(%s) || substring('0000-00-00 00:00:00.000000', length(toString(%[1]s)) + 1)",
	}
)

func postgresCells(t *testing.T, db *pgtest.Database) cellReader {
	return func(table string, column mariaColumn) map[pgRowID]string {
		return pgTexts(t, db, table, fmt.Sprintf(pgPrinters[column.family], column.name))
	}
}

func clickHouseCells(t *testing.T, db *chtest.Database) cellReader {
	return func(table string, column mariaColumn) map[pgRowID]string {
		var answer struct {
			Data []struct {
				Batch, Cell string
				N           int
			}
		}
		text := db.Text(t, fmt.Sprintf("SELECT batch, n, ifNull(toString(%s), '%s') AS cell FROM %s FINAL FORMAT JSON",
			fmt.Sprintf(clickHousePrinters[column.family], column.name), null, table))
		if err := json.Unmarshal([]byte(text), &answer); err != nil {
			t.Fatal(err)
		}
		cells := map[pgRowID]string{}
		for _, row := range answer.Data {
			if column.family == durations {
				row.Cell = inSeconds(row.Cell)
			}
			cells[pgRowID{row.Batch, row.N}] = row.Cell
		}
		return cells
	}
}

var isoDuration = regexp.MustCompile(`^P0M0DT(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+(?:\.\d+)?)S)?$`)

// inSeconds leaves alone what is no ISO 8601 duration of hours, minutes and seconds.
func inSeconds(text string) string {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	seconds := new(big.Rat)
	for i, unit := range []int64{3600, 60, 1} {
		if part, given := new(big.Rat).SetString(parts[i+1]); given {
			seconds.Add(seconds, part.Mul(part, big.NewRat(unit, 1)))
		}
	}
	return seconds.RatString()
}
