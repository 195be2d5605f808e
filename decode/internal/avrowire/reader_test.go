package avrowire

import (
	"encoding/binary"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

var everyType = record("All", `"null"`, `"boolean"`, `{"type":"int","connect.type":"int8"}`, `"long"`, `"float"`, `"double"`, `"string"`,
	`{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}`, `{"type":"fixed","name":"F","size":2}`,
	`{"type":"enum","name":"E","symbols":["A"]}`,
	`["F","null"]`, `["null","int","E"]`, `{"type":"map","values":`+nestedArrays(2, record("Item", `["null","long"]`))+`}`,
	nestedArrays(1, `"null"`))

const everyValue = "\x01\x02\x03" + "1234" + "12345678" + "\x02a" + "\x02\xff" + "ab" + "\x00" + "\x02" + "\x04\x00" +
	"\x02\x02k\x02\x01\x04\x02\x02\x00\x00\x00" + "\x04\x00"

func mustCompile(t testing.TB, text string) *Plan {
	t.Helper()
	plan, err := Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// wantReadWholeOrRefused checks that what is read has its schema's form, and that no byte more or less is read as well.
func wantReadWholeOrRefused(t *testing.T, plan *Plan, data []byte) {
	t.Helper()
	if _, err := read(plan, data); err != nil {
		return
	}
	if _, err := read(plan, append(slices.Clip(data), 0)); !errors.Is(err, errTrailing) {
		t.Errorf("%x and one byte more gives %v", data, err)
	}
	if len(data) == 0 {
		return
	}
	if cells, err := read(plan, data[:len(data)-1]); err == nil {
		t.Errorf("%x less its last byte gives %s", data, cells)
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	plan := mustCompile(t, everyType)
	for size := range len(everyValue) + 1 {
		if _, err := read(plan, []byte(everyValue[:size])); (err == nil) != (size == len(everyValue)) {
			t.Errorf("%d of %d bytes give %v", size, len(everyValue), err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(everyValue))
	f.Add([]byte(strings.Repeat("\x00", 40)))
	reading, skipping := mustCompile(f, everyType), mustCompile(f, record("Outer", everyType))
	skipping.Schema.Fields[0].Skip = true
	f.Fuzz(func(t *testing.T, data []byte) {
		wantReadWholeOrRefused(t, reading, data)
		_, readErr := read(reading, data)
		if _, err := read(skipping, data); readErr == nil && err != nil {
			t.Errorf("%x can be read, but skipping it gives %v", data, err)
		}
	})
}

func TestHostileLengthsAndCountsAllocateLittle(t *testing.T) {
	const mostBytes = 256 << 10
	for _, text := range []string{
		`"bytes"`, `"string"`, `{"type":"bytes","logicalType":"decimal","precision":9}`, `{"type":"fixed","name":"F","size":2000000000}`,
		nestedArrays(1, `"long"`), nestedArrays(1, `"null"`), nestedArrays(1, record("Empty")), nestedArrays(8, `"null"`),
		nestedArrays(1, doubling(8)),
		`{"type":"map","values":"null"}`, `["null","int"]`, `{"type":"enum","name":"E","symbols":["A"]}`,
	} {
		for _, skip := range []bool{false, true} {
			plan := mustCompile(t, record("Outer", text))
			plan.Schema.Fields[0].Skip = skip
			for _, claim := range []int64{1000, connect.MaxElements, math.MaxInt32, math.MaxInt64, -connect.MaxElements, math.MinInt64} {
				data := append(slices.Repeat(binary.AppendVarint(nil, claim), 4), 0)
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				err := plan.Read(data, &change.Cell{}, &change.Arena{})
				runtime.ReadMemStats(&after)
				if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > mostBytes {
					t.Errorf("%.60s: a claim of %d allocates %d bytes and gives %v", text, claim, allocated, err)
				}
			}
		}
	}
}

func TestTooManyElementsNamesTheLimitThatWasPassed(t *testing.T) {
	plan := mustCompile(t, record("Outer", nestedArrays(1, `"int"`)))
	plan.Schema.Fields[0].Skip = true // It counts all the same, and takes no memory.
	for _, c := range []struct {
		count, bytes int
		want         error
	}{{1000, 1, errTooDense}, {connect.MaxElements - 1, connect.MaxElements, nil},
		{connect.MaxElements, connect.MaxElements + 1, connect.ErrTooManyElements}} {
		if _, err := read(plan, append(binary.AppendVarint(nil, int64(c.count)), make([]byte, c.bytes)...)); !errors.Is(err, c.want) {
			t.Errorf("%d elements in %d bytes give %v, want %v", c.count, c.bytes, err, c.want)
		}
	}
}
