package events

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	debeziumVersion = "3.7.1.Final"
	runID           = "019b55f0-6a3c-7d21-9c44-5e0f7b1a2c3d"

	// The source's log advances by one transaction and by walBytesPerChange with every change. It stays among the positions and
	// transactions that a new PostgreSQL has already committed, so that any test database passes for the events' source.
	firstLSN          = 1_000_000
	firstTxID, txIDs  = 100, 500
	walBytesPerChange = 232
)

// Read is the event of a row found by the initial snapshot.
func (t *Table) Read(row Row) *kgo.Record { return t.event('r', row, nil, row) }

// Create is the event of an INSERT.
func (t *Table) Create(row Row) *kgo.Record { return t.event('c', row, nil, row) }

// Update is the event of an UPDATE that leaves the key alone, under the default replica identity: it has no before.
func (t *Table) Update(row Row) *kgo.Record { return t.event('u', row, nil, row) }

// Delete is the event of a DELETE. It takes only the key from row. Like the real connector it fills the
// rest of before with nulls, and with invented values where the column is NOT NULL.
func (t *Table) Delete(row Row) *kgo.Record { return t.event('d', row, t.deleted(row), nil) }

func (t *Table) deleted(row Row) Row {
	t.mustFit(row)
	before := make(Row, len(t.columns))
	for i, c := range t.columns {
		switch {
		case slices.Contains(t.key, i):
			before[i] = row[i]
		case c.nullable:
			before[i] = Null()
		default:
			before[i] = c.invented
		}
	}
	return before
}

// Truncate is the event of a TRUNCATE. It has no key.
func (t *Table) Truncate() *kgo.Record {
	record := t.event('t', make(Row, len(t.columns)), nil, nil)
	record.Key = nil
	return record
}

// Tombstone is the record without a value that follows a delete. It takes only the key from row.
func (t *Table) Tombstone(row Row) *kgo.Record {
	t.mustFit(row)
	record := &kgo.Record{Topic: t.topic, Headers: []kgo.RecordHeader{
		{Key: "__debezium.context.connectorLogicalName", Value: []byte(t.server)},
		{Key: "__debezium.context.taskId", Value: []byte("0")},
		{Key: "__debezium.context.connectorName", Value: []byte("postgresql")},
		{Key: "__debezium.context.runId", Value: []byte(runID)},
	}}
	if t.key != nil {
		record.Key = append(t.appendRow(t.begin(t.keyPrefix, row, t.key, 1), row, t.key), '}')
	}
	return record
}

// ChangeKey is the three records of an UPDATE that changes the key: a delete, its tombstone and a create.
// Unlike those of [Table.UpdateKey], they lack the headers that link them.
func (t *Table) ChangeKey(before, after Row) []*kgo.Record {
	return []*kgo.Record{t.Delete(before), t.Tombstone(before), t.Create(after)}
}

// place is where in the source's log an event is from. A snapshot's rows share one, and have a marker.
type place struct {
	change   int64
	snapshot string
}

func (t *Table) event(op byte, keyed, before, after Row) *kgo.Record {
	if op == 'r' {
		return t.eventAt(place{snapshot: "true"}, op, keyed, before, after)
	}
	return t.eventAt(place{change: t.changes.Add(1)}, op, keyed, before, after)
}

func (t *Table) eventAt(at place, op byte, keyed, before, after Row) *kgo.Record {
	const envelopeBytes = 512
	record := t.Tombstone(keyed)
	now := time.Now()
	b := t.begin(t.valuePrefix, keyed, t.all, envelopeBytes)
	b = t.appendRow(append(b, `{"before":`...), before, t.all)
	b = t.appendRow(append(b, `,"after":`...), after, t.all)
	b = t.appendSource(append(b, `,"source":`...), at, now)
	record.Value = fmt.Appendf(b, `,"transaction":null,"op":"%c","ts_ms":%d,"ts_us":%d,"ts_ns":%d}}`,
		op, now.UnixMilli(), now.UnixMicro(), now.UnixNano())
	return record
}

// begin starts a message with prefix, leaving room for the given columns of row and for extraBytes.
func (t *Table) begin(prefix string, row Row, columns []int, extraBytes int) []byte {
	size := len(prefix) + extraBytes + 1
	for _, i := range columns {
		size += len(t.labels[i]) + len(row[i].json) + 1
	}
	return append(make([]byte, 0, size), prefix...)
}

func (t *Table) appendRow(b []byte, row Row, columns []int) []byte {
	if row == nil {
		return append(b, "null"...)
	}
	separator := byte('{')
	for _, i := range columns {
		b = append(append(append(b, separator), t.labels[i]...), row[i].json...)
		separator = ','
	}
	return append(b, '}')
}

func (t *Table) appendSource(b []byte, at place, now time.Time) []byte {
	// No commit precedes a snapshot's rows.
	change, previousCommit, inSnapshot := at.change, "null", quote(at.snapshot)
	if at.snapshot == "" {
		inSnapshot = "null"
		previousCommit = fmt.Sprintf(`\"%d\"`, firstLSN+(change-1)*walBytesPerChange)
	}
	lsn := firstLSN + change*walBytesPerChange
	return fmt.Appendf(b, `{"version":"`+debeziumVersion+`","connector":"postgresql","name":"%s","ts_ms":%d,`+
		`"snapshot":%s,"db":"%s","sequence":"[%s,\"%d\"]","ts_us":%d,"ts_ns":%d000%s,`+
		`"txId":%d,"lsn":%d,"xmin":null,"origin":null,"origin_lsn":null}`,
		t.server, now.UnixMilli(), inSnapshot, t.server, previousCommit, lsn, now.UnixMicro(), now.UnixMicro(), t.origin,
		firstTxID+change%txIDs, lsn)
}

func (t *Table) mustFit(row Row) {
	if len(row) != len(t.columns) {
		panic(fmt.Sprintf("synth: %s has %d columns, but the row has %d values", t.topic, len(t.columns), len(row)))
	}
}
