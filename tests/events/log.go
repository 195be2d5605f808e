package events

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Log is one source's log, as a connector with provide.transaction.metadata sends it. It takes the events that tables
// make, and gives them its own positions. Like the connector, it does one transaction at a time.
//
//	log := events.NewLog("shop")
//	tx := log.Begin()
//	client.ProduceSync(ctx, tx.BeginRecord(), tx.Add(orders.Create(order)), tx.Add(items.Create(item)), tx.End())
//
// or, the same, log.Commit(orders.Create(order), items.Create(item)). To repeat what a restarted connector repeats,
// produce copies of the same records.
type Log struct {
	// Now is the source's clock.
	Now func() time.Time

	prefix    string
	isMariaDB bool
	// position is an LSN or an offset in the binlog. lastStart and lastCommit are those of the last transaction.
	position, lastStart, lastCommit int64
	lastID                          int64
}

// firstLogPosition is above those of a table's own events, so that a log can follow them.
const firstLogPosition = 10 * firstLSN

// NewLog returns the log of a PostgreSQL whose connector has this topic.prefix.
func NewLog(prefix string) *Log {
	return &Log{Now: time.Now, prefix: prefix, position: firstLogPosition, lastStart: firstLogPosition, lastID: firstTxID}
}

// NewMariaDBLog returns a binlog with GTIDs. A table's schema becomes its database. Its events cannot be encoded as Avro.
func NewMariaDBLog(prefix string) *Log {
	log := NewLog(prefix)
	log.isMariaDB = true
	return log
}

// Topic is the transaction topic.
func (l *Log) Topic() string { return l.prefix + ".transaction" }

// Commit is all the records of one transaction: its BEGIN, these events and its END.
func (l *Log) Commit(records ...*kgo.Record) []*kgo.Record {
	tx := l.Begin()
	return slices.Concat([]*kgo.Record{tx.BeginRecord()}, tx.AddAll(records...), []*kgo.Record{tx.End()})
}

// Snapshot gives the events of [Table.Snapshot] or [Table.Read] the log's present position. One call is one snapshot.
func (l *Log) Snapshot(records ...*kgo.Record) []*kgo.Record {
	l.position += walBytesPerChange
	tx := &Transaction{log: l, number: l.lastID, position: l.position, time: l.Now()}
	for _, record := range records {
		tx.rewrite(record, parseEvent(record), false)
	}
	return records
}

// WithoutMetadata makes the events those of one transaction without a BEGIN, an END or transaction blocks. So are all
// before provide.transaction.metadata is set, and so is a truncate on MariaDB.
func (l *Log) WithoutMetadata(records ...*kgo.Record) []*kgo.Record {
	tx := l.Begin()
	tx.lacksMetadata = true
	tx.AddAll(records...)
	tx.End()
	return records
}

// madeEvent is what a log keeps of an event that a table made. Its strings are JSON, without their quotes.
type madeEvent struct {
	rows              []byte // all that precedes the source
	schema, table, op []byte
	snapshot          []byte // with its quotes, or null
}

func parseEvent(record *kgo.Record) madeEvent {
	at := bytes.LastIndex(record.Value, []byte(`,"source":{"version"`))
	between := func(start, end string) []byte {
		_, rest, _ := bytes.Cut(record.Value[at:], []byte(start))
		text, _, _ := bytes.Cut(rest, []byte(end))
		return text
	}
	return madeEvent{
		rows: record.Value[:at], snapshot: between(`"snapshot":`, ","),
		schema: between(`"schema":"`, `","table"`), table: between(`"table":"`, `","txId"`), op: between(`"op":"`, `"`),
	}
}

func (tx *Transaction) rewrite(record *kgo.Record, e madeEvent, hasBlock bool) {
	const tailBytes = 640
	l, now := tx.log, time.Now()
	b := append(make([]byte, 0, len(e.rows)+tailBytes), e.rows...)
	if l.isMariaDB {
		b = tx.appendMariaDBSource(bytes.Replace(b, []byte(postgresSourceSchema), []byte(mariaDBSourceSchema), 1), e)
	} else {
		b = tx.appendPostgresSource(b, e)
	}
	if hasBlock {
		b = fmt.Appendf(b, `,"transaction":{"id":"%s","total_order":%d,"data_collection_order":%d}`,
			tx.id(tx.position), tx.events, tx.count(string(e.schema)+"."+string(e.table)))
	} else {
		b = append(b, `,"transaction":null`...)
	}
	record.Value = fmt.Appendf(b, `,"op":"%s","ts_ms":%d,"ts_us":%d,"ts_ns":%d}}`, e.op, now.UnixMilli(), now.UnixMicro(), now.UnixNano())
}

func (tx *Transaction) appendCommonSource(b []byte, e madeEvent, connector, database, sequence string) []byte {
	return fmt.Appendf(b, `,"source":{"version":"`+debeziumVersion+`","connector":"%s","name":"%s","ts_ms":%d,`+
		`"snapshot":%s,"db":"%s","sequence":%s,"ts_us":%d,"ts_ns":%[7]d000`,
		connector, tx.log.prefix, tx.time.UnixMilli(), e.snapshot, database, sequence, tx.time.UnixMicro())
}

func (tx *Transaction) appendPostgresSource(b []byte, e madeEvent) []byte {
	sequence := fmt.Sprintf(`"[null,\"%d\"]"`, tx.position)
	if tx.log.lastCommit > 0 {
		sequence = fmt.Sprintf(`"[\"%d\",\"%d\"]"`, tx.log.lastCommit, tx.position)
	}
	return fmt.Appendf(tx.appendCommonSource(b, e, "postgresql", tx.log.prefix, sequence),
		`,"schema":"%s","table":"%s","txId":%d,"lsn":%d,"xmin":null,"origin":null,"origin_lsn":null}`, e.schema, e.table, tx.number, tx.position)
}

func (tx *Transaction) appendMariaDBSource(b []byte, e madeEvent) []byte {
	server, gtid := 1, quote(tx.ID())
	if string(e.op) == "r" {
		server, gtid = 0, "null"
	}
	return fmt.Appendf(tx.appendCommonSource(b, e, "mariadb", string(e.schema), "null"),
		`,"table":"%s","server_id":%d,"gtid":%s,"file":"binlog.000001","pos":%d,"row":0,"thread":null,"query":null}`,
		e.table, server, gtid, tx.position)
}
