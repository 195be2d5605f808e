package fit_test

import (
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

var columns = map[string]change.Type{
	"bool": {Kind: change.Bool}, "int16": change.SignedInteger(16), "int64": change.SignedInteger(64),
	"float32": {Kind: change.Float32}, "float64": {Kind: change.Float64},
	"decimal(4,2)":  {Kind: change.Decimal, Precision: 4, Scale: 2},
	"decimal(3,-2)": {Kind: change.Decimal, Precision: 3, Scale: -2, NaN: true},
	"decimal(2,5)":  {Kind: change.Decimal, Precision: 2, Scale: 5},
	"decimal":       {Kind: change.Decimal, Length: 40, Scale: 20, NaN: true, Infinity: true},
	"text":          {Kind: change.Text, Unicode: true}, "varchar(3)": {Kind: change.Text, Unicode: true, Length: 3},
	"name":  {Kind: change.Text, Unicode: true, Max: 3},
	"jsonb": {Kind: change.JSON, Unicode: true, Native: "jsonb"}, "hstore": {Kind: change.Opaque, Unicode: true, Native: "hstore"},
	"enum": {Kind: change.Text, Labels: []string{"a"}}, "uuid": {Kind: change.UUID}, "bit(2)": {Kind: change.Bits, Length: 2, Padded: true},
	"date": {Kind: change.Date, Min: -25567, Max: 120529}, "endless date": {Kind: change.Date, Min: -25567, Max: 120529, Infinity: true},
	"time(3)": {Kind: change.Time, Max: textform.NanosPerDay, Scale: 3}, "timetz": {Kind: change.TimeTZ, Max: textform.NanosPerDay, Scale: 6},
	"timestamp(3)":  {Kind: change.Timestamp, Max: math.MaxUint32, Scale: 3},
	"timestamptz":   {Kind: change.TimestampTZ, Min: -1e12, Max: 1e12, Scale: 6, Infinity: true},
	"interval":      {Kind: change.Interval, Min: -1e12, Max: 1e12, Scale: 6},
	"interval hour": {Kind: change.Interval, Min: -1e12, Max: 1e12, Smallest: change.Hour},
}

// A case's want is what the cell holds afterwards, unless the misfit leaves nothing usable.
var cases = []struct {
	from                      change.Kind
	text, column, want, fault string
}{
	{change.Integer, "1", "bool", "true", ""},
	{change.Integer, "2", "bool", "true", "is out of range"},
	{change.Integer, "-32769", "int16", "-32768", "is out of range"},
	{change.Integer, "16777217", "float32", "16777216", "would be rounded"},
	{change.Integer, "9007199254740993", "float64", "9.007199254740992e+15", "would be rounded"},
	{change.Integer, "-9223372036854775808", "decimal", "-9223372036854775808", ""},
	{change.Integer, "150", "decimal(3,-2)", "200", "would be rounded"},
	{change.Decimal, "-9223372036854775808.00", "int64", "-9223372036854775808", ""},
	{change.Decimal, "18446744073709551617", "int64", "9223372036854775807", "is out of range"},
	{change.Decimal, "-0.5", "int16", "-1", "would be rounded"},
	{change.Decimal, "1.2300", "decimal(4,2)", "1.23", ""},
	{change.Decimal, "-0.004", "decimal(4,2)", "0.00", "would be rounded"},
	{change.Decimal, "99.995", "decimal(4,2)", "99.99", "is out of range"},
	{change.Decimal, "0.001", "decimal(2,5)", "0.00099", "is out of range"},
	{change.Decimal, "-Infinity", "decimal(4,2)", "-99.99", "is infinite"},
	{change.Decimal, "NaN", "decimal(4,2)", "", "is NaN"},
	{change.Decimal, "0.1", "float32", "0.1", ""},
	{change.Decimal, "1e-400", "float64", "0", "would be rounded"},
	{change.Decimal, "-1e39", "float32", "-3.4028235e+38", "is out of range"},
	{change.Float64, "0.1", "float32", "0.1", ""},
	{change.Float64, "0.123456789", "float32", "0.12345679", "would be rounded"},
	{change.Float64, "9223372036854775808", "int64", "9223372036854775807", "is out of range"},
	{change.Float32, "0.1", "decimal", "0.1", ""},
	{change.Text, "1e2", "int16", "100", ""},
	{change.Text, "abc ", "varchar(3)", "abc", "is too long"},
	{change.Text, "äöü", "varchar(3)", "äöü", ""},
	{change.Text, "äö", "name", "ä", "is too long"},
	{change.Text, "a\x00\xff", "text", "a\ufffd\ufffd", "holds a NUL character"},
	{change.Text, `["\\u0000"]`, "jsonb", `["\\u0000"]`, ""},
	{change.Text, `["\u0000"]`, "jsonb", `["\ufffd"]`, "holds a NUL character"},
	{change.Text, "{", "jsonb", "", "is no valid JSON"},
	{change.Text, "b", "enum", "", "is not one of the labels"},
	{change.Text, "1", "bit(2)", "", "has the wrong length"},
	{change.Text, "2024-01-02T03:04:05", "timestamptz", "", "is text that spells no timestamptz"},
	{change.JSON, `{"a\"":null,"b":"\\"}`, "hstore", `"a\""=>NULL,"b"=>"\\"`, ""},
	{change.JSON, `{"a":1}`, "hstore", "", "has the wrong shape"},
	{change.Bytes, "short", "uuid", "", "has the wrong length"},
	{change.Date, "infinity", "date", "2299-12-31", "is infinite"},
	{change.Date, "1969-12-31", "timestamp(3)", "1970-01-01 00:00:00", "is out of range"},
	{change.Timestamp, "1969-12-31 12:00", "date", "1969-12-31", "would be rounded"},
	{change.Timestamp, "-infinity", "endless date", "-infinity", ""},
	{change.Timestamp, "2200-01-01 00:00", "timestamp(3)", "2106-02-07 06:28:15.999", "is out of range"},
	{change.TimestampTZ, "2024-01-02T03:04:05.6789+01", "timestamp(3)", "2024-01-02 02:04:05.678", "would be rounded"},
	{change.Time, "24:00:00", "interval", "P0M0DT24H0M0S", ""},
	{change.TimeTZ, "01:02:03.0000004-05", "timetz", "01:02:03-05", "would be rounded"},
	{change.Interval, "PT838H", "time(3)", "24:00:00", "is out of range"},
	{change.Interval, "P1D", "time(3)", "", "has the wrong shape"},
	{change.Interval, "P1M1DT1H1M", "interval hour", "P1M1DT1H0M0S", "would be rounded"},
}

// cellOf reads a value of any kind that is not nested.
func cellOf(kind change.Kind, text string) (cell change.Cell, ok bool) {
	if !textform.Readable(kind) {
		return change.Cell{Bytes: []byte(text)}, kind == change.Text || kind == change.JSON || kind == change.Bytes
	}
	ok = textform.Parse(kind, []byte(text), &cell, new(change.Arena))
	return cell, ok
}

func spell(t change.Type, cell change.Cell) string { return string(textform.Append(nil, &t, &cell)) }

func TestFit(t *testing.T) {
	for _, c := range cases {
		cell, ok := cellOf(c.from, c.text)
		fitTo, possible := fit.Compile(change.Type{Kind: c.from}, columns[c.column])
		if !ok || !possible {
			t.Fatalf("the %s %q cannot be offered to %s", c.from, c.text, c.column)
		}
		var got, fault string
		misfit := fitTo(&cell, new(change.Arena))
		if misfit != nil {
			fault = misfit.Reason
		}
		if misfit == nil || misfit.Clamped {
			got = spell(columns[c.column], cell)
		}
		if got != c.want || fault != c.fault {
			t.Errorf("the %s %q into %s gives %q, %q; want %q, %q", c.from, c.text, c.column, got, fault, c.want, c.fault)
		}
	}
}

func TestNothingIsGuessed(t *testing.T) {
	for _, pair := range [][2]change.Kind{
		{change.Integer, change.Timestamp}, {change.Integer, change.Date}, {change.Timestamp, change.TimestampTZ},
		{change.Date, change.TimestampTZ},
		{change.Time, change.TimeTZ}, {change.Text, change.Bytes}, {change.Bytes, change.Text}, {change.Bytes, change.Opaque},
	} {
		if _, possible := fit.Compile(change.Type{Kind: pair[0]}, change.Type{Kind: pair[1]}); possible {
			t.Errorf("%s goes into %s", pair[0], pair[1])
		}
	}
}

// A declared type converts values with no column at hand, and must not make a cell that is no value of its kind.
func TestConverterKeepsToItsKind(t *testing.T) {
	for _, c := range []struct {
		from, to change.Kind
		text     string
	}{
		{change.Integer, change.Bool, "2"}, {change.Decimal, change.Bool, "2"}, {change.Bytes, change.UUID, "short"},
		{change.Interval, change.Time, "PT838H"},
	} {
		cell, _ := cellOf(c.from, c.text)
		if convert, _ := fit.Converter(change.Type{Kind: c.from}, change.Type{Kind: c.to}); convert(&cell, new(change.Arena)) == nil {
			t.Errorf("the %s %q passes as a %s", c.from, c.text, c.to)
		}
	}
}

func TestDecimalsRoundAsBigDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		text := strconv.FormatInt(random.Int64N(2e6)-1e6, 10) + "e" + strconv.Itoa(random.IntN(12)-9)
		to := change.Type{Kind: change.Decimal, Precision: 20, Scale: random.IntN(6)}
		cell, _ := cellOf(change.Decimal, text)
		fitTo, _ := fit.Compile(change.Type{Kind: change.Decimal}, to)
		misfit := fitTo(&cell, new(change.Arena))
		exact, _ := new(big.Rat).SetString(text)
		want, _ := new(big.Rat).SetString(exact.FloatString(to.Scale))
		if got := measure(to, cell); got != want.String() || (misfit == nil) != (want.Cmp(exact) == 0) {
			t.Fatalf("%s at scale %d gives %s, %v; want %s", text, to.Scale, got, misfit, want)
		}
	}
}

