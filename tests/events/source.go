package events

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Altered is the same table with other columns, whose events go on in the same log.
func (t *Table) Altered(key []string, columns ...Column) *Table {
	altered := NewTable(t.topic, key, columns...)
	altered.changes = t.changes
	return altered
}

// Snapshot is the events of a new snapshot of these rows, with the markers of its first and its last.
func (t *Table) Snapshot(rows ...Row) []*kgo.Record {
	change := t.changes.Add(1)
	records := make([]*kgo.Record, len(rows))
	for i, row := range rows {
		marker := "true"
		if i == len(rows)-1 {
			marker = "last"
		} else if i == 0 {
			marker = "first"
		}
		records[i] = t.eventAt(place{change, marker}, 'r', row, nil, row)
	}
	return records
}

// UpdateKey is the three records of an UPDATE that changes the key, as the real connector sends them: from one position
// in the log, and with the other key in a header.
func (t *Table) UpdateKey(before, after Row) []*kgo.Record {
	at := place{change: t.changes.Add(1)}
	records := []*kgo.Record{t.eventAt(at, 'd', before, t.deleted(before), nil), t.Tombstone(before), t.eventAt(at, 'c', after, nil, after)}
	for i, record := range records {
		header := kgo.RecordHeader{Key: "__debezium.newkey", Value: t.appendRow(nil, after, t.key)}
		if i == 2 {
			header = kgo.RecordHeader{Key: "__debezium.oldkey", Value: t.appendRow(nil, before, t.key)}
		}
		record.Headers = append(record.Headers, header)
	}
	return records
}

// Route does to a record of the table what ByLogicalTableRouter does: it goes to another topic, and its key names the table.
func (t *Table) Route(topic string, record *kgo.Record) *kgo.Record {
	const field = `"__dbz__physicalTableIdentifier"`
	record.Topic = topic
	if record.Key != nil {
		key := bytes.Replace(record.Key, []byte(`],"optional"`), []byte(`,{"type":"string","optional":false,"field":`+field+`}],"optional"`), 1)
		key = slices.Concat(key[:len(key)-len("}}")], fmt.Appendf(nil, `,%s:%s}}`, field, quote(t.topic)))
		record.Key = bytes.Replace(key, []byte(quote(t.topic+".Key")), []byte(quote(topic+".Key")), 1)
	}
	return record
}
