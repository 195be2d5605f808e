package textform

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Units of the cells that hold times.
const (
	SecondsPerDay  = 24 * 60 * 60
	NanosPerSecond = 1_000_000_000
	NanosPerDay    = SecondsPerDay * NanosPerSecond
)

// Split divides a count of small units into whole large ones and a remainder that is never negative.
func Split(count, perLarge int64) (large, remainder int64) {
	large, remainder = count/perLarge, count%perLarge
	if remainder < 0 {
		return large - 1, remainder + perLarge
	}
	return large, remainder
}

// Days returns the days from 1970 to a date whose year is astronomical (1 BC is 0), if there is such a date.
func Days(year, month, day int64) (int64, bool) {
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	_, gotMonth, gotDay := date.Date()
	return date.Unix() / SecondsPerDay, int64(gotMonth) == month && int64(gotDay) == day
}

// appendMoment writes a date or a timestamp. The era goes last, after the zone.
func appendMoment(dst []byte, kind change.Kind, cell *change.Cell) []byte {
	days, seconds := cell.Int, int64(0)
	if kind != change.Date {
		days, seconds = Split(cell.Int, SecondsPerDay)
	}
	year, month, day := time.Unix(days*SecondsPerDay, 0).UTC().Date()
	era := ""
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	dst = fmt.Appendf(dst, "%04d-%02d-%02d", year, int(month), day)
	if kind != change.Date {
		dst = appendClock(append(dst, ' '), seconds*NanosPerSecond+int64(cell.Nanos))
	}
	if kind == change.TimestampTZ {
		dst = appendZone(dst, 0)
	}
	return append(dst, era...)
}

