package postgres

import (
	"context"
	"fmt"
	"math"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// inputKind is the list of a [writer.NetRows] that an input comes from. The kinds are in the order in which they are applied.
type inputKind int

const (
	deletedKeys inputKind = iota
	markedRows
	// wholeMarkedRows are soft deletes that have every cell.
	wholeMarkedRows
	partialUpdates
	wholeRows
	recreatedRows
)

// input is one list of rows or keys on its way to a table.
type input struct {
	table *table
	kind  inputKind
	// rows are read from list.
	list  *chunk.List
	rows  rowSource
	bytes int64
	// columns number the fields of the rows, and wires give their types.
	columns []int
	wires   []wireType
	// staging is the table that has the rows, or empty if they travel as arrays.
	staging string
}

// inputsOf leaves out empty lists.
func (t *table) inputsOf(net writer.NetRows) (inputs []*input, err error) {
	add := func(kind inputKind, from *chunk.List, rows rowSource, columns []int, wires []wireType) {
		if rows.Len() > 0 {
			inputs = append(inputs, &input{table: t, kind: kind, list: from, rows: rows, bytes: from.Bytes(), columns: columns, wires: wires})
		}
	}
	addPartial := func(kind inputKind, from *chunk.List) {
		add(kind, from, &partialList{List: from, takesMarked: kind == markedRows}, t.partialColumns(), t.partialWires())
	}
	all := t.allColumns()
	add(deletedKeys, net.Deleted, net.Deleted, t.shape.Key, t.wires(t.shape.Key))
	addPartial(partialUpdates, net.Partial)
	if t.shape.KeyOnly { // its only rows are soft deletes, which insert nothing
		for _, rows := range []*chunk.List{net.Marked, net.Whole, net.Recreated} {
			addPartial(markedRows, rows)
		}
		return inputs, nil
	}
	whole, partial, err := splitWhole(net.Marked)
	add(markedRows, net.Marked, picked{&partialList{List: net.Marked, takesMarked: true}, partial}, t.partialColumns(), t.partialWires())
	add(wholeMarkedRows, net.Marked, picked{net.Marked, whole}, all, t.wires(all))
	add(wholeRows, net.Whole, net.Whole, all, t.wires(all))
	add(recreatedRows, net.Recreated, net.Recreated, all, t.wires(all))
	return inputs, err
}

// splitWhole returns the indexes of the rows that have every cell, and of the others.
func splitWhole(rows *chunk.List) (whole, partial []int, err error) {
	for i := range rows.Len() {
		row, err := rows.Row(i)
		if err != nil {
			return nil, nil, err
		}
		if (chunk.Step{Row: row.Outline}).IsPartial() {
			partial = append(partial, i)
		} else {
			whole = append(whole, i)
		}
	}
	return whole, partial, nil
}

const (
	// maxStatementBytes bounds the arrays of all tables together, and maxUnstagedBytes those of a role that cannot stage.
	maxStatementBytes, maxUnstagedBytes = 8 << 20, 32 << 20
	// maxParameters is half of the protocol's limit, since a list can be in a statement twice.
	maxParameters = math.MaxUint16 / 2
	// A few large rows need no memory, since their values are sent from where they are. The server takes 1 GiB in a message.
	fewRows, maxMessageBytes = 16, 1020 << 20
)

// chooseStaging gives a staging table to the large inputs of one statement, and to those for which the statement has no room.
func (s *transactionStep) chooseStaging(inputs []*input) error {
	var (
		bytes        int64
		rows, arrays int
	)
	for _, in := range inputs {
		s.inputs = append(s.inputs, in)
		large := in.bytes >= maxArrayBytes || in.rows.Len() >= 4*s.target.copyFromRows
		if in.table.layout.mayStage && (large || bytes+in.bytes > maxStatementBytes || arrays+len(in.columns) > maxParameters) {
			in.staging = fmt.Sprint(s.staging, "_list_", len(s.inputs))
			continue
		}
		bytes, rows, arrays = bytes+in.bytes, rows+in.rows.Len(), arrays+len(in.columns)
		if bytes > maxUnstagedBytes && rows > fewRows || bytes > maxMessageBytes || arrays > maxParameters {
			return in.table.fault(errNeedsStaging)
		}
	}
	return nil
}

var errNeedsStaging = fmt.Errorf("a write of more than %d MiB needs temporary tables, and the role may not create any",
	maxUnstagedBytes>>20)

// explainStaging asks for the privilege or, if the role has it by now, for the table to be bound again.
func (t *target) explainStaging(ctx context.Context) error {
	grant, err := t.stagingGrant(ctx, "")
	switch {
	case err != nil:
		return t.classify(err)
	case grant == "":
		return writer.ErrStale
	}
	return &change.Fault{Class: change.Blocked, Reason: change.TooLarge, Cause: errNeedsStaging.Error(), Remedy: grant + ";"}
}

// parameters are those of the inputs that one statement reads.
type parameters struct {
	arguments []argument
	oids      []uint32
	err       error
}

// source returns an input's rows as s. If after names a part of the statement, no row comes before that part is complete.
func (params *parameters) source(in *input, after string) string {
	query := "SELECT * FROM " + in.staging
	if in.staging == "" {
		query = selectUnnested(in.columns, len(params.arguments))
		arrays, _, err := buildArrays(in.wires, in.rows, 0, math.MaxInt)
		if err != nil {
			params.err = err
		}
		params.arguments, params.oids = append(params.arguments, arrays...), append(params.oids, arrayOIDs(in.wires)...)
	}
	if after != "" {
		query += " WHERE (SELECT count(*) FROM " + after + ") >= 0"
	}
	return "(" + query + ") s"
}

func (params *parameters) send(ctx context.Context, p *pipeline, sql string, check check) error {
	if params.err != nil {
		return params.err
	}
	return p.send(ctx, sql, params.arguments, params.oids, check)
}
