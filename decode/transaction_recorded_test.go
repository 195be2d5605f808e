package decode_test

import (
	"bytes"
	"math"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Each file in testdata/transactions has values that Debezium 3.7.1 sent from PostgreSQL 18, MariaDB 10.11 or MySQL 9.6, in their
// order. Some whole transactions, and the middle of a large one, are left out. All have overlapping transactions, truncates, and
// restarts between and inside transactions, also from an earlier offset. PostgreSQL's has logical messages, counts that start
// again inside a transaction, and an END that is repeated with a higher LSN.
func TestRecordedRepeatsAreToldFromNewRecords(t *testing.T) {
	for _, name := range []string{"postgres", "mariadb", "mysql", "mysql-without-gtids"} {
		t.Run(name, func(t *testing.T) {
			log, err := os.ReadFile("testdata/transactions/" + name + ".jsonl")
			must(t, err)
			var (
				applied change.Applied
				millis  int64
				repeats int
			)
			hasEnded := map[string]bool{}
			for line := range bytes.Lines(log) {
				var (
					place change.EventPlace
					end   change.Boundary
				)
				s := newTransactionStream(decode.Options{})
				_ = s.decode(t, &kgo.Record{Value: line}) // the keys are not recorded
				// All could have happened in one millisecond, so positions alone must also be enough.
				timeless := change.Applied{ID: applied.ID, Commit: applied.Commit, Millis: math.MaxInt64}
				switch {
				case s.Place(&place) && len(place.ID) > 0:
					millis = max(millis, place.Millis)
					if want := hasEnded[string(place.ID)]; applied.HasEvent(&place) != want || timeless.HasEvent(&place) != want {
						t.Errorf("after %+v, HasEvent is not %t for %s", applied, want, line)
					}
				case !s.Boundary(&end) || !end.IsEnd:
				case applied.HasEnd(&end) != hasEnded[end.ID] || timeless.HasEnd(&end) != hasEnded[end.ID]:
					t.Errorf("after %+v, HasEnd is not %t for %s", applied, hasEnded[end.ID], line)
				case hasEnded[end.ID]:
					repeats++
				default:
					millis, hasEnded[end.ID] = max(millis, end.Millis), true
					applied = change.Applied{ID: end.ID, Commit: end.Position.Commit, Millis: millis}
				}
			}
			if len(hasEnded) < 10 || repeats < 10 {
				t.Errorf("the log has %d transactions and %d repeats", len(hasEnded), repeats)
			}
		})
	}
}
