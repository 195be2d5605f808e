package postgres

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
	"github.com/tailrace-cdc/tailrace/writer/internal/stream"
)

var deadLettersTable = stateTable{"dead_letters", "SELECT,INSERT,DELETE", `(
	consumer_group text NOT NULL,
	topic text NOT NULL,
	topic_id uuid NOT NULL,
	partition integer NOT NULL,
	record_offset bigint NOT NULL,
	version numeric(20) NOT NULL,
	timestamp_ms bigint NOT NULL,
	target_table text NOT NULL,
	target_column text NOT NULL,
	cause text NOT NULL,
	remedy text NOT NULL,
	withheld text NOT NULL,
	header_keys bytea[],
	header_values bytea[],
	key bytea,
	value bytea,
	buried_at timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (consumer_group, topic, topic_id, partition, record_offset)
)`}

const deadLetterMatchSQL = "(consumer_group, topic, topic_id, partition, record_offset) = ($1, $2, $3, $4, $5)"

func (s state) deadLetters() string { return s.table(deadLettersTable) }

// queueRemoval deletes a dead letter, if it is there.
func (s state) queueRemoval(p *pipeline, id writer.DeadLetterID) {
	p.queue("DELETE FROM "+s.deadLetters()+" WHERE "+deadLetterMatchSQL, [][]byte{
		[]byte(s.group), []byte(id.Partition.Topic), fmt.Appendf(nil, "%x", id.TopicID),
		fmt.Append(nil, id.Partition.Number), fmt.Append(nil, id.Offset),
	}, nil)
}

// deadLetterStep stores a dead letter.
type deadLetterStep struct {
	target *target
	add    writer.AddDeadLetter
}

func (s *deadLetterStep) stage(context.Context, *pipeline) error { return nil }

// apply comes after the position's lock, which is how a frozen worker is found and evicted.
func (s *deadLetterStep) apply(ctx context.Context, p *pipeline) error {
	state, deadLetter := s.target.state, s.add.DeadLetter
	ofTopic := [][]byte{[]byte(state.group), []byte(deadLetter.Partition.Topic)}
	state.queueRemoval(p, deadLetter.DeadLetterID)
	p.queue("SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))", ofTopic, nil) // so that partitions count one at a time
	countSQL := "SELECT count(*) FROM " + state.deadLetters() +
		" WHERE consumer_group = $1 AND topic = $2 AND buried_at > now() - interval '1 hour'"
	p.queue(countSQL, ofTopic, func(result *pgconn.Result) error {
		count, err := strconv.Atoi(string(result.Rows[0][0]))
		if err == nil && count >= s.add.HourlyLimit {
			return faults.DeadLetterLimit()
		}
		return err
	})
	if err := p.flush(ctx); err != nil {
		return err
	}
	return state.copyDeadLetter(ctx, p.conn, deadLetter, s.add.Record)
}

func (s *deadLetterStep) skipsTriggers() bool { return false }

func (s *deadLetterStep) fallBack(err error) error { return err }

func (s *deadLetterStep) explain(_ context.Context, err error) error { return s.target.classify(err) }

