package avrowire

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"pgregory.net/rapid"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

func TestMain(m *testing.M) {
	// -rapid.seed and -rapid.checks still override these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "3000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goavro.MaxBlockCount = 1 << 16 // It allocates whatever a damaged count asks for.
	m.Run()
}

// A model is a random Avro type.
type model struct {
	kind  string // a primitive's name, or record, enum, fixed, array, map or union
	name  string // as a union's branch; in full for a named type
	text  string // how the schema spells it at this place
	parts []*model
}

var primitiveNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}

// modeller makes the types of one schema.
type modeller struct {
	t       *rapid.T
	count   int
	defined []*model
}

func (g *modeller) model(namespace string, depth int, inUnion bool) *model {
	kinds := append([]string{"enum", "fixed", "reference"}, primitiveNames...)
	if depth < 4 {
		kinds = append([]string{"record", "record", "union", "union", "array", "map"}, kinds...)
	}
	kind := rapid.SampledFrom(kinds).Draw(g.t, "kind")
	m := &model{kind: kind, name: kind}
	switch {
	case kind == "reference" && len(g.defined) > 0:
		*m = *rapid.SampledFrom(g.defined).Draw(g.t, "referred")
		m.text = `"` + strings.TrimPrefix(m.name, namespace+".") + `"`
	case kind == "record" || kind == "enum" || kind == "fixed":
		g.define(m, namespace, depth)
	case kind == "array" || kind == "map":
		m.parts = []*model{g.model(namespace, depth+1, false)}
		m.text = fmt.Sprintf(`{"type":%q,%q:%s}`, kind, map[string]string{"array": "items", "map": "values"}[kind], m.parts[0].text)
	case kind == "union" && !inUnion:
		var texts []string
		for range rapid.IntRange(1, 4).Draw(g.t, "branches") {
			defined := g.defined
			branch := g.model(namespace, depth+1, true)
			if slices.ContainsFunc(m.parts, func(other *model) bool { return other.name == branch.name }) {
				g.defined = defined
				continue
			}
			m.parts, texts = append(m.parts, branch), append(texts, branch.text)
		}
		m.text = "[" + strings.Join(texts, ",") + "]"
	default:
		if !slices.Contains(primitiveNames, kind) {
			m.kind, m.name = "null", "null"
		}
		m.text = fmt.Sprintf(rapid.SampledFrom([]string{"%q", `{"type":%q}`}).Draw(g.t, "spelling"), m.kind)
	}
	return m
}

func (g *modeller) define(m *model, namespace string, depth int) {
	g.count++
	name := fmt.Sprint("T", g.count)
	naming := fmt.Sprintf(`"name":%q`, name)
	if own := rapid.SampledFrom([]string{"", "x", "y"}).Draw(g.t, "namespace"); own != "" || namespace == "" {
		namespace = "n" + own
		naming = fmt.Sprintf(rapid.SampledFrom([]string{`"name":"%s.%s"`, `"namespace":%q,"name":%q`}).Draw(g.t, "naming"), namespace, name)
	}
	body := map[string]string{"enum": `"symbols":["A","B","C"]`, "fixed": `"size":3`}[m.kind]
	if m.kind == "record" {
		var fields []string
		for i := range rapid.IntRange(0, 5).Draw(g.t, "fields") {
			m.parts = append(m.parts, g.model(namespace, depth+1, false))
			fields = append(fields, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, m.parts[i].text))
		}
		body = `"fields":[` + strings.Join(fields, ",") + "]"
	}
	m.name, m.text = namespace+"."+name, fmt.Sprintf(`{"type":%q,%s,%s}`, m.kind, naming, body)
	g.defined = append(g.defined, m)
}

// datum appends a random value. It is written here because goavro never splits a block or gives its size.
func (m *model) datum(t *rapid.T, dst []byte) []byte {
	switch m.kind {
	case "boolean":
		return append(dst, rapid.ByteMax(1).Draw(t, "boolean"))
	case "int":
		return binary.AppendVarint(dst, int64(rapid.Int32().Draw(t, "int")))
	case "long":
		return binary.AppendVarint(dst, rapid.Int64().Draw(t, "long"))
	case "float", "double", "fixed":
		size := map[string]int{"float": 4, "double": 8, "fixed": 3}[m.kind]
		return append(dst, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, m.kind)...)
	case "bytes", "string":
		text := rapid.String().Draw(t, m.kind)
		return append(binary.AppendVarint(dst, int64(len(text))), text...)
	case "enum":
		return binary.AppendVarint(dst, rapid.Int64Range(0, 2).Draw(t, "symbol"))
	case "union":
		branch := rapid.IntRange(0, len(m.parts)-1).Draw(t, "branch")
		return m.parts[branch].datum(t, binary.AppendVarint(dst, int64(branch)))
	case "array", "map":
		return m.blocks(t, dst)
	}
	for _, field := range m.parts {
		dst = field.datum(t, dst)
	}
	return dst
}

func (m *model) blocks(t *rapid.T, dst []byte) []byte {
	for number, count := range rapid.SliceOfN(rapid.Int64Range(1, 3), 0, 3).Draw(t, "blocks") {
		var block []byte
		for i := range count {
			if m.kind == "map" {
				block = append(binary.AppendVarint(block, 2), 'a'+byte(number), 'a'+byte(i))
			}
			block = m.parts[0].datum(t, block)
		}
		if rapid.Bool().Draw(t, "sized") {
			dst, count = binary.AppendVarint(dst, -count), int64(len(block))
		}
		dst = append(binary.AppendVarint(dst, count), block...)
	}
	return append(dst, 0)
}

