package debezium_test

import (
	"flag"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var verifications = flag.Int("verifications", 1, "how many times each target is compared with the source under pgbench")

// wantNoFalseDifference compares the tables with the source while traffic and workers run.
func (b *bank) wantNoFalseDifference(t *testing.T) {
	t.Helper()
	b.capture.WaitStreaming(t)
	b.capture.WaitCaughtUp(t)
	reader, want := harness.ReaderURL(t, b.source), findings{}
	for _, table := range bankTables {
		want[table] = "equal"
	}
	onEach(t, b.replicas, func(t *testing.T, r replica) {
		r.waitAtEnd(t, b.topics...)
		for run := range *verifications {
			began, before := time.Now(), r.stored(t)
			rows := r.withSource(reader, "").wantFindings(t, 0, want, b.topics...)
			written := r.stored(t) - before
			t.Logf("run %d compared %d rows in %s, while %d records were written", run+1, rows, time.Since(began).Round(time.Second), written)
			if rows < 50_000 || written == 0 {
				t.Error("that is too few to prove anything")
			}
		}
	})
}
