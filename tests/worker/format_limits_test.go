package worker_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// wideTable has that many columns with its id, and gives a row in which each holds its number.
func wideTable(columns int) (o origin, members, row string) {
	var fields, values []string
	row = "1"
	for i := 1; i < columns; i++ {
		fields, values = append(fields, fmt.Sprintf("c%d int16", i)), append(values, fmt.Sprintf(`"c%d":%d`, i, i))
		row += "|" + strconv.Itoa(i)
	}
	return typedOrigin("postgresql", fields...), strings.Join(values, ","), row
}

func TestLimits(t *testing.T) {
	nest := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	deep := func(depth int) []message {
		return []message{typedOrigin("", "v "+strings.Repeat("[]", depth)+"int32").flat(1, `"v":`+nest(depth))}
	}
	wide := func(columns int) []message {
		o, members, _ := wideTable(columns)
		return []message{o.flat(1, members)}
	}
	padded := func(kind, element string) []message {
		return []message{typedOrigin("", "v []"+kind).flat(1, `"v":[`+element+strings.Repeat(","+element, 400)+"]")}
	}
	widest, members, row := wideTable(1600)
	widest.fields[1599] = "c1599 string"
	members = strings.TrimSuffix(members, "1599")
	narrower := typedOrigin("postgresql") // its record puts the update into a write of its own
	_, tooMany, _ := wideTable(10_001)
	// Each empty struct stands for a thousand cells.
	thousand, _, _ := wideTable(1000)
	sparse := typedOrigin("", "v []"+typedStruct("", thousand.fields...))
	runTogether(t, []scenario{
		{name: "widest", records: []message{widest.create(1, members+`"1599"`), narrower.delete(2), widest.update(1, members+unavailable)},
			rows: []string{row}},
		{name: "wider than the target", postgresOnly: true, settings: asRows, records: wide(1601),
			blocks: []string{"1601 columns", "at most 1600"}},
		{name: "too many fields", settings: asRows, records: wide(10_001), pauses: []string{"more than 10000 fields"}},
		{name: "too many bare fields", settings: asRows, records: []message{origin{}.flat(1, tooMany)},
			pauses: []string{"more than 10000 fields"}},
		{name: "deepest", settings: asRows, records: deep(63), rows: []string{"1|" + either(nest(63), arrayMarks.Replace(nest(63)))}},
		{name: "too deep", settings: asRows, records: deep(64), pauses: []string{"more than 64 deep"}},
		{name: "deep and bare", settings: asRows, records: []message{origin{}.flat(1, `"v":`+nest(1000))}, rows: []string{"1|" + nest(1000)}},
		{name: "too deep and bare", settings: asRows, records: []message{origin{}.flat(1, `"v":`+nest(10_000))},
			pauses: []string{"nested too deep"}},
		{name: "too many elements", settings: asRows, records: []message{sparse.flat(1, `"v":[{}`+strings.Repeat(",{}", 2100)+"]")},
			pauses: []string{"more than 2097152 elements"}},
		{name: "too many zeros", settings: asRows, records: padded("bytes org.apache.kafka.connect.data.Decimal scale=-100000", `"AQ=="`),
			pauses: []string{"32 MiB of zeros"}},
		{name: "too many exponents", settings: asRows, records: padded("bytes org.apache.kafka.connect.data.Decimal scale=0", "1e100000"),
			pauses: []string{"32 MiB of zeros"}},
		{name: "too many bits", settings: asRows, records: padded("bytes io.debezium.data.Bits length=100000", `""`),
			pauses: []string{"32 MiB of zeros"}},
		{name: "huge exponent", settings: asRows, records: []message{origin{}.flat(1, `"v":1e999999999`)}, pauses: []string{"no valid decimal"}},
	})
}
