package worker_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
)

const anyDecimal = "bytes org.apache.kafka.connect.data.Decimal scale="

// A numberRange is a type, and the least and the greatest value that it holds.
type numberRange struct {
	column    string
	scale     int
	low, high *big.Int // unscaled
}

func (r numberRange) text(unscaled *big.Int, offset int64) string {
	scaled := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(r.scale)), nil)
	return new(big.Rat).SetFrac(new(big.Int).Add(unscaled, big.NewInt(offset)), scaled).FloatString(r.scale)
}

func numberRanges() (ranges []numberRange) {
	below := func(base, exponent int) *big.Int {
		power := new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(exponent)), nil)
		return power.Sub(power, big.NewInt(1))
	}
	for bits := 8; bits <= 256; bits *= 2 {
		ranges = append(ranges, numberRange{fmt.Sprint("UInt", bits), 0, new(big.Int), below(2, bits)},
			numberRange{fmt.Sprint("Int", bits), 0, new(big.Int).Not(below(2, bits-1)), below(2, bits-1)})
	}
	for _, digits := range []int{3, 9, 10, 18, 19, 38, 39, 76} {
		ranges = append(ranges, numberRange{fmt.Sprintf("Decimal(%d, 2)", digits), 2, new(big.Int).Neg(below(10, digits)), below(10, digits)})
	}
	return ranges
}

func TestClickHouseNumbersAtTheirLimits(t *testing.T) {
	var scenarios []scenario
	for _, r := range numberRanges() {
		o, low, high := typedOrigin("postgresql", fmt.Sprint("v ", anyDecimal, r.scale)), r.text(r.low, 0), r.text(r.high, 0)
		under, over := r.text(r.low, -1), r.text(r.high, 1)
		scenarios = append(scenarios, scenario{
			name: r.column, existing: []string{"v " + r.column},
			records: []message{o.create(1, `"v":`+low), o.create(2, `"v":`+high), o.create(3, `"v":`+over), o.create(4, `"v":`+under)},
			rows:    []string{"1|" + low, "2|" + high}, pauses: []string{`"offset":2`, `"column":"v"`, "out of range"},
			settled: []string{"1|" + low, "2|" + high, "3|" + high, "4|" + low},
		})
	}
	newClickHouseScene(t).scenarioSet(scenarios).together()
}

// Each value is written, then read back as an unchanged cell where its kind can be one, and a row of it is deleted.
func TestClickHouseExistingTypes(t *testing.T) {
	const uuid, zoned = "0b5e8f0e-3f0c-4c55-9a3e-2f6d1c7a9b10", "string io.debezium.time.ZonedTimestamp"
	var scenarios []scenario
	for n, c := range []struct{ column, kind, value, want string }{
		{"LowCardinality(String)", "string", `"é"`, "é"},
		{"LowCardinality(Nullable(String))", "string", "null", "NULL"},
		{"Enum8('a, b' = -128, 'it\\'s = 1' = 127)", "string", `"it's = 1"`, "it's = 1"},
		{"Nullable(Enum16('x' = -32768, 'y' = 1000))", "string", `"x"`, "x"},
		{"FixedString(3)", "string", `"abc"`, "abc"},
		{"FixedString(3)", "string", `"a"`, `\x610000`},
		{"FixedString(2)", "bytes", `"AP8="`, `\x00ff`},
		{"String", "string", `"a\u0000b"`, `\x610062`},
		{"UUID", "string", `"` + uuid + `"`, uuid},
		{"UInt8", "boolean", "true", "1"},
		{"UInt64", "int64", "9223372036854775807", "9223372036854775807"},
		{"Int128", "int64", "-9223372036854775808", "-9223372036854775808"},
		{"Int256", "int32", "0", "0"},
		{"Float32", "float", `"-Infinity"`, "-inf"},
		{"Float64", "double", "5e-324", "5e-324"},
		{"Date", days, "65535", "2149-06-06"},
		{"Date32", days, "-25567", "1900-01-01"},
		{"DateTime('UTC')", microsTS, "4294967295000000", "2106-02-07 06:28:15"},
		{"DateTime('Asia/Tokyo')", zoned, `"2026-01-02T03:04:05Z"`, "2026-01-02 12:04:05"},
		{"DateTime64(1, 'UTC')", microsTS, "-100000", "1969-12-31 23:59:59.9"},
		{"DateTime64(9, 'UTC')", "int64 io.debezium.time.NanoTimestamp", "-1", "1969-12-31 23:59:59.999999999"},
		{"IPv4", "string", `"192.0.2.1"`, "192.0.2.1"},
		{"Nullable(IPv6)", "string", `"2001:db8::1"`, "2001:db8::1"},
		{"IPv6", "string", `"192.0.2.1"`, "::ffff:192.0.2.1"},
		{"JSON", "string io.debezium.data.Json", `"{\"a\":{\"b\":1},\"c\":\"x\"}"`, `{"a":{"b":1},"c":"x"}`},
		{"JSON(n UInt8)", "string", `"{\"a\":\"2020/01/02\",\"n\":1}"`, `{"a":"2020\/01\/02","n":1}`},
		{"JSON(a UInt8)", "string", `"{\"a\":1}"`, `{"a":1}`},
		{"Array(LowCardinality(Nullable(String)))", "[]string", `["a",null]`, "{a,NULL}"},
		{"Array(IPv4)", "[]string", `["192.0.2.1","192.0.2.2"]`, "{192.0.2.1,192.0.2.2}"},
		{"Array(Array(UInt64))", "[][]int64", "[[1,2],[]]", "{{1,2},{}}"},
		{"Map(LowCardinality(String), UInt128)", intMap, `{"a":1,"b":2}`, "{'a':1,'b':2}"},
		{"Nullable(String)", "[]int32", "[1,null]", "[1,null]"},
	} {
		o, again := typedOrigin("postgresql", "v "+c.kind, "n int32"), c.value
		if c.kind == "string" || strings.HasSuffix(c.kind, "Json") {
			again = unavailable
		} else if c.kind == "[]string" {
			again = "[" + unavailable + "]"
		}
		scenarios = append(scenarios, scenario{
			name: fmt.Sprint("t", n, " ", c.column), existing: []string{"v " + c.column, "n int"}, rows: []string{"1|" + c.want + "|2"},
			records: []message{o.create(1, `"n":1,"v":`+c.value), o.create(2, `"n":1,"v":`+c.value), o.update(1, `"n":2,"v":`+again), o.delete(2)},
		})
	}
	s := newClickHouseScene(t).scenarioSet(scenarios)
	steps := s.steps()
	s.produce(append(steps[0], steps[1]...)...)
	s.run("--drain").Wait(t)
	s.produce(append(steps[2], steps[3]...)...)
	s.conclude()
}

