package worker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestVerifyAmongAMillion(t *testing.T) {
	const rows, partitions, batch = 1_000_000, 4, 50_000
	s := newScene(t)
	i := s.items("items", partitions)
	s.config["events"] = "rows"
	for first := int64(0); first < rows; first += batch {
		records := make([]*kgo.Record, batch)
		for n := range records {
			id := first + int64(n)
			records[n] = &kgo.Record{
				Topic: i.Topic(), Partition: int32(id % partitions),
				Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil, `{"id":%d,"name":%q}`, id, itemName(id)),
			}
		}
		s.produce(records...)
	}
	s.produce(&kgo.Record{Topic: i.Topic(), Partition: 2, Key: []byte(`{"id":777778}`)})
	s.drain(0)
	s.tamper(i.table, "name = 'changed'", "id = 400000")
	s.erase(i.table, "id = 13")
	i.revive(777778)

	s.config["memory"] = "128MiB"
	began := time.Now()
	w := harness.Start(t, nil, "verify", "--json", "--repair", "-c", s.config.Write(t))
	var peakBytes uint64
	harness.Eventually(t, func() error {
		if process, err := procfs.NewProc(w.Pid()); err == nil {
			status, _ := process.NewStatus() // it may have ended meanwhile
			peakBytes = max(peakBytes, status.VmHWM)
		}
		if w.Running() {
			return fmt.Errorf("%s still runs", w)
		}
		return nil
	})
	t.Logf("verify --repair took %s, with a peak RSS of %d MiB", time.Since(began).Round(100*time.Millisecond), peakBytes>>20)
	v := verifiedIn(t, w.Result(t).Want(t, 0))[0]
	equal(t, "what is found", v.found(), "different 0@100000 [name], missing 1@3, should_be_deleted 2@250000")
	equal(t, "keys, covered rows, all rows and repaired ones", fmt.Sprint(v.Keys, v.CoveredRows, v.TableRows, v.Repaired),
		"1000000 999999 999999 3")
	s.target.exec("CREATE VIEW %[1]s_odd AS SELECT id, name FROM %[1]s %[2]s WHERE id IN (13, 400000, "+
		"777778) OR name != '%[3]s' || CAST(id AS text)", i.table, either("", "FINAL"), private)
	s.wantRows(i.table+"_odd", "13|"+itemName(13), "400000|"+itemName(400000))
}