// copyDeadLetter streams, since a statement's arguments would be one more copy of a large record.
func (s state) copyDeadLetter(ctx context.Context, conn *pgconn.PgConn, deadLetter writer.DeadLetter, contents writer.RawRecord) error {
	var failure error
	types := pgtype.NewMap()
	encode := func(oid uint32, value any) []byte {
		field, err := types.Encode(oid, pgtype.BinaryFormatCode, value, []byte{})
		failure = errors.Join(failure, err)
		return field
	}
	text := func(value string) []byte { return append([]byte{}, value...) }
	fields := [][]byte{
		text(s.group), text(deadLetter.Partition.Topic), deadLetter.TopicID[:], encode(pgtype.Int4OID, deadLetter.Partition.Number),
		encode(pgtype.Int8OID, deadLetter.Offset), encode(pgtype.NumericOID, deadLetter.Version),
		encode(pgtype.Int8OID, deadLetter.TimestampMillis),
		text(deadLetter.Table), text(deadLetter.Column), text(deadLetter.Cause), text(deadLetter.Remedy), text(deadLetter.Withheld),
		encode(pgtype.ByteaArrayOID, contents.HeaderKeys), encode(pgtype.ByteaArrayOID, contents.HeaderValues), contents.Key, contents.Value,
	}
	if failure != nil {
		return failure
	}
	return stream.Pipe(
		func(sink *bufio.Writer) error {
			_, _ = sink.Write(putInt16([]byte(copyHeader), len(fields)))
			for _, field := range fields {
				length := int32(len(field))
				if field == nil {
					length = -1
				}
				_, _ = sink.Write(binary.BigEndian.AppendUint32(nil, uint32(length)))
				_, _ = sink.Write(field)
			}
			_, err := sink.WriteString(copyTrailer)
			return err
		},
		func(source io.Reader) error {
			_, err := conn.CopyFrom(ctx, source,
				"COPY "+s.deadLetters()+` (consumer_group, topic, topic_id, partition, record_offset, version, timestamp_ms,
				target_table, target_column, cause, remedy, withheld, header_keys, header_values, key, value) FROM STDIN (FORMAT binary)`)
			return err
		})
}

func (s deadLetterStore) List(ctx context.Context, topic string) ([]writer.DeadLetter, error) {
	t := s.target
	rows, _ := t.pool.Query(ctx,
		`SELECT topic, topic_id, partition, record_offset, version, timestamp_ms, target_table, target_column, cause, remedy,
			withheld, (extract(epoch FROM buried_at) * 1e6)::bigint
		FROM `+t.state.deadLetters()+` WHERE consumer_group = $1 AND $2 IN ('', topic)
			ORDER BY topic COLLATE "C", partition, record_offset`, t.state.group, topic)
	deadLetters, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (l writer.DeadLetter, err error) {
		var storedMicros int64
		err = row.Scan(&l.Partition.Topic, &l.TopicID, &l.Partition.Number, &l.Offset,
			&l.Version, &l.TimestampMillis, &l.Table, &l.Column, &l.Cause, &l.Remedy,
			&l.Withheld, &storedMicros)
		l.StoredAt = time.UnixMicro(storedMicros)
		return l, err
	})
	return deadLetters, t.explainState(ctx, err)
}

func (s deadLetterStore) Count(ctx context.Context) (map[string]int64, error) {
	t := s.target
	var (
		counts = map[string]int64{}
		topic  string
		count  int64
	)
	rows, _ := t.pool.Query(ctx,
		"SELECT topic, count(*) FROM "+t.state.deadLetters()+" WHERE consumer_group = $1 GROUP BY topic", t.state.group)
	_, err := pgx.ForEachRow(rows, []any{&topic, &count}, func() error {
		counts[topic] = count
		return nil
	})
	return counts, t.explainState(ctx, err)
}

func (s deadLetterStore) Open(ctx context.Context, id writer.DeadLetterID) (c writer.RawRecord, err error) {
	t := s.target
	err = t.pool.QueryRow(ctx, "SELECT key, value, header_keys, header_values FROM "+t.state.deadLetters()+" WHERE "+deadLetterMatchSQL,
		t.state.group, id.Partition.Topic, fmt.Sprintf("%x", id.TopicID), id.Partition.Number, id.Offset).
		Scan(&c.Key, &c.Value, &c.HeaderKeys, &c.HeaderValues)
	if errors.Is(err, pgx.ErrNoRows) {
		return c, writer.ErrStale
	}
	return c, t.classify(err)
}

func (s deadLetterStore) Remove(ctx context.Context, ids []writer.DeadLetterID) error {
	t := s.target
	return t.classify(t.transact(ctx, func(p *pipeline) error {
		for _, id := range ids {
			t.state.queueRemoval(p, id)
		}
		return nil
	}))
}