func TestClickHouseValuesThatDoNotFit(t *testing.T) {
	var scenarios []scenario
	for n, c := range []struct{ column, kind, value, reason, settled string }{
		{"Nullable(Date)", days, "-1", "out of range", "1970-01-01"},
		{"Nullable(Date)", days, "65536", "out of range", "2149-06-06"},
		{"Nullable(Date32)", days, "2932897", "out of range", "9999-12-31"},
		{"Nullable(DateTime('UTC'))", millisTS, "-1000", "out of range", "1970-01-01 00:00:00"},
		{"Nullable(DateTime('UTC'))", millisTS, "1500", "would be rounded", "1970-01-01 00:00:01"},
		{"Nullable(DateTime64(9, 'UTC'))", microsTS, "253402300799000000", "out of range", "2262-04-11 23:47:15.999999999"},
		{"Nullable(DateTime64(6, 'UTC'))", microsTS, "9223372036825200000", "infinite", "9999-12-31 23:59:59.999999"},
		{"Nullable(UInt64)", "int64", "-1", "out of range", "0"},
		{"Nullable(Decimal(9, 2))", "double", `"NaN"`, "NaN", "NULL"},
		{"Nullable(FixedString(3))", "string", `"aä` + private + `"`, "too long", "aä"},
		{"Nullable(FixedString(3))", "string", `"ää"`, "too long", `\xc3a400`},
		{"Nullable(FixedString(3))", "bytes", `"AP8="`, "wrong length", "NULL"},
		{"Nullable(IPv4)", "string", `"::1"`, "no such address", "NULL"},
		{"Nullable(IPv6)", "string", `"2001:db8::/32"`, "no such address", "NULL"},
		{"Nullable(JSON)", "string io.debezium.data.Json", `"[1]"`, "no JSON object", "NULL"},
		{"Array(Int32)", "[]int32", "null", "NULL", "{}"},
		{"Array(UInt8)", "[]int32", "[1,256]", "out of range", "{1,255}"},
		{"Map(String, UInt64)", intMap, `{"a":-1}`, "out of range", "{'a':0}"},
	} {
		scenarios = append(scenarios, scenario{
			name: fmt.Sprint("t", n, " ", c.column), existing: []string{"v " + c.column},
			records: []message{typedOrigin("postgresql", "v "+c.kind).create(1, `"v":`+c.value)},
			pauses:  []string{`"column":"v"`, c.reason}, settled: []string{"1|" + c.settled},
		})
	}
	newClickHouseScene(t).scenarioSet(append(scenarios, scenario{
		name: "a clock in another zone", existing: []string{"v DateTime('Asia/Tokyo')"},
		records: []message{typedOrigin("postgresql", "v "+microsTS).create(1, `"v":0`)}, blocks: []string{`"column":"v"`},
	}, scenario{
		name: "a new label", existing: []string{"v Enum8('a' = 1)"},
		records: []message{typedOrigin("postgresql", "v string").create(1, `"v":"`+private+`"`)}, blocks: []string{`"column":"v"`, "labels"},
	}, scenario{
		name: "broken JSON", existing: []string{"v JSON"},
		records: []message{typedOrigin("postgresql", "v string io.debezium.data.Json").create(1, `"v":"{`+private+`"`)},
		pauses:  []string{"the server refuses"},
	})).together()
}

func TestClickHousePrintedColumnChangesCanBePasted(t *testing.T) {
	s := newClickHouseScene(t)
	var scenarios []scenario
	for name, c := range map[string]struct{ column, kind, value string }{
		"narrow": {"UInt8", "int32", "256"}, "required": {"LowCardinality(String)", "string", "null"}, "unsigned": {"UInt64", "int64", "-1"},
	} {
		scenarios = append(scenarios, scenario{
			name: name, existing: []string{"v " + c.column}, records: []message{typedOrigin("postgresql", "v "+c.kind).create(1, `"v":`+c.value)},
			pauses: []string{"MODIFY COLUMN"},
		})
	}
	set := s.scenarioSet(scenarios)
	s.config["target.evolve"] = "false"
	s.produce(set.steps()[0]...)
	log := set.conclude()
	s.target.exec("INSERT INTO unsigned (id, v) VALUES (2, 18446744073709551615)")
	for _, y := range scenarios {
		first, _, _ := strings.Cut(problemOf(log, y.topic()), " or, ")
		s.paste(first)
	}
	s.drain(0)
	s.wantRows("narrow", "1|256")
	s.wantRows("unsigned", "1|-1", "2|18446744073709551615")
	s.wantRows("required", "1|NULL")
}
