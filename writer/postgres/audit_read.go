package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// exactTextSQL makes the text of a float read back as the same number.
const exactTextSQL = "SET LOCAL extra_float_digits = 3"

func (t *table) Read(ctx context.Context, keys [][]byte, columns []int) ([][]byte, error) {
	rows := make([][]byte, len(keys))
	if t.fingerprint == "" {
		return rows, nil
	}
	note := func(result *pgconn.Result) error {
		for _, found := range result.Rows {
			rows[binary.BigEndian.Uint32(found[0])] = encodeRow(found[1:])
		}
		return nil
	}
	return rows, t.target.classify(t.target.transact(ctx, func(p *pipeline) error {
		p.queue(exactTextSQL, nil, nil)
		err := p.queueArrays(ctx, t.readSQL(columns), append(t.wires(t.shape.Key), int4Wire), numberedKeys(keys), note)
		t.requireUnaltered(p)
		return err
	}))
}

// readSQL returns the number of each key that has a row, and then that row's cells.
func (t *table) readSQL(columns []int) string {
	number := len(t.columns)
	sql := fmt.Sprint("SELECT s.c", number)
	for _, i := range columns {
		sql += ", " + t.outgoing(i)
	}
	return sql + " FROM " + t.ownRows() + " t, " + unnested(append(slices.Clone(t.shape.Key), number)) + " WHERE " + t.keysMatch()
}

// outgoing is a stored cell in the type in which its column's values travel.
func (t *table) outgoing(i int) string {
	stored := "t." + t.columnName(i)
	c := t.columns[i]
	switch {
	case c.generated:
		return "NULL::text"
	case c.wire.oid == textWire.oid:
		// A cast to text would drop the padding of char(n), and IS NULL is also true of a composite of NULLs.
		return fmt.Sprintf("CASE WHEN num_nonnulls(%[1]s) = 1 THEN concat(%[1]s) END", stored)
	default:
		return stored + "::" + c.wire.name
	}
}

// encodeRow never returns nil.
func encodeRow(values [][]byte) []byte {
	row := []byte{}
	for _, value := range values {
		if value == nil {
			row = append(row, chunk.NullField...)
		} else {
			row = chunk.AppendField(row, value)
		}
	}
	return row
}

// numberedKeys gives each key one more field, which is its index.
type numberedKeys [][]byte

func (k numberedKeys) Len() int { return len(k) }

func (k numberedKeys) Row(i int) (chunk.Row, error) {
	return chunk.Row{Outline: chunk.AppendField(slices.Clip(k[i]), putInt32(nil, int32(i)))}, nil
}
