package decode_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Each file in testdata/transactions has values that Debezium 3.7.1 sent, in their order, with some whole transactions left out.
// Both have a snapshot, overlapping and empty transactions, a key change, truncates and odd names. PostgreSQL 18's also has
// logical messages and a restart between transactions. MariaDB 10.11's has DDL, XA, a new binlog file and SET timestamp.
func TestRecordedEventsAreAppliedWithTheirEnd(t *testing.T) {
	for _, name := range []string{"postgres", "mariadb"} {
		t.Run(name, func(t *testing.T) {
			places, ends := readRecorded(t, name)
			if len(places) < 10 || len(ends) < 10 {
				t.Fatalf("the log has %d events and %d ENDs", len(places), len(ends))
			}
			var applied change.Applied
			isApplied := map[string]bool{}
			for _, end := range ends {
				var counted, seen int64
				for _, place := range places {
					if string(place.ID) == end.ID {
						seen, applied.Millis = seen+1, max(applied.Millis, place.Millis)
					}
				}
				for _, count := range end.Counts {
					if !strings.Contains(count.Table, "LogicalDecodingMessage") {
						counted += count.Events
					}
				}
				if seen != counted || end.Position.Commit <= applied.Commit {
					t.Errorf("%+v has %d events, and follows %+v", end, seen, applied)
				}
				applied.Commit, applied.Millis, isApplied[end.ID] = end.Position.Commit, max(applied.Millis, end.Millis), true
				byPosition := change.Applied{Commit: applied.Commit, Millis: 1 << 62} // all could have been in one millisecond
				for _, place := range places {
					if want := isApplied[string(place.ID)]; applied.HasEvent(&place) != want || byPosition.HasEvent(&place) != want {
						t.Errorf("after %s, HasEvent of %s at %+v is not %t", end.ID, place.ID, place.Position, want)
					}
				}
			}
		})
	}
}

// readRecorded returns the events that name a transaction, and the ENDs.
func readRecorded(t *testing.T, name string) (places []change.EventPlace, ends []change.Boundary) {
	log, err := os.ReadFile("testdata/transactions/" + name + ".jsonl")
	must(t, err)
	for line := range bytes.Lines(log) {
		var (
			place    change.EventPlace
			boundary change.Boundary
		)
		s := newTransactionStream(decode.Options{})
		_ = s.decode(t, &kgo.Record{Value: line}) // the keys are not recorded
		if s.Place(&place) && len(place.ID) > 0 {
			places = append(places, place)
		}
		if s.Boundary(&boundary) && boundary.IsEnd {
			ends = append(ends, boundary)
		}
	}
	return places, ends
}

// These are written from Debezium's formats, and not recorded.
func TestMySQLEventsAgreeWithTheirEnd(t *testing.T) {
	const server = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	for id, want := range map[string]change.LogPosition{
		server + ":23":               {Domain: server, Commit: 23},
		server + ":tag:7":            {Domain: server + ":tag", Commit: 7},
		"file=my.bin.000012,pos=345": {Commit: 12<<32 + 345},
	} {
		var (
			place change.EventPlace
			end   change.Boundary
		)
		s := newTransactionStream(decode.Options{})
		must(t, s.decode(t, &kgo.Record{Value: []byte(`{"status":"END","id":"` + id + `","event_count":0,"data_collections":[],"ts_ms":1}`)}))
		if !s.Boundary(&end) || end.ID != id || end.Position != want {
			t.Errorf("the END of %s is %+v", id, end)
		}
		must(t, s.decode(t, &kgo.Record{Key: []byte(`{"id":1}`), Value: []byte(`{"op":"c","after":{"id":1},` +
			`"source":{"connector":"mysql","file":"my.bin.000012","pos":500,"row":2},"transaction":{"id":"` + id + `"}}`)}))
		want.Change = 500<<32 + 2
		if !s.Place(&place) || string(place.ID) != id || place.Position != want || !place.IsBinlog {
			t.Errorf("an event of %s is at %+v", id, place)
		}
	}
}
