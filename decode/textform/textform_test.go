package textform_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// spellings are texts, each with the way that its value is written, or nothing if it spells no value.
var spellings = map[change.Kind][][2]string{
	change.Bool:    {{"true", "true"}, {"0", "false"}, {"yes"}},
	change.Integer: {{"-9223372036854775808", "-9223372036854775808"}, {"+07", "7"}, {"9223372036854775808"}, {"1.0"}, {" 1"}},
	change.Float32: {{"0.1", "0.1"}, {"3.5e38"}, {"NAN", "NaN"}},
	change.Float64: {{"-0.0", "-0"}, {"1.5E300", "1.5e+300"}, {"NEGATIVE_INFINITY", "-Infinity"}, {"0x1p3"}, {"1_0"}},
	change.Decimal: {
		{"-001.50", "-1.50"}, {"-1E-3", "-0.001"}, {"12e2", "1200"}, {"0e5", "0"}, {"-0.00", "0.00"}, {".5", "0.5"}, {"5.", "5"},
		{"POSITIVE_INFINITY", "Infinity"}, {"NaN", "NaN"}, {"."}, {"1e"}, {"+-1"}, {"1e999999999"}, {""},
	},
	change.UUID: {
		{"B68A35A717AD35B3AF2AAE46EDB4545A", "b68a35a7-17ad-35b3-af2a-ae46edb4545a"}, {"b68a35a7-17ad-35b3-af2a+ae46edb4545a"}, {"b68a35a7"},
	},
	change.Bits: {{"0101", "0101"}, {"0120"}},
	change.Date: {
		{"2024-02-29Z", "2024-02-29"}, {"0000-01-01", "0001-01-01 BC"}, {"-0043-03-15", "0044-03-15 BC"}, {"+21016-11-04", "21016-11-04"},
		{"-infinity", "-infinity"}, {"2023-02-29"}, {"2024-00-10"}, {"24-01-02"}, {"0000-01-01 BC"}, {"NaN"},
	},
	change.Time: {{"24:00:00", "24:00:00"}, {"03:04", "03:04:00"}, {"03:04:05.600Z", "03:04:05.6"}, {"24:00:01"}, {"00:00:60"},
		{"03:04:05+01"}, {"00:00:00.0000000001"}},
	change.TimeTZ: {{"03:04:05Z", "03:04:05+00"}, {"03:04:05-0330", "03:04:05-03:30"}, {"03:04:05+00:00:01", "03:04:05+00:00:01"},
		{"03:04:05"}, {"03:04:05+130"}},
	change.Timestamp: {
		{"1969-12-31T23:59:59.999999999", "1969-12-31 23:59:59.999999999"}, {"2024-12-31 24:00", "2025-01-01 00:00:00"},
		{"2024-01-02T03:04:05+01:00"}, {"2024-01-02"},
	},
	change.TimestampTZ: {{"0001-01-01T00:30:00+01:00", "0001-12-31 23:30:00+00 BC"},
		{"2024-01-02T03:04:05.5Z", "2024-01-02 03:04:05.5+00"}, {"2024-01-02T03:04:05"}},
	change.Interval: {
		{"P1Y-2M3DT4H5M6.78S", "P10M3DT4H5M6.78S"}, {"PT-0.5S", "P0M0DT-0H-0M-0.5S"}, {"PT1H-1S", "P0M0DT0H59M59S"}, {"P2W", "P0M14DT0H0M0S"},
		{"P"}, {"PT"}, {"P1.5D"}, {"P1D1Y"}, {"P1S"}, {"P999999999Y"},
	},
}

func respell(kind change.Kind, text string) (cell change.Cell, written string, ok bool) {
	if !textform.Parse(kind, []byte(text), &cell, new(change.Arena)) {
		return cell, "", false
	}
	return cell, string(textform.Append(nil, &change.Type{Kind: kind}, &cell)), true
}

func TestSpellings(t *testing.T) {
	for kind, cases := range spellings {
		for _, c := range cases {
			if cell, got, ok := respell(kind, c[0]); got != c[1] || ok == (cell.State == change.Malformed) {
				t.Errorf("the %s %q is written %q (state %d), want %q", kind, c[0], got, cell.State, c[1])
			}
		}
	}
}

func TestInstantsAgreeWithTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		const year2, year9999 = -62104060800, 253370764800
		zone := time.FixedZone("", 60*(random.IntN(36*60)-18*60))
		instant := time.Unix(year2+random.Int64N(year9999-year2), random.Int64N(1e9)).In(zone)
		_, got, _ := respell(change.TimestampTZ, instant.Format(time.RFC3339Nano))
		if want := instant.UTC().Format("2006-01-02 15:04:05.999999999-07"); got != want {
			t.Fatalf("%s is written %q, want %q", instant, got, want)
		}
	}
}

var (
	plainDecimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	// The oracle also takes one-digit hours, commas, long fractions and zones of up to 24:60.
	plainInstant = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[01]\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-](0\d|1[0-8]):[0-5]\d)$`)
	// At the very ends of their ranges, years and hours are written with more digits than may be read.
	longNumber = regexp.MustCompile(`^\d{10}|\d{15}H`)
)

// What is read can be written and read again, unchanged. Decimals agree with math/big, and instants with time.
func FuzzParse(f *testing.F) {
	for kind, cases := range spellings {
		for _, c := range cases {
			f.Add(uint8(kind), c[0])
		}
	}
	f.Fuzz(func(t *testing.T, number uint8, text string) {
		kind := change.Kind(number) % (change.Opaque + 1)
		cell, written, ok := respell(kind, text)
		if ok && !textform.Readable(kind) {
			t.Fatalf("a %s was read", kind)
		}
		if kind == change.Decimal && plainDecimal.MatchString(text) && len(text) < 1000 {
			want, _ := new(big.Rat).SetString(text)
			if got, _ := new(big.Rat).SetString(written); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%q is written %q", text, written)
			}
		}
		if kind == change.TimestampTZ && plainInstant.MatchString(text) {
			want, err := time.Parse(time.RFC3339Nano, text)
			if ok != (err == nil) || (ok && !want.Equal(time.Unix(cell.Int, int64(cell.Nanos)))) {
				t.Fatalf("%q is written %q; time gives %s, %v", text, written, want, err)
			}
		}
		if !ok || len(written) > textform.MaxDecimalDigits ||
			(kind >= change.Date && kind <= change.Interval && longNumber.MatchString(written)) {
			return
		}
		again, rewritten, ok := respell(kind, written)
		if !ok || rewritten != written || fields(kind, again) != fields(kind, cell) {
			t.Fatalf("the %s %q is written %q, and that %q", kind, text, written, rewritten)
		}
	})
}

// fields prints a cell, but for a decimal's digits and scale, which have several forms for one value.
func fields(kind change.Kind, cell change.Cell) string {
	if kind == change.Decimal {
		cell = change.Cell{State: cell.State}
	}
	return fmt.Sprint(cell)
}
