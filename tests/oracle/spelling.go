package oracle

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A spelling rewrites a value's text, where nil is NULL.
//
// Each side first brings its text to a neutral form, knowing only its own column's type. Then both go through the same
// canonical spelling, chosen by the source's type, which lets a ClickHouse String stand for a value. Together they
// overlook only what events or ClickHouse cannot carry: a numeric's trailing zeros, a timetz's offset (but not its
// instant), the order of an hstore, and a NULL array or map against an empty one.
type spelling func([]byte) ([]byte, error)

func (s spelling) then(next spelling) spelling {
	return func(text []byte) ([]byte, error) {
		text, err := s(text)
		if err != nil {
			return nil, err
		}
		return next(text)
	}
}

func (s spelling) orNull() spelling {
	return func(text []byte) ([]byte, error) {
		if text == nil {
			return nil, nil
		}
		return s(text)
	}
}

func (t postgresType) canonical() spelling {
	var scalar spelling
	switch t.name {
	case "numeric", "money":
		scalar = trimFraction
	case "timetz":
		scalar = clockInUTC
	case "interval":
		scalar = intervalParts
	case "point":
		scalar = coordinates
	case "hstore":
		scalar = sortedPairs
	default:
		return verbatim
	}
	if t.isArray {
		return eachElement(scalar.orNull()).orNull()
	}
	return scalar.orNull()
}

func verbatim(text []byte) ([]byte, error) { return text, nil }

func replacing(oldAndNew ...string) spelling {
	replacer := strings.NewReplacer(oldAndNew...)
	return func(text []byte) ([]byte, error) { return []byte(replacer.Replace(string(text))), nil }
}

func fromHex(text []byte) ([]byte, error) {
	return hex.AppendDecode([]byte{}, bytes.TrimPrefix(text, []byte(`\x`)))
}

// float widens exactly, so that a real equals the double that holds it.
func float(bits int) spelling {
	return func(text []byte) ([]byte, error) {
		number, err := strconv.ParseFloat(string(text), bits)
		return strconv.AppendFloat(nil, number, 'g', -1, 64), err
	}
}

func trimFraction(text []byte) ([]byte, error) {
	if bytes.ContainsRune(text, '.') {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return text, nil
}

var zonedClock = regexp.MustCompile(`^(\d\d):(\d\d):(\d\d(?:\.\d+)?)([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?$`)

func clockInUTC(text []byte) ([]byte, error) {
	m := zonedClock.FindSubmatch(text)
	if m == nil {
		return nil, errors.New("not a time with a zone")
	}
	clock, clockErr := time.ParseDuration(fmt.Sprintf("%sh%sm%ss", m[1], m[2], m[3]))
	offset, offsetErr := time.ParseDuration(fmt.Sprintf("%s%sh0%sm0%ss", m[4], m[5], m[6], m[7]))
	if day := 24 * time.Hour; offset != 0 {
		clock = (clock - offset + day) % day
	}
	return []byte(clock.String() + " UTC"), errors.Join(clockErr, offsetErr)
}

var isoInterval = regexp.MustCompile(`^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+(?:\.\d+)?)S)?)?$`)

// intervalParts keeps months, days and seconds apart, as PostgreSQL stores them.
func intervalParts(text []byte) ([]byte, error) {
	m := isoInterval.FindSubmatch(text)
	if m == nil {
		return nil, errors.New("not an ISO 8601 duration")
	}
	sum := func(parts [][]byte, weights ...int64) *big.Rat {
		total := new(big.Rat)
		for i, weight := range weights {
			if part, given := new(big.Rat).SetString(string(parts[i])); given {
				total.Add(total, part.Mul(part, big.NewRat(weight, 1)))
			}
		}
		return total
	}
	return fmt.Appendf(nil, "%s months %s days %s seconds",
		sum(m[1:], 12, 1).RatString(), sum(m[3:], 1).RatString(), sum(m[4:], 3600, 60, 1).FloatString(9)), nil
}

var point = regexp.MustCompile(`^\((.+),(.+)\)$`)

func coordinates(text []byte) ([]byte, error) {
	m := point.FindSubmatch(text)
	if m == nil {
		return nil, errors.New("not a point")
	}
	x, xErr := float(64)(m[1])
	y, yErr := float(64)(m[2])
	return fmt.Appendf(nil, "(%s,%s)", x, y), errors.Join(xErr, yErr)
}

func sortedPairs(object []byte) ([]byte, error) {
	var pairs map[string]*string
	if err := json.Unmarshal(object, &pairs); err != nil {
		return nil, err
	}
	return json.Marshal(pairs)
}

func nullAsEmptyMap(object []byte) ([]byte, error) {
	if object == nil {
		return []byte("{}"), nil
	}
	return object, nil
}

// joinElements writes an array's neutral form, such as ["a" NULL ""], after respelling the elements.
func joinElements(elements [][]byte, spell spelling) ([]byte, error) {
	words := make([]string, len(elements))
	for i, element := range elements {
		element, err := spell(element)
		if err != nil {
			return nil, err
		}
		if words[i] = "NULL"; element != nil {
			words[i] = strconv.Quote(string(element))
		}
	}
	return fmt.Append(nil, words), nil
}

var (
	neutralArray   = regexp.MustCompile(`^\[.*\]$`)
	neutralElement = regexp.MustCompile(`NULL|"(?:[^"\\]|\\.)*"`)
)

// eachElement respells the elements of an array in its neutral form.
func eachElement(spell spelling) spelling {
	return func(text []byte) ([]byte, error) {
		if !neutralArray.Match(text) {
			return nil, errors.New("not an array")
		}
		var elements [][]byte
		for _, word := range neutralElement.FindAll(text, -1) {
			var element []byte
			if unquoted, err := strconv.Unquote(string(word)); err == nil {
				element = []byte(unquoted)
			}
			elements = append(elements, element)
		}
		return joinElements(elements, spell)
	}
}
