package events

import (
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestValuesAreSpelledAsJavaSpellsThem(t *testing.T) {
	for want, got := range map[string]Value{
		`0.0`:                           Double(0),
		`-0.0`:                          Double(math.Copysign(0, -1)),
		`0.001`:                         Double(0.001),
		`1.0E-4`:                        Double(0.0001),
		`1.0E7`:                         Double(1e7),
		`-1.5E-100`:                     Double(-1.5e-100),
		`1.0E100`:                       Double(1e100),
		`0.1`:                           Real(0.1),
		`"-Infinity"`:                   Double(math.Inf(-1)),
		`"AA=="`:                        Decimal(0),
		`"AIA="`:                        Decimal(128),
		`"gA=="`:                        Decimal(-128),
		`"/38="`:                        Decimal(-129),
		`{"scale":2,"value":"BOI="}`:    VariableDecimal(big.NewInt(1250), 2),
		`-1`:                            Date(time.Date(1969, 12, 31, 12, 0, 0, 0, time.UTC)),
		`"1970-01-01T00:00:01.500000Z"`: ZonedTimestamp(time.UnixMilli(1500)),
		`"\"\\\n\u001F/é\uD83D\uDE00"`:  Text("\"\\\n\x1f/é😀"),
	} {
		if got.json != want {
			t.Errorf("got %s, want %s", got.json, want)
		}
	}
}

func TestEvents(t *testing.T) {
	table := NewTable("shop.public.lines", []string{"b", "a"},
		IntegerColumn("a"), TextColumn("b"), UUIDColumn("required"), TextColumn("optional").Nullable())
	row := Row{Int(1), Text("x"), UUID([16]byte{15: 1}), Text("y")}
	const after = `{"a":1,"b":"x","required":"00000000-0000-0000-0000-000000000001","optional":"y"}`

	for _, tc := range []struct {
		record            *kgo.Record
		op, before, after string
	}{
		{table.Read(row), `"r"`, "null", after},
		{table.Create(row), `"c"`, "null", after},
		{table.Update(row), `"u"`, "null", after},
		{table.Delete(row), `"d"`, `{"a":1,"b":"x","required":"","optional":null}`, "null"},
	} {
		key, value := payload(t, tc.record.Key), payload(t, tc.record.Value)
		got := []string{string(key["a"]), string(key["b"]), string(value["op"]), string(value["before"]), string(value["after"])}
		if want := []string{"1", `"x"`, tc.op, tc.before, tc.after}; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func payload(t *testing.T, message []byte) map[string]json.RawMessage {
	t.Helper()
	var parsed struct{ Payload map[string]json.RawMessage }
	if err := json.Unmarshal(message, &parsed); err != nil {
		t.Fatalf("%v in %s", err, message)
	}
	return parsed.Payload
}

func TestRandomOrderFollowsItsSeed(t *testing.T) {
	if !reflect.DeepEqual(RandomOrder(1, 7), RandomOrder(1, 7)) {
		t.Error("one seed gave two orders")
	}
	if reflect.DeepEqual(RandomOrder(1, 7), RandomOrder(2, 7)) {
		t.Error("two seeds gave one order")
	}
}

func BenchmarkOrderEvent(b *testing.B) {
	table := OrdersTable("bench.public.orders")
	b.SetBytes(int64(len(table.Create(RandomOrder(1, 1).Row()).Value)))
	for id := int64(0); b.Loop(); id++ {
		table.Create(RandomOrder(1, id).Row())
	}
}
