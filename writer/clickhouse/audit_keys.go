package clickhouse

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func (t *table) ListKeys(ctx context.Context, visit func(key []byte, version uint64) error) error {
	t, err := t.current(ctx)
	if err != nil {
		return err
	}
	sql := "SELECT " + quote(t.version.Name)
	for _, index := range t.identity {
		sql += ", formatRow('RowBinary', " + quote(t.columns[index].Name) + ")"
	}
	sql += " FROM " + qualified(t.name) + " FINAL"
	if t.shape.Mode == change.SoftDeleteMode {
		sql += " WHERE NOT " + isSet(t.columns[len(t.columns)-1].column)
	}
	answer, err := t.ask(ctx, t.newRowQuery(0, 0), sql)
	if err != nil {
		return t.explain(ctx, err)
	}
	defer answer.close()
	for {
		var version [8]byte
		_, err := io.ReadFull(answer.reader, version[:])
		if err == io.EOF { //nolint:errorlint // ReadFull returns it only between rows
			return nil
		}
		var identity []byte
		if err == nil {
			identity, err = t.readIdentity(answer)
		}
		if err != nil {
			return t.explain(ctx, err)
		}
		if err := visit(identity, binary.LittleEndian.Uint64(version[:])); err != nil {
			return err
		}
	}
}
