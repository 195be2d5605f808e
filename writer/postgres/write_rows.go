package postgres

import (
	"context"
	"encoding/binary"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

func (t *table) Write(ctx context.Context, chunks []*chunk.Chunk, moves []writer.Move) error {
	if t.fingerprint == "" {
		return classify(t.target.transact(ctx, func(p *pipeline) error {
			t.target.movePositions(p, moves, nil)
			t.requireUnaltered(p)
			return nil
		}))
	}
	net := chunk.Fold(chunks)
	err := t.writeQuickest(ctx, moves, net)
	if needsReinsert(err) {
		err = t.writeAgain(ctx, moves, net, err)
	}
	t.target.evictIfLocked(ctx, err, moves[0].Partition.Topic, moves)
	return t.explain(ctx, err, net)
}

func (t *table) writeQuickest(ctx context.Context, moves []writer.Move, net *chunk.Net) error {
	switch {
	case t.shape.Mode == change.AppendMode && moves[0].From == moves[0].To: // a position that stays does not show that the rows are new
		return t.write(ctx, moves, net, nil, t.appendMissing)
	case !t.stages(net):
		return t.write(ctx, moves, net, nil, t.upsert)
	case t.mayWriteOptimistically():
		if settled, err := t.writeByGuess(ctx, moves, net); settled {
			return err
		}
	}
	return t.write(ctx, moves, net, &net.Whole, t.upsert)
}

func (t *table) stages(net *chunk.Net) bool {
	return t.layout.mayStage && !t.shape.KeyOnly && (net.Whole.Len() >= t.target.copyFromRows || net.Whole.Bytes() >= maxArrayBytes)
}

// rowsFunc writes the whole and the partial rows.
type rowsFunc func(context.Context, *pipeline, *chunk.Net) error

// write stages first and locks late, so that a worker which freezes while it stages holds up nobody.
func (t *table) write(ctx context.Context, moves []writer.Move, net *chunk.Net, staged rowSource, writeRows rowsFunc) error {
	return t.target.transact(ctx, func(p *pipeline) error {
		if staged != nil {
			p.queue(stagingLastSQL, nil, nil)
			p.queue(t.createStagingSQL(), nil, nil)
			if err := p.copyInto(ctx, staging, len(t.columns), staged); err != nil {
				return err
			}
		}
		t.target.movePositions(p, moves, []byte(t.name))
		t.layout.begin(p)
		if err := t.apply(ctx, p, net, writeRows); err != nil {
			return err
		}
		t.requireUnaltered(p) // last, when the table is locked against changes
		return nil
	})
}

// writeAgain takes the slower way to write what has just failed, if there is one.
func (t *table) writeAgain(ctx context.Context, moves []writer.Move, net *chunk.Net, failure error) error {
	writeRows := t.reinsert
	switch {
	case t.shape.Mode == change.AppendMode:
		writeRows = t.appendMissing
	case t.shape.KeyOnly || !t.mayReinsert():
		return failure
	case !fitsReinsert(net) && codeOf(failure) == "":
		return faults.TooLarge("")
	case !fitsReinsert(net):
		return failure // a clash, which the worker halves by itself
	}
	err := t.write(ctx, moves, net, nil, writeRows)
	if codeOf(err) == insufficientPrivilege { // it needs more than other writes do
		return failure
	}
	return err
}

func (t *table) upsert(ctx context.Context, p *pipeline, net *chunk.Net) error {
	if err := t.requireSameIdentities(ctx, p, net); err != nil {
		return err
	}
	var err error
	switch {
	case t.stages(net):
		p.queue(t.upsertSQL(staging+" s"), nil, nil)
	case t.shape.KeyOnly: // its only rows are soft deletes, which make no row
		err = t.update(ctx, p, &net.Whole)
	default:
		err = p.queueArrays(ctx, t.upsertSQL(unnested(t.allColumns())), t.wires(t.allColumns()), &net.Whole, nil)
	}
	if err != nil {
		return err
	}
	return t.update(ctx, p, &net.Partial)
}

// appendMissing passes over the records that the table has already, as it does after a rewind.
func (t *table) appendMissing(ctx context.Context, p *pipeline, net *chunk.Net) error {
	if err := p.queueArrays(ctx, t.appendMissingSQL(), t.wires(t.allColumns()), &net.Whole, nil); err != nil {
		return err
	}
	return t.update(ctx, p, &net.Partial)
}

// update writes rows that leave cells unchanged. It cannot insert, so every one must find its stored row.
func (t *table) update(ctx context.Context, p *pipeline, rows *chunk.Changes) error {
	if rows.Len() == 0 {
		return nil
	}
	found, statements := make(foundRows, rows.Len()), []string{t.updateSQL()}
	if t.layout.hasFiring(func(g trigger) bool { return !g.ForeignKey }) {
		statements = []string{t.findSQL(), t.updateSQL()} // a trigger may call off the update of a row that is there
	}
	for _, sql := range statements {
		if err := p.queueArrays(ctx, sql, t.partialWires(), &partialRows{partial: rows, whole: &chunk.Changes{}}, found.record); err != nil {
			return err
		}
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	return found.require(rows)
}

// foundRows says, by their numbers, which rows have met a stored one.
type foundRows []bool

func (f foundRows) record(result *pgconn.Result) error {
	for _, row := range result.Rows {
		f[binary.BigEndian.Uint32(row[0])] = true
	}
	return nil
}

func (f foundRows) require(rows *chunk.Changes) error {
	if missing := pick(rows, func(i int) bool { return !f[i] && !rows.Record(i).SoftDelete }); missing.Len() > 0 {
		return faults.MissingRows(rows.Origins(missing.indexes))
	}
	return nil
}

func (t *table) partialWires() []wireType {
	return append(t.wires(t.allColumns()), byteaWire, int4Wire, boolWire)
}

func (t *table) wires(columns []int) []wireType {
	wires := make([]wireType, len(columns))
	for i, column := range columns {
		wires[i] = t.columns[column].wire
	}
	return wires
}

// requireUnaltered fails a write whose values were checked against columns that have since changed, because the server
// would round them to the new ones in silence. Nor may a trigger that nobody has decided on take part.
func (t *table) requireUnaltered(p *pipeline) {
	p.queue("SELECT ("+fingerprintSQL+"), ("+t.layout.triggerFingerprintSQL()+")", [][]byte{[]byte(t.name)}, func(result *pgconn.Result) error {
		if row := result.Rows[0]; string(row[0]) != t.fingerprint || string(row[1]) != t.layout.triggerFingerprint {
			return writer.ErrStale
		}
		return nil
	})
}
