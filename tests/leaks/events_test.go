package leaks_test

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const (
	partitions = 2
	noteBytes  = 1000
	// optionalColumns make for 65,536 schemas.
	optionalColumns = 16
)

// columnSet has a bit for each of the columns c0 to c15 that an event has.
type columnSet uint16

const everyColumn columnSet = 1<<optionalColumns - 1

// insert is the event of a new row, with an id, a note and these columns. Rows go to the partitions in turn.
func insert(topic string, id int64, set columnSet) *kgo.Record {
	columns := []events.Column{events.BigintColumn("id"), events.TextColumn("note")}
	row := events.Row{events.Int(id), events.Text(strings.Repeat("n", noteBytes))}
	for i := range optionalColumns {
		if set>>i&1 == 1 {
			columns, row = append(columns, events.IntegerColumn(fmt.Sprint("c", i)).Nullable()), append(row, events.Int(1))
		}
	}
	record := events.NewTable(topic, []string{"id"}, columns...).Create(row)
	record.Partition = int32(id % partitions)
	return record
}

// countColumnSets is a query for how many different sets of columns a table's rows were written with.
func countColumnSets(table string) string {
	var terms []string
	for i := range optionalColumns {
		terms = append(terms, fmt.Sprintf("coalesce(c%d, 0) * %d", i, 1<<i))
	}
	return "SELECT count(DISTINCT " + strings.Join(terms, " + ") + ") FROM " + table
}