func appendClock(dst []byte, nanos int64) []byte {
	if nanos < 0 {
		dst, nanos = append(dst, '-'), -nanos
	}
	seconds := nanos / NanosPerSecond
	return appendFraction(fmt.Appendf(dst, "%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), nanos%NanosPerSecond)
}

func appendFraction(dst []byte, nanos int64) []byte {
	if nanos == 0 {
		return dst
	}
	return bytes.TrimRight(fmt.Appendf(dst, ".%09d", nanos), "0")
}

func appendZone(dst []byte, seconds int32) []byte {
	sign := '+'
	if seconds < 0 {
		sign, seconds = '-', -seconds
	}
	dst = fmt.Appendf(dst, "%c%02d", sign, seconds/3600)
	if seconds%3600 != 0 {
		dst = fmt.Appendf(dst, ":%02d", seconds/60%60)
	}
	if seconds%60 != 0 {
		dst = fmt.Appendf(dst, ":%02d", seconds%60)
	}
	return dst
}

// appendInterval writes ISO 8601, which PostgreSQL reads the same way under every IntervalStyle. Hours and minutes
// are split off because it reads each number as a double.
func appendInterval(dst []byte, cell *change.Cell) []byte {
	seconds, nanos, sign := cell.Int, int64(cell.Nanos), ""
	if seconds < 0 {
		seconds, sign = -seconds, "-"
		if nanos > 0 {
			seconds, nanos = seconds-1, NanosPerSecond-nanos
		}
	}
	dst = fmt.Appendf(dst, "P%dM%dDT%s%dH%s%dM%s%d", cell.Months, cell.Days, sign, seconds/3600, sign, seconds/60%60, sign, seconds%60)
	return append(appendFraction(dst, nanos), 'S')
}

func (s *scanner) date() int64 {
	negative := s.sign()
	year := s.number(4, 9)
	s.require(s.take('-'))
	month := s.number(2, 2)
	s.require(s.take('-'))
	day := s.number(2, 2)
	if rest, ok := bytes.CutSuffix(s.rest, []byte(" BC")); ok {
		s.require(!negative && year > 0)
		s.rest, year = rest, 1-year
	}
	if negative {
		year = -year
	}
	days, ok := Days(year, month, day)
	s.require(ok)
	return days
}

func (s *scanner) clock() int64 {
	hours := s.number(2, 2)
	s.require(s.take(':'))
	minutes := s.number(2, 2)
	var seconds, nanos int64
	if s.take(':') {
		seconds, nanos = s.number(2, 2), s.nanos()
	}
	nanos += (hours*3600 + minutes*60 + seconds) * NanosPerSecond
	s.require(minutes < 60 && seconds < 60 && nanos <= NanosPerDay)
	return nanos
}

func (s *scanner) zone() int64 {
	if s.take('Z') {
		return 0
	}
	negative := s.take('-')
	s.require(negative || s.take('+'))
	before := len(s.rest)
	hours := s.number(2, 4)
	var minutes, seconds int64
	if width := before - len(s.rest); width != 2 {
		s.require(width == 4)
		hours, minutes = hours/100, hours%100
	} else if s.take(':') {
		minutes = s.number(2, 2)
		if s.take(':') {
			seconds = s.number(2, 2)
		}
	}
	s.require(hours <= 18 && minutes < 60 && seconds < 60)
	seconds += hours*3600 + minutes*60
	if negative {
		return -seconds
	}
	return seconds
}

// parseTemporal reads dates and times. A zoned kind needs its zone. The others refuse one, except the Z that Debezium
// writes after values that never had a zone.
func parseTemporal(kind change.Kind, text []byte, cell *change.Cell) bool {
	hasDate := kind != change.Time && kind != change.TimeTZ
	if state, ok := special(text); ok && hasDate && state != change.NaN {
		cell.State = state
		return true
	}
	s := scanner{rest: text}
	switch {
	case !hasDate:
		cell.Int = s.clock()
	case kind == change.Date:
		cell.Int = s.date()
	default:
		days := s.date()
		s.require(s.take('T') || s.take(' '))
		nanos := s.clock()
		cell.Int, cell.Nanos = days*SecondsPerDay+nanos/NanosPerSecond, int32(nanos%NanosPerSecond)
	}
	switch kind {
	case change.TimeTZ:
		cell.ZoneSeconds = int32(s.zone())
	case change.TimestampTZ:
		cell.Int -= s.zone()
	default:
		s.take('Z')
	}
	return s.done()
}

// parseInterval reads an ISO 8601 duration, each of whose parts has its own sign.
func parseInterval(text []byte, cell *change.Cell) bool {
	s := scanner{rest: text}
	s.require(s.take('P') && len(s.rest) > 0)
	var months, days, seconds, nanos int64
	units, inTime := []byte("YMWD"), false
	for len(s.rest) > 0 && !s.failed {
		if !inTime && s.take('T') {
			units, inTime = []byte("HMS"), true
		}
		negative := s.sign()
		count, fraction := s.number(1, 14), s.nanos()
		if negative {
			count, fraction = -count, -fraction
		}
		if len(s.rest) == 0 {
			return false
		}
		unit := s.rest[0]
		_, later, known := bytes.Cut(units, s.rest[:1])
		s.require(known && (fraction == 0 || unit == 'S'))
		s.rest, units = s.rest[1:], later
		switch {
		case unit == 'Y':
			months += 12 * count
		case unit == 'M' && !inTime:
			months += count
		case unit == 'W':
			days += 7 * count
		case unit == 'D':
			days += count
		case unit == 'H':
			seconds += 3600 * count
		case unit == 'M':
			seconds += 60 * count
		default:
			seconds, nanos = seconds+count, fraction
		}
	}
	return s.done() && SetInterval(cell, months, days, seconds, nanos)
}

// SetInterval makes the cell an interval, unless there are too many months or days.
func SetInterval(cell *change.Cell, months, days, seconds, nanos int64) bool {
	carried, nanos := Split(nanos, NanosPerSecond)
	*cell = change.Cell{Months: int32(months), Days: int32(days), Int: seconds + carried, Nanos: int32(nanos)}
	return min(months, days) >= math.MinInt32 && max(months, days) <= math.MaxInt32
}