// measure says which value a cell holds, in a form that does not depend on its kind.
func measure(t change.Type, cell change.Cell) string {
	seconds := func(whole, nanos int64) string {
		return new(big.Rat).Add(big.NewRat(whole, 1), big.NewRat(nanos, 1e9)).String()
	}
	switch t.Kind {
	case change.Bool, change.Integer:
		return seconds(cell.Int, 0)
	case change.Float32, change.Float64:
		if exact := new(big.Rat).SetFloat64(cell.Float); exact != nil {
			return exact.String()
		}
	case change.Decimal:
		if exact, ok := new(big.Rat).SetString(spell(t, cell)); ok {
			return exact.String()
		}
	case change.Date, change.Timestamp, change.TimestampTZ:
		if cell.State == change.Value && t.Kind == change.Date {
			return seconds(cell.Int*textform.SecondsPerDay, 0)
		} else if cell.State == change.Value {
			return seconds(cell.Int, int64(cell.Nanos))
		}
	case change.Time:
		return seconds(0, cell.Int)
	case change.Interval:
		if cell.Months == 0 && cell.Days == 0 {
			return seconds(cell.Int, int64(cell.Nanos))
		}
	case change.Bytes, change.UUID:
		return string(cell.Bytes)
	case change.Bits:
		return string(cell.Bytes) + "/1" // as a boolean measures
	}
	return spell(t, cell)
}

