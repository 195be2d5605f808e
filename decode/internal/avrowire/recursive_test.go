package avrowire

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// throughGoavro returns a plan that reads a type as if it were part of a recursive value.
func throughGoavro(plan *Plan) (*Plan, error) {
	var p parser
	reference := p.referTo(plan)
	reference.nodes = plan.nodes
	return reference, p.compileCodecs(reference)
}

func TestGoavroGivesThePlansCells(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := (&modeller{t: t}).model("", 0, false)
		plan, err := Compile(m.text)
		if err != nil {
			t.Fatal(err)
		}
		reference, err := throughGoavro(plan)
		if err != nil {
			t.Fatalf("%s: %v", m.text, err)
		}
		whole := m.datum(t, nil)
		at := rapid.IntRange(0, len(whole)).Draw(t, "at")
		damaged := slices.Concat(whole[:at], rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "damage"), whole[min(at+1, len(whole)):])
		for _, data := range [][]byte{whole, damaged} {
			want, wantErr := read(plan, data)
			if got, err := read(reference, data); got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("%s: %x gives %s, %v; want %s, %v", m.text, data, got, err, want, wantErr)
			}
		}
	})
}

func TestGoavroReadsOddSchemas(t *testing.T) {
	for name, schema := range oddSchemas {
		reference, err := throughGoavro(mustCompile(t, schema.text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, err := read(reference, []byte(schema.data)); got != schema.cells || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, schema.cells)
		}
	}
}

func TestRecursiveValuesHaveLimits(t *testing.T) {
	list, tree := record("List", `["null","List"]`), record("Tree", nestedArrays(1, `"Tree"`))
	leaves := func(count int) string {
		return string(binary.AppendVarint(nil, int64(count))) + strings.Repeat("\x00", count+1)
	}
	for name, c := range map[string]struct {
		schema, data string
		want         error
	}{
		"deepest list":  {list, strings.Repeat("\x02", connect.MaxDepth) + "\x00", nil},
		"deeper list":   {list, strings.Repeat("\x02", connect.MaxDepth+1) + "\x00", errRecursionTooDeep},
		"deepest tree":  {tree, strings.Repeat("\x02", connect.MaxDepth) + strings.Repeat("\x00", connect.MaxDepth+1), nil},
		"endless tree":  {tree, strings.Repeat("\x02", 1<<20), errRecursionTooDeep},
		"endless type":  {record("Loop", `"Loop"`, `"Loop"`), strings.Repeat("\x00", 100), errRecursionTooDeep},
		"widest tree":   {tree, leaves(maxRecursiveElements / 2), nil},
		"wider tree":    {tree, leaves(maxRecursiveElements/2 + 1), errRecursionTooWide},
		"a false count": {tree, leaves(1 << 20)[:4], errTooDense},
	} {
		if err := mustCompile(t, c.schema).Read([]byte(c.data), new(change.Cell), new(change.Arena)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// BenchmarkNested shows why the plan, and not goavro, reads nested values that are not recursive.
func BenchmarkNested(b *testing.B) {
	plan := mustCompile(b, nestedArrays(1, record("Line", `"long"`, `["null","string"]`, nestedArrays(1, `"int"`))))
	reference, err := throughGoavro(plan)
	if err != nil {
		b.Fatal(err)
	}
	data := []byte("\x14" + strings.Repeat("\x54\x02\x0awidth\x04\x02\x04\x00", 10) + "\x00")
	for name, plan := range map[string]*Plan{"plan": plan, "goavro": reference} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var arena change.Arena
			for b.Loop() {
				arena.Reset()
				if err := plan.Read(data, &arena.Cells(1)[0], &arena); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
