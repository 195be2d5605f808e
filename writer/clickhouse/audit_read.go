package clickhouse

import (
	"context"
	"slices"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

func (t *table) Read(ctx context.Context, keys [][]byte, columns []int) ([][]byte, error) {
	t, err := t.current(ctx)
	if err != nil {
		return nil, err
	}
	if !t.found.exists() || len(keys) == 0 {
		return make([][]byte, len(keys)), nil
	}
	rows, err := t.read(ctx, keys, columns)
	return rows, t.explain(ctx, err)
}

func (t *table) read(ctx context.Context, keys [][]byte, columns []int) ([][]byte, error) {
	q, numbers := t.newRowQuery(len(t.shape.Key), len(t.shape.Key)), make(map[string][]int, len(keys))
	for number, key := range keys {
		q.add(key, false)
		numbers[t.keyOf(key)] = append(numbers[t.keyOf(key)], number)
	}
	q.wanted = slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return t.columns[i].computed() })
	answer, err := t.lookUp(ctx, q)
	if err != nil {
		return nil, err
	}
	defer answer.close()
	rows, versions := make([][]byte, len(keys)), make([]uint64, len(keys))
	return rows, answer.each(func() error {
		for _, number := range numbers[string(answer.key)] {
			if answer.version >= versions[number] {
				rows[number], versions[number] = t.encodeCells(answer.cells, columns), answer.version
			}
		}
		return nil
	})
}

// encodeCells turns stored cells into a chunk's fields. It never returns nil.
func (t *table) encodeCells(cells []storedCell, columns []int) []byte {
	row := []byte{}
	for _, i := range columns {
		c, value := &t.columns[i], cells[i].small
		switch {
		case c.computed() || (!c.holds.NotNull && value[0] == 1):
			row = append(row, chunk.NullField...)
		case c.holds.NotNull:
			row = chunk.AppendField(row, value)
		default:
			row = chunk.AppendField(row, value[1:])
		}
	}
	return row
}