func isFloat(t change.Type) bool { return t.Kind == change.Float32 || t.Kind == change.Float64 }

// sameNumber reports whether a float is the nearest one to a number, and gives it back when it is shown.
func sameNumber(float change.Type, f change.Cell, other change.Type, o change.Cell) bool {
	if other.Kind == change.Float32 {
		return false // the caller tries it the other way round
	}
	bits, text := map[change.Kind]int{change.Float32: 32, change.Float64: 64}[float.Kind], spell(other, o)
	nearest, err := strconv.ParseFloat(text, bits)
	mantissa, _, _ := strings.Cut(text, "e")
	digits := len(strings.Trim(strings.NewReplacer("-", "", ".", "").Replace(mantissa), "0"))
	want, _ := new(big.Rat).SetString(text)
	return err == nil && nearest == f.Float && want != nil && slices.ContainsFunc([]int{-1, digits - 1}, func(precision int) bool {
		shown, _ := new(big.Rat).SetString(strconv.FormatFloat(f.Float, 'e', precision, bits))
		return shown.Cmp(want) == 0
	})
}

// A value that is accepted is unchanged, and one that is clamped then fits.
func FuzzFit(f *testing.F) {
	names := slices.Sorted(maps.Keys(columns))
	for _, c := range cases {
		f.Add(uint8(c.from), uint8(slices.Index(names, c.column)), c.text)
	}
	f.Fuzz(func(t *testing.T, kind, column uint8, text string) {
		from, to := change.Type{Kind: change.Kind(kind) % change.Array}, columns[names[int(column)%len(names)]]
		before, ok := cellOf(from.Kind, text)
		fitTo, possible := fit.Compile(from, to)
		if !ok || !possible || max(before.Scale, -before.Scale) > 1000 {
			return
		}
		after, _ := cellOf(from.Kind, text)
		var arena change.Arena
		if misfit := fitTo(&after, &arena); misfit != nil {
			if again, _ := fit.Compile(to, to); misfit.Clamped && to.Native != "hstore" && again(&after, &arena) != nil {
				t.Fatalf("the %s %q is clamped to %q, which does not fit %s", from, text, spell(to, after), to)
			}
			return
		}
		if !unchanged(from, before, to, after) {
			t.Fatalf("the %s %q went into %s as %q", from, text, to, spell(to, after))
		}
	})
}

func unchanged(from change.Type, before change.Cell, to change.Type, after change.Cell) bool {
	ok := true
	isNumber := to.Kind >= change.Integer && to.Kind <= change.Decimal
	switch {
	case from.Kind == change.Text && isNumber:
		from.Kind = change.Decimal
		before, ok = cellOf(from.Kind, string(before.Bytes))
	case from.Kind == change.Text && textform.Readable(to.Kind):
		from.Kind = to.Kind
		before, ok = cellOf(from.Kind, string(before.Bytes))
	case to.Native == "hstore" && (from.Kind == change.JSON || strings.HasPrefix(string(before.Bytes), "{")):
		return true // it has no text in common with its source
	case to.Kind == change.JSON && from.Kind != change.Text:
		return string(after.Bytes) == string(textform.AppendJSON(nil, &from, &before))
	case !textform.Readable(to.Kind):
		return string(after.Bytes) == spell(from, before)
	}
	return ok && (measure(from, before) == measure(to, after) ||
		(isFloat(from) && sameNumber(from, before, to, after)) || (isFloat(to) && sameNumber(to, after, from, before)))
}
