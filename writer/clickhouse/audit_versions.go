package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
)

// Versions does without FINAL, which would hide the deletes.
func (t *table) Versions(ctx context.Context, keys [][]byte) ([]uint64, error) {
	t, err := t.current(ctx)
	if err != nil {
		return nil, err
	}
	q := t.askForKeys(keys)
	highest := map[string]uint64{}
	err = t.eachKey(ctx, q, fmt.Sprintf("SELECT toUInt64(max(%s)), formatRow('RowBinary', %s) FROM %s WHERE %s GROUP BY %[2]s",
		quote(t.version.Name), quoteAll(q.names()), qualified(t.name), q.condition("true")),
		func(version uint64, key []byte) { highest[string(key)] = version })
	versions := make([]uint64, len(keys))
	for i, key := range keys {
		versions[i] = highest[t.keyOf(key)]
	}
	return versions, t.explain(ctx, err)
}

func (t *table) KeyTexts(ctx context.Context, keys [][]byte) ([][]string, error) {
	q := t.askForKeys(keys)
	attached := q.attachedNames()
	sql := "SELECT formatRow('RowBinary', " + quoteAll(attached) + ")"
	for _, name := range attached {
		sql += ", assumeNotNull(toString(" + quote(name) + "))"
	}
	answer, err := t.ask(ctx, q, sql+" FROM "+attachedTable)
	if err != nil {
		return nil, t.explain(ctx, err)
	}
	defer answer.close()
	byKey := map[string][]string{}
	for range keys {
		cells := make([]string, 1+len(attached))
		for i := range cells {
			var cell storedCell
			if err := answer.readCell(&cell); err != nil {
				return nil, t.explain(ctx, err)
			}
			cells[i] = string(cell.small)
		}
		byKey[cells[0]] = cells[1:]
	}
	texts := make([][]string, len(keys))
	for i, key := range keys {
		texts[i] = byKey[t.keyOf(key)]
	}
	return texts, nil
}

func (t *table) askForKeys(keys [][]byte) *rowQuery {
	q := t.newRowQuery(len(t.shape.Key), len(t.shape.Key))
	for _, key := range keys {
		q.add(key, false)
	}
	return q
}

// eachKey runs a query that returns a version and a key.
func (t *table) eachKey(ctx context.Context, q *rowQuery, sql string, visit func(version uint64, key []byte)) error {
	answer, err := t.ask(ctx, q, sql)
	if err != nil {
		return err
	}
	defer answer.close()
	for {
		var version [8]byte
		var key storedCell
		_, err := io.ReadFull(answer.reader, version[:])
		if err == io.EOF { //nolint:errorlint // ReadFull returns it only between rows
			return nil
		}
		if err == nil {
			err = answer.readCell(&key)
		}
		if err != nil {
			return err
		}
		visit(binary.LittleEndian.Uint64(version[:]), key.small)
	}
}
