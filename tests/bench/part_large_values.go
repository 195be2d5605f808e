package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const kafkaLimitBytes = 1 << 30

// A blob is a topic whose rows (id, body, note, n) each end with one large body, the note "kept", and n = 2.
type blob struct {
	name    string
	mib     int
	codec   kgo.CompressionCodec
	rows    int64
	content content
	events  func(t *events.Table, id int64, body []byte) []*kgo.Record
}

// content is what a body is made of.
type content int

const (
	noise content = iota
	// mostlyNoise compresses just enough for the producer to send it so. The worker then holds nearly twice the record.
	mostlyNoise
	mostlyZeros
	jsonLines
)

var blobs = []blob{
	{"base64-64", 64, kgo.NoCompression(), 1, noise, insertThenTouch(events.Bytes)},
	{"base64-256", 256, kgo.NoCompression(), 1, noise, insertThenTouch(events.Bytes)},
	{"base64-512", 512, kgo.NoCompression(), 1, noise, insertThenTouch(events.Bytes)},
	{"lz4-512", 512, kgo.Lz4Compression(), 1, mostlyNoise, insertThenTouch(events.Bytes)},
	{"zstd-512", 512, kgo.ZstdCompression(), 1, mostlyZeros, insertThenTouch(events.Bytes)},
	{"text-256", 256, kgo.NoCompression(), 1, jsonLines, insertThenTouch(func(body []byte) events.Value { return events.Text(string(body)) })},
	{"avro-256", 256, kgo.NoCompression(), 1, noise, insertAsAvro},
	{"partial-256", 256, kgo.NoCompression(), 1, noise, updateBesideUnchanged},
	{"four-256", 256, kgo.NoCompression(), 4, noise, insertThenTouch(events.Bytes)},
}

const unchanged = "__debezium_unavailable_value"

// insertThenTouch follows the large row with an update that leaves its body out.
func insertThenTouch(spell func([]byte) events.Value) func(*events.Table, int64, []byte) []*kgo.Record {
	return func(t *events.Table, id int64, body []byte) []*kgo.Record {
		return []*kgo.Record{
			t.Create(events.Row{events.Int(id), spell(body), events.Text("kept"), events.Int(1)}),
			t.Update(events.Row{events.Int(id), spell([]byte(unchanged)), events.Text("kept"), events.Int(2)}),
		}
	}
}

func updateBesideUnchanged(t *events.Table, id int64, body []byte) []*kgo.Record {
	narrower := events.NewTable(t.Topic(), []string{"id"}, events.BigintColumn("id")) // its record ends the first row's chunk
	return []*kgo.Record{
		t.Create(events.Row{events.Int(id), events.Bytes(nil), events.Text("kept"), events.Int(1)}),
		narrower.Delete(events.Row{events.Int(-1)}),
		t.Update(events.Row{events.Int(id), events.Bytes(body), events.Text(unchanged), events.Int(2)}),
	}
}

const blobAvroSchema = `{"type":"record","name":"Envelope","fields":[{"name":"op","type":"string"},
	{"name":"after","type":{"type":"record","name":"Value",
	"fields":[{"name":"id","type":"long"},{"name":"body","type":"bytes"},{"name":"note","type":"string"},{"name":"n","type":"long"}]}}]}`

func insertAsAvro(t *events.Table, id int64, body []byte) []*kgo.Record {
	appendBytes := func(datum, value []byte) []byte {
		return append(binary.AppendVarint(datum, int64(len(value))), value...)
	}
	record := t.Tombstone(events.Row{events.Int(id), events.Bytes(nil), events.Text(""), events.Int(0)}) // for its key
	record.Value = binary.AppendVarint(appendBytes([]byte{0, 0, 0, 0, 1}, []byte("c")), id)
	record.Value = binary.AppendVarint(appendBytes(appendBytes(record.Value, body), []byte("kept")), 2)
	return []*kgo.Record{record}
}

func (b blob) table() *events.Table {
	body := events.BytesColumn("body")
	if b.content == jsonLines {
		body = events.TextColumn("body")
	}
	return events.NewTable(b.name+".public.blobs", []string{"id"}, events.BigintColumn("id"),
		body, events.TextColumn("note"), events.BigintColumn("n"))
}

func (b blob) body(id int64) []byte {
	body, random := make([]byte, b.mib<<20), rand.NewChaCha8([32]byte{byte(id)})
	switch b.content { // reading cannot fail
	case noise:
		_, _ = random.Read(body)
	case mostlyNoise:
		_, _ = random.Read(body[len(body)/16:])
	case mostlyZeros:
		_, _ = random.Read(body[len(body)-1<<20:])
	case jsonLines:
		for at := 0; at < len(body); {
			at += copy(body[at:], `{"number": "`+strconv.FormatUint(random.Uint64(), 10)+"\"}\n")
		}
	}
	return body
}

// A filledBlob is a blob that is in Kafka.
type filledBlob struct {
	blob
	recordBytes int // of the largest
	batchBytes  int // of the largest, as Kafka holds it
	records     int
	// want has a line for each row, with its body's SHA-256.
	want []string
}

func (b blob) fill(ctx context.Context, r *rig) (filledBlob, error) {
	filled, table := filledBlob{blob: b}, b.table()
	if _, err := r.admin.CreateTopic(ctx, 1, 1, nil, table.Topic()); err != nil {
		return filled, err
	}
	batches := make(batchSizes)
	producer, err := kgo.NewClient(kgo.SeedBrokers(r.kafka.Address), kgo.ProducerBatchCompression(b.codec),
		kgo.ProduceRequestTimeout(5*time.Minute), kgo.WithHooks(batches),
		kgo.ProducerBatchMaxBytes(kafkaLimitBytes-1<<20), kgo.BrokerMaxWriteBytes(kafkaLimitBytes), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return filled, err
	}
	defer producer.Close()
	for id := range b.rows {
		body := b.body(id)
		filled.want = append(filled.want, fmt.Sprintf("%d %x kept 2", id, sha256.Sum256(body)))
		for _, record := range b.events(table, id, body) {
			filled.recordBytes, filled.records = max(filled.recordBytes, len(record.Value)), filled.records+1
			if err := producer.ProduceSync(ctx, record).FirstErr(); err != nil {
				return filled, err
			}
			filled.batchBytes = max(filled.batchBytes, <-batches)
		}
	}
	return filled, nil
}

// batchSizes tells how well a producer has compressed each batch.
type batchSizes chan int

func (sizes batchSizes) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics) {
	sizes <- batch.CompressedBytes
}