// printNative and printCell print equal values alike.
func (m *model) printNative(native any) string {
	var parts []string
	switch value := native.(type) {
	case nil:
		return "null"
	case bool:
		return map[bool]string{false: "0", true: "1"}[value]
	case float32:
		return fmt.Sprintf("%x", math.Float64bits(float64(value)))
	case float64:
		return fmt.Sprintf("%x", math.Float64bits(value))
	case string, []byte:
		return fmt.Sprintf("%q", value)
	case []any:
		for _, item := range value {
			parts = append(parts, m.parts[0].printNative(item))
		}
	case map[string]any:
		parts = m.printMembers(value)
		if m.kind == "union" && len(parts) == 1 {
			return parts[0]
		}
	default:
		return fmt.Sprint(value)
	}
	return fmt.Sprint(parts)
}

func (m *model) printMembers(members map[string]any) (parts []string) {
	if m.kind == "map" {
		for _, key := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, fmt.Sprintf("%q", key), m.parts[0].printNative(members[key]))
		}
		return parts
	}
	for i, part := range m.parts {
		if m.kind == "record" {
			parts = append(parts, part.printNative(members[fmt.Sprint("f", i)]))
		} else if part.kind != "null" {
			parts = append(parts, part.printNative(members[part.name]))
		}
	}
	return parts
}

func printCell(schema *connect.Schema, cell *change.Cell) string {
	var parts []string
	t := schema.Type
	switch {
	case cell.State == change.Null:
		return "null"
	case cell.State == change.Malformed:
		return "malformed"
	case t == connect.Recursive:
		return printCell(schema.Target, cell)
	case t == connect.Float32 || t == connect.Float64:
		return fmt.Sprintf("%x", math.Float64bits(cell.Float))
	case t == connect.String || t == connect.Bytes || t == connect.Decimal:
		return fmt.Sprintf("%q", cell.Bytes)
	case t == connect.Array:
		for _, item := range cell.Elems {
			parts = append(parts, printCell(schema.Items, &item))
		}
	case t == connect.Map:
		entries := slices.Collect(slices.Chunk(cell.Elems, 2))
		slices.SortFunc(entries, func(a, b []change.Cell) int { return slices.Compare(a[0].Bytes, b[0].Bytes) })
		for _, entry := range entries {
			parts = append(parts, printCell(schema.Keys, &entry[0]), printCell(schema.Items, &entry[1]))
		}
	case t == connect.Struct:
		for i, field := range schema.Fields {
			parts = append(parts, printCell(field.Schema, &cell.Elems[i]))
		}
	default:
		return fmt.Sprint(cell.Int)
	}
	return fmt.Sprint(parts)
}

func read(plan *Plan, data []byte) (string, error) {
	var cell change.Cell
	if err := plan.Read(data, &cell, &change.Arena{}); err != nil {
		return "", err
	}
	return printCell(plan.Schema, &cell), nil
}

func compileBoth(t *rapid.T) (*model, *Plan, *goavro.Codec) {
	m := (&modeller{t: t}).model("", 0, false)
	plan, err := Compile(m.text)
	codec, oracleErr := goavro.NewCodec(m.text)
	if err != nil || oracleErr != nil {
		t.Fatalf("%s: got %v, and goavro %v", m.text, err, oracleErr)
	}
	return m, plan, codec
}

func TestPlanReadsAsGoavroDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, plan, codec := compileBoth(t)
		written := m.datum(t, nil)
		native, _, err := codec.NativeFromBinary(written)
		if err != nil {
			t.Fatalf("%s: goavro cannot read %x: %v", m.text, written, err)
		}
		rewritten, err := codec.BinaryFromNative(nil, native)
		if err != nil {
			t.Fatal(err)
		}
		skipping, err := Compile(`{"type":"record","name":"Pair","fields":[{"name":"a","type":` + m.text + `},{"name":"b","type":"int"}]}`)
		if err != nil {
			t.Fatal(err)
		}
		skipping.Schema.Fields[0].Skip = true

		for _, data := range [][]byte{written, rewritten} {
			if got, err := read(plan, data); got != m.printNative(native) || err != nil {
				t.Fatalf("%s: %x gives %s, %v; want %s", m.text, data, got, err, m.printNative(native))
			}
			if got, err := read(skipping, binary.AppendVarint(data, 7)); got != "[null 7]" || err != nil {
				t.Fatalf("%s: skipping %x gives %s, %v", m.text, data, got, err)
			}
		}
	})
}

// The plan may refuse more than goavro does, but never reads anything else.
func TestPlanReadsDamageAsGoavroDoesOrRefusesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, plan, codec := compileBoth(t)
		data := m.datum(t, nil)
		from := rapid.IntRange(0, len(data)).Draw(t, "from")
		to := rapid.IntRange(from, min(from+2, len(data))).Draw(t, "to")
		data = slices.Replace(data, from, to, rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "damage")...)
		got, err := read(plan, data)
		if err != nil {
			return
		}
		native, rest, err := codec.NativeFromBinary(data)
		if err != nil && strings.Contains(err.Error(), "duplicate key") {
			return // Avro does not forbid that, and the plan keeps both entries.
		}
		if err != nil || len(rest) > 0 || got != m.printNative(native) {
			t.Fatalf("%s: %x gives %s; goavro gives %s, %v and leaves %x", m.text, data, got, m.printNative(native), err, rest)
		}
	})
}
