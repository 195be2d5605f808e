package events

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Transaction is one of a [Log]'s. It keeps none of its events, so it can have millions.
type Transaction struct {
	log             *Log
	number          int64
	start, position int64
	time            time.Time
	lacksMetadata   bool
	events          int64
	counts          []tableCount
}

type tableCount struct {
	table  string
	events int64
}

// Begin starts a transaction. The one before it must have ended.
func (l *Log) Begin() *Transaction {
	l.lastID++
	return &Transaction{log: l, number: l.lastID, start: l.position, position: l.position, time: l.Now()}
}

// BeginOverlapping starts a transaction that ran beside the last one. On PostgreSQL, its first changes have LSNs below
// that one's commit.
func (l *Log) BeginOverlapping() *Transaction {
	tx := l.Begin()
	if !l.isMariaDB {
		tx.start, tx.position = l.lastStart-walBytesPerChange/2, l.lastStart-walBytesPerChange/2
	}
	return tx
}

// ID is what the transaction's records share: an xid or a GTID.
func (tx *Transaction) ID() string {
	if tx.log.isMariaDB {
		return "0-1-" + strconv.FormatInt(tx.number, 10)
	}
	return strconv.FormatInt(tx.number, 10)
}

func (tx *Transaction) id(position int64) string {
	if tx.log.isMariaDB {
		return tx.ID()
	}
	return tx.ID() + ":" + strconv.FormatInt(position, 10)
}

// Add makes a table's record the transaction's next event, and returns it. A tombstone stays as it is.
func (tx *Transaction) Add(record *kgo.Record) *kgo.Record {
	if record.Value == nil {
		return record
	}
	if !slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "__debezium.oldkey" }) {
		tx.position += walBytesPerChange // the halves of a key change share a position
	}
	e := parseEvent(record)
	hasBlock := !tx.lacksMetadata && (!tx.log.isMariaDB || string(e.op) != "t")
	if hasBlock {
		tx.events++
	}
	tx.rewrite(record, e, hasBlock)
	return record
}

// AddAll adds each record, such as those of [Table.UpdateKey].
func (tx *Transaction) AddAll(records ...*kgo.Record) []*kgo.Record {
	for _, record := range records {
		tx.Add(record)
	}
	return records
}

// count counts one more event of a table, and returns how many that has now.
func (tx *Transaction) count(table string) int64 {
	at := slices.IndexFunc(tx.counts, func(c tableCount) bool { return c.table == table })
	if at < 0 {
		at, tx.counts = len(tx.counts), append(tx.counts, tableCount{table: table})
	}
	tx.counts[at].events++
	return tx.counts[at].events
}

// BeginRecord is the transaction's BEGIN.
func (tx *Transaction) BeginRecord() *kgo.Record {
	return tx.boundary("BEGIN", tx.start+walBytesPerChange, "null", "null")
}

// End commits the transaction, and returns its END.
func (tx *Transaction) End() *kgo.Record {
	l := tx.log
	l.position = max(l.position, tx.position) + walBytesPerChange
	l.lastStart, l.lastCommit = tx.start, l.position
	counts := make([]string, len(tx.counts))
	for i, c := range tx.counts {
		counts[i] = fmt.Sprintf(`{"data_collection":"%s","event_count":%d}`, c.table, c.events)
	}
	return tx.boundary("END", l.lastCommit, strconv.FormatInt(tx.events, 10), "["+strings.Join(counts, ",")+"]")
}

func (tx *Transaction) boundary(status string, position int64, total, counts string) *kgo.Record {
	id := tx.id(position)
	return &kgo.Record{
		Topic: tx.log.Topic(),
		Key:   []byte(`{"schema":` + boundaryKeySchema + `,"payload":{"id":"` + id + `"}}`),
		Value: fmt.Appendf(nil, `{"schema":%s,"payload":{"status":"%s","id":"%s","event_count":%s,"data_collections":%s,"ts_ms":%d}}`,
			boundarySchema, status, id, total, counts, tx.time.UnixMilli()),
	}
}
