package source_test

import (
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
)

// Real servers give a test no gaps, no failovers and no transaction in mid-commit.
func TestMomentPrecedesOnlyLaterGTIDs(t *testing.T) {
	const a, b = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "8eed0f5b-6f9b-11e9-94a9-005056a57a4e"
	moment := source.Moment{Time: time.Unix(100, 0), GTIDs: a + ":1-5:7:admin:1-20,\n" + b + ":1-3," + b + ":4#12:5#9,0-1-30,0-2-40,1-1-3,"}
	for gtid, want := range map[string]bool{
		a + ":6": false, a + ":7": false, a + ":8": true, a + ":admin:20": false, a + ":admin:21": true, b + ":5": false, b + ":6": true,
		"0-1-35": false, "0-2-41": true, "1-1-4": true, "": true,
	} {
		if got := moment.Precedes(change.SourceEvent{GTID: gtid, Time: time.Unix(101, 0)}); got != want {
			t.Errorf("%q: got %t", gtid, got)
		}
		if moment.Precedes(change.SourceEvent{GTID: gtid, Time: moment.Time}) {
			t.Errorf("%q: an event of the same second is taken for a later one", gtid)
		}
	}
}
