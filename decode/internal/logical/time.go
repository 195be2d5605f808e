package logical

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// counted is the meaning of an integer that counts days, or else units of a second with this many digits.
func counted(kind change.Kind, digits int) Meaning {
	perSecond := int64(math.Pow10(digits))
	unitNanos := textform.NanosPerSecond / perSecond
	m := Meaning{Type: change.Type{Kind: kind, Scale: digits}}
	switch kind {
	case change.Date:
		m.convert = func(cell *change.Cell, _ *change.Arena) {
			cell.State = infinityInDays(cell.Int)
			if cell.Int != int64(int32(cell.Int)) {
				malform(cell)
			}
		}
	case change.Time:
		m.convert = func(cell *change.Cell, _ *change.Arena) {
			if cell.Int > math.MaxInt64/unitNanos || cell.Int < -math.MaxInt64/unitNanos {
				malform(cell)
			}
			cell.Int *= unitNanos
		}
	default:
		m.convert = func(cell *change.Cell, _ *change.Arena) {
			if kind != change.Interval {
				cell.State = infinityInUnits(cell.Int, digits)
			}
			seconds, units := textform.Split(cell.Int, perSecond)
			cell.Int, cell.Nanos = seconds, int32(units*unitNanos)
			if cell.State == change.Value && max(seconds, -seconds-1) > longestSeconds {
				malform(cell)
			}
		}
	}
	return m
}

// readAvroDuration reads months, days and milliseconds, each unsigned and little-endian.
func readAvroDuration(cell *change.Cell, _ *change.Arena) {
	packed := cell.Bytes
	part := func(index int) int64 { return int64(binary.LittleEndian.Uint32(packed[4*index:])) }
	if len(packed) != 12 || !textform.SetInterval(cell, part(0), part(1), 0, part(2)*1e6) {
		malform(cell)
	}
}

// longestSeconds is a billion years, which is more than any database holds and little enough to calculate with.
const longestSeconds = 1e9 * 365 * textform.SecondsPerDay

// Debezium has no one way to say infinity. These are the numbers and texts that its releases use for PostgreSQL's, none
// of which is a date that PostgreSQL could hold.

func infinityInDays(days int64) change.State {
	switch days {
	case 2146033979, -2147472692, -622191234, -622191233:
		return change.PlusInfinity
	case -2147472691, -625821272, -625821271:
		return change.MinusInfinity
	}
	return change.Value
}

func infinityInUnits(count int64, digits int) change.State {
	const plus, minus = 9223372036825200000, -9223372036832400000
	switch {
	case count == math.MaxInt64 || count == plus || (digits == 3 && count == plus/1000):
		return change.PlusInfinity
	case count == math.MinInt64 || count == minus || (digits == 3 && count == minus/1000):
		return change.MinusInfinity
	}
	return change.Value
}

var infinityTexts = []struct {
	prefix string
	state  change.State
}{
	{"+292278994-08-", change.PlusInfinity}, {"-292275055-05-", change.MinusInfinity}, {"+292269055-12-", change.MinusInfinity},
	{"+294247-01-10T04:00:25.2Z", change.PlusInfinity}, {"-290308-12-21T19:59:27.6Z", change.MinusInfinity},
	{"+5877611-06-21", change.PlusInfinity}, {"-5877611-06-21", change.PlusInfinity}, {"-5877611-06-22", change.MinusInfinity},
}

// spellsInfinity reports whether the cell's text stands for an infinity, and if so makes the cell that.
func spellsInfinity(cell *change.Cell) bool {
	if len(cell.Bytes) == 0 || cell.Bytes[0] > '-' {
		return false
	}
	for _, known := range infinityTexts {
		if bytes.HasPrefix(cell.Bytes, []byte(known.prefix)) {
			*cell = change.Cell{State: known.state}
			return true
		}
	}
	return false
}

var structuredKinds = map[string]change.Kind{
	"Date": change.Date, "Time": change.Time, "ZonedTime": change.TimeTZ,
	"Timestamp": change.Timestamp, "ZonedTimestamp": change.TimestampTZ, "Duration": change.Interval,
}

// structuredTemporal is the meaning of the structs that time.precision.mode=structured sends.
func structuredTemporal(schema *connect.Schema) (Meaning, bool) {
	kind, known := structuredKinds[strings.TrimPrefix(schema.Name, "io.debezium.time.Structured")]
	return Meaning{kindOf(kind), func(cell *change.Cell, _ *change.Arena) {
		parts := members{schema: schema, cells: cell.Elems}
		*cell = change.Cell{}
		special := string(parts.optional("specialValue", connect.String).Bytes)
		switch {
		case special == "POSITIVE_INFINITY" && kind != change.Interval:
			cell.State = change.PlusInfinity
		case special == "NEGATIVE_INFINITY" && kind != change.Interval:
			cell.State = change.MinusInfinity
		case special != "":
			parts.failed = true
		case kind == change.Interval:
			parts.duration(cell)
		default:
			parts.moment(kind, cell)
		}
		if parts.failed {
			malform(cell)
		}
	}}, known
}

func (m *members) duration(cell *change.Cell) {
	part := func(name string) int64 {
		count := m.optional(name, connect.Int64).Int
		m.failed = m.failed || count > 1e14 || count < -1e14
		return count
	}
	seconds := 3600*part("hours") + 60*part("minutes") + part("seconds")
	m.failed = !textform.SetInterval(cell, 12*part("years")+part("months"), part("days"), seconds, part("nanos")) || m.failed
}

func (m *members) moment(kind change.Kind, cell *change.Cell) {
	var days, nanos, zoneSeconds int64
	if kind != change.Time && kind != change.TimeTZ {
		var exists bool
		days, exists = textform.Days(m.integer("year", -1e8, 1e8), m.integer("month", 1, 12), m.integer("day", 1, 31))
		m.failed = m.failed || !exists
	}
	if kind != change.Date {
		seconds := 3600*m.integer("hour", 0, 24) + 60*m.integer("minute", 0, 59) + m.integer("second", 0, 59)
		nanos = seconds*textform.NanosPerSecond + m.integer("nanos", 0, textform.NanosPerSecond-1)
	}
	if kind == change.TimeTZ || kind == change.TimestampTZ {
		zoneSeconds = m.integer("offsetSeconds", -18*3600, 18*3600)
	}
	switch kind {
	case change.Date:
		cell.Int = days
	case change.Time, change.TimeTZ:
		cell.Int, cell.ZoneSeconds = nanos, int32(zoneSeconds)
	default:
		cell.Int = days*textform.SecondsPerDay + nanos/textform.NanosPerSecond - zoneSeconds
		cell.Nanos = int32(nanos % textform.NanosPerSecond)
	}
}
