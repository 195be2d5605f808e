package postgres

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// argument is a statement's binary parameter, whose large values stay in their log until they are sent. The zero one is NULL.
type argument struct {
	bytes []byte
	large []largeValue
}

type largeValue struct {
	at int // its offset in the argument's bytes
	spill.Section
}

func argumentOf(row chunk.Row, field chunk.Field) argument {
	switch {
	case field.IsNull():
		return argument{}
	case field.IsLarge():
		return argument{[]byte{}, []largeValue{{0, row.Large(field)}}}
	}
	return argument{bytes: field.Value()}
}

// appendElement adds a field to an array, and returns its size.
func (a *argument) appendElement(row chunk.Row, field chunk.Field) int {
	if !field.IsLarge() {
		a.bytes = append(a.bytes, field...)
		return len(field)
	}
	value := row.Large(field)
	a.bytes = putInt32(a.bytes, int32(value.Size()))
	a.large = append(a.large, largeValue{len(a.bytes), value})
	return int(value.Size())
}

func (a argument) size() int64 {
	size := int64(len(a.bytes))
	for _, value := range a.large {
		size += value.Size()
	}
	return size
}

// valuesOf takes arguments without large values.
func valuesOf(arguments []argument) [][]byte {
	values := make([][]byte, len(arguments))
	for i, a := range arguments {
		values[i] = a.bytes
	}
	return values
}

// send queues a statement or, if it has large values, runs it now.
func (p *pipeline) send(ctx context.Context, sql string, arguments []argument, oids []uint32, check check) error {
	if !slices.ContainsFunc(arguments, func(a argument) bool { return a.large != nil }) {
		p.queueBinary(sql, valuesOf(arguments), oids, check)
		return nil
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	result, err := p.stream(ctx, sql, arguments, oids)
	if err != nil || check == nil {
		return err
	}
	return check(result)
}

// stream speaks the protocol itself, because pgx would build the whole Bind message in memory.
func (p *pipeline) stream(ctx context.Context, sql string, arguments []argument, oids []uint32) (*pgconn.Result, error) {
	socket := p.conn.Conn()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := writeStatement(bufio.NewWriterSize(socket, 60<<10), sql, arguments, oids)
	if !stop() {
		err = ctx.Err()
	}
	result := &pgconn.Result{}
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = p.conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.DataRow:
			row := make([][]byte, len(m.Values))
			for i, value := range m.Values {
				row[i] = bytes.Clone(value)
			}
			result.Rows = append(result.Rows, row)
		case *pgproto3.CommandComplete:
			result.CommandTag = pgconn.NewCommandTag(string(m.CommandTag))
		case *pgproto3.ErrorResponse:
			result.Err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return result, result.Err
		}
	}
	// The connection is in the middle of a message, and can take no other.
	_ = socket.Close()
	_ = p.conn.Close(ctx)
	return nil, err
}

// writeStatement writes the messages Parse, Bind, Execute and Sync. The sink keeps its first error.
func writeStatement(sink *bufio.Writer, sql string, arguments []argument, oids []uint32) error {
	parse, parseErr := (&pgproto3.Parse{Query: sql, ParameterOIDs: oids}).Encode(nil)
	allBinary := putInt16(putInt16(nil, 1), pgtype.BinaryFormatCode)
	head := putInt16(append([]byte{0, 0}, allBinary...), len(arguments)) // the portal and the statement have no names
	size := int64(4 + len(head) + len(allBinary))
	for _, a := range arguments {
		size += 4 + a.size()
	}
	_, _ = sink.Write(append(putInt32(append(parse, 'B'), int32(size)), head...))
	for _, a := range arguments {
		if err := a.writeTo(sink); err != nil {
			return err
		}
	}
	tail, executeErr := (&pgproto3.Execute{}).Encode(allBinary)
	tail, syncErr := (&pgproto3.Sync{}).Encode(tail)
	_, _ = sink.Write(tail)
	return errors.Join(parseErr, executeErr, syncErr, sink.Flush())
}

func (a argument) writeTo(sink *bufio.Writer) error {
	if a.bytes == nil {
		_, err := sink.Write(chunk.NullField)
		return err
	}
	_, _ = sink.Write(putInt32(nil, int32(a.size())))
	from := 0
	for _, value := range a.large {
		_, _ = sink.Write(a.bytes[from:value.at])
		if _, err := value.WriteTo(sink); err != nil {
			return err
		}
		from = value.at
	}
	_, err := sink.Write(a.bytes[from:])
	return err
}
