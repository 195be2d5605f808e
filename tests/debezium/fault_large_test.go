package debezium_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestLargeValueArrivesAfterAKillInMidWrite(t *testing.T) {
	const valueBytes, recordLimit = 64 << 20, 96 << 20
	value := make([]byte, valueBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // it cannot fail
	table := events.NewTable(harness.UniqueName("large")+".public.blobs", []string{"id"}, events.BigintColumn("id"),
		events.BytesColumn("body"), events.BigintColumn("n"))
	broker := harness.Kafka(t)
	_, createErr := broker.Admin.CreateTopic(t.Context(), 1, -1,
		map[string]*string{"max.message.bytes": new(strconv.Itoa(recordLimit))}, table.Topic())
	broker.EndOffsets(t, table.Topic())
	produced := broker.Client(t, kgo.ProducerBatchMaxBytes(recordLimit),
		kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(),
		table.Create(events.Row{events.Int(1), events.Bytes(value), events.Int(1)}))
	if err := errors.Join(createErr, produced.FirstErr()); err != nil {
		t.Fatal(err)
	}
	broker.Produce(t, table.Update(events.Row{events.Int(1), events.Bytes([]byte("__debezium_unavailable_value")), events.Int(2)}))

	for _, r := range newReplicas(t, table.Topic()) {
		t.Run(r.kind, func(t *testing.T) {
			spillDirectory := t.TempDir()
			r.config["spill.directory"], r.config["kafka.session_timeout"] = strconv.Quote(spillDirectory), "3s"
			r.killInMidWrite(t, valueBytes/2)
			if files, err := os.ReadDir(spillDirectory); len(files) > 0 || err != nil {
				t.Errorf("the killed worker has left %v: %v", files, err)
			}
			if rows := r.count(t, "blobs"); rows != 0 {
				t.Errorf("half a write has left %d rows", rows)
			}

			harness.Drain(t, r.config)
			digest := map[string]string{postgres: "encode(sha256(body), 'hex')", clickHouse: "lower(hex(SHA256(body)))"}[r.kind]
			if r.count(t, "blobs") != 1 || r.count(t, fmt.Sprintf("blobs WHERE n = 2 AND %s = '%x'", digest, sha256.Sum256(value))) != 1 {
				t.Error("the table does not hold just the updated row with its value")
			}
		})
	}
}

// killInMidWrite runs a worker until the target has that many bytes of one write, which must come from a spill file.
func (r replica) killInMidWrite(t *testing.T, passedBytes int64) {
	proxy, err := harness.StartLimitingProxy(r.url, passedBytes)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	config := maps.Clone(r.config)
	config["target.url"] = strconv.Quote(proxy.URL)
	w := harness.Run(t, config)
	harness.Eventually(t, func() error {
		if spilled, _ := w.Metric(t, "tailrace_spill_bytes"); !proxy.Reached() || spilled < float64(passedBytes) {
			return fmt.Errorf("%v bytes are spilled, and the write is held: %t", spilled, proxy.Reached())
		}
		return nil
	})
	w.Kill(t)
}
