package events

import (
	"fmt"
	"math"
	"math/big"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// testdata/debezium.txt holds the headers, key and value of each record that Debezium 3.7.1 and Kafka 4.4 wrote
// for a snapshot, insert, update and delete of the row below, with replace.null.with.default=false.
func TestEventsEqualTheRealConnectors(t *testing.T) {
	table := NewTable("shop.public.kinds", []string{"b", "a"},
		IntegerColumn("a"), TextColumn("b"), SmallintColumn("small"), BigintColumn("big"), RealColumn("single"),
		DoubleColumn("wide"), BooleanColumn("flag"), TextColumn("words"), TextColumn("absent").Nullable(),
		BytesColumn("blob"), UUIDColumn("uid"), JSONColumn("doc"), DecimalColumn("price", 12, 2),
		VariableDecimalColumn("amount"), DateColumn("day"), TimeColumn("clock"), MilliTimeColumn("clock_ms"),
		TimestampColumn("stamp"), MilliTimestampColumn("stamp_ms"), ZonedTimestampColumn("instant"))
	at := time.Date(1969, 12, 31, 1, 2, 3, 400_000_000, time.UTC)
	row := Row{
		Int(1), Text("x"), Int(-2), Int(math.MaxInt64), Real(0.1),
		Double(1.5e-7), Bool(true), Text("\"\\\n\x1f/é😀"), Null(),
		Bytes([]byte{0, 255}), UUID([16]byte{15: 1}), Text(`{"k": 1}`), Decimal(-129),
		VariableDecimal(big.NewInt(125), 1), Date(at), Time(time.Hour + time.Microsecond), Int(1500),
		Timestamp(at), Int(at.UnixMilli()), ZonedTimestamp(at),
	}
	captured, err := os.ReadFile("testdata/debezium.txt")
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for line := range strings.Lines(string(captured)) {
		want = append(want, strings.TrimSpace(line))
	}

	var got []string
	for _, record := range []*kgo.Record{table.Read(row), table.Create(row), table.Update(row), table.Delete(row), table.Tombstone(row)} {
		got = append(got, fmt.Sprintf("headers=%s", record.Headers), "key="+string(record.Key), "value="+string(record.Value))
	}
	if len(got) != len(want) {
		t.Fatalf("got %d lines, want %d", len(got), len(want))
	}
	clocksAndPositions := regexp.MustCompile(`("(?:ts_.s|txId|lsn)":|runId )[-0-9a-f]+|("sequence":)"\[.*?\]"`)
	for i := range got {
		if clocksAndPositions.ReplaceAllString(got[i], "$1$2") != clocksAndPositions.ReplaceAllString(want[i], "$1$2") {
			t.Errorf("line %d:\n got %s\nwant %s", i+1, got[i], want[i])
		}
	}
}
