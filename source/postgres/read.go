package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// errBehind is the fault of a read from a standby that lacks commits which an earlier call has seen.
var errBehind = &change.Fault{Cause: "source.url has led to a standby that is behind the server which it led to before"}

// A read waits this long for such a standby to catch up.
const (
	behindPause    = 100 * time.Millisecond
	behindAttempts = 50
)

func (d *database) Read(ctx context.Context, query source.Query, visit func(source.Row) error) error {
	if err := checkKeys(query); err != nil {
		return err
	}
	d.mu.Lock()
	table := d.relations[query.Table.Name]
	d.mu.Unlock()
	err := d.readCaughtUp(ctx, table, query, visit)
	if !errors.Is(err, errStale) {
		return err
	}
	// The change may not concern this query, as when a column has been added.
	table, err = d.describe(ctx, query.Table.Name)
	if err == nil {
		err = d.readCaughtUp(ctx, table, query, visit)
	}
	if errors.Is(err, errStale) {
		return source.ErrAltered
	}
	return err
}

// errStale ends a read, before its first row, whose relation is out of date.
var errStale = &change.Fault{Cause: "the description of the source's table is out of date"}

func checkKeys(query source.Query) error {
	isWrong := func(key source.Key) bool { return len(key) != len(query.Table.Key) }
	if query.Table.Key == nil || slices.ContainsFunc(query.Keys, isWrong) || (query.After != nil && isWrong(query.After)) {
		return fmt.Errorf("the source's table %q has no such key", query.Table.Name)
	}
	return nil
}

func (d *database) readCaughtUp(ctx context.Context, table *relation, query source.Query, visit func(source.Row) error) error {
	if table == nil {
		return errStale
	}
	rows, ok := table.statementFor(query)
	if !ok {
		return errStale
	}
	for range behindAttempts {
		scan := &scan{database: d, table: table, statement: rows, visit: visit}
		err := d.transact(ctx, readSettingsSQL, scan.run)
		if scan.visitErr != nil {
			return scan.visitErr
		}
		if !errors.Is(err, errBehind) {
			return err
		}
		select {
		case <-time.After(behindPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errBehind
}

// scan is one attempt at a read.
type scan struct {
	database *database
	table    *relation
	statement
	visit    func(source.Row) error
	visitErr error
}

func (s *scan) run(ctx context.Context, tx pgx.Tx) error {
	if err := s.lockAndCheck(ctx, tx); err != nil {
		return err
	}
	result := tx.Conn().PgConn().ExecParams(ctx, s.sql, s.parameters, nil, nil, s.formats)
	s.visitErr = s.stream(result)
	if _, err := result.Close(); err != nil {
		return err
	}
	_, err := s.database.position(ctx, tx) // so that Now is past these rows, whichever server it asks
	return err
}

// lockAndCheck makes sure that the table is as described, and stays so. LOCK TABLE would need a right on every column.
func (s *scan) lockAndCheck(ctx context.Context, tx pgx.Tx) error {
	var (
		batch       pgx.Batch
		fingerprint string
		at          position
	)
	furthestLSN := s.database.furthest()
	batch.Queue("SELECT FROM " + s.table.from + " LIMIT 0")
	batch.Queue("SELECT coalesce((SELECT "+fingerprintSQL+byNameSQL+"), ''), "+positionSQL, s.table.Name.Schema, s.table.Name.Table).
		QueryRow(func(row pgx.Row) error { return row.Scan(&fingerprint, &at.isStandby, &at.lsn) })
	batch.Queue(s.table.searchPathSQL())
	err := tx.SendBatch(ctx, &batch).Close()
	switch {
	case codeOf(err) == undefinedTable:
		return errStale
	case err != nil:
		return err
	case at.isStandby && at.lsn < furthestLSN:
		return errBehind
	case fingerprint != s.table.fingerprint:
		return errStale
	}
	return nil
}

// stream returns only the visit's errors.
func (s *scan) stream(result *pgconn.ResultReader) error {
	var (
		arena  change.Arena
		values [][]byte
	)
	row := source.Row{Cells: make([]change.Cell, len(s.readers)), Key: func() source.Key {
		key := make(source.Key, len(s.table.Key))
		for i, text := range values[len(s.readers):] {
			key[i] = string(text)
		}
		return key
	}}
	for result.NextRow() {
		values = result.Values()
		arena.Reset()
		clear(row.Cells)
		for i, read := range s.readers {
			readElement(read, values[i], values[i] == nil, &row.Cells[i], &arena)
		}
		if err := s.visit(row); err != nil {
			return err
		}
	}
	return nil
}
