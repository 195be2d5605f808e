package clickhouse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

const maxDecimalDigits = 76

// decimalSize is the column for decimals that may have more digits than any Decimal holds.
type decimalSize struct{ precision, scale int }

// defaultDecimal holds the quotients of PostgreSQL's numerics, and doubles as they are printed. A larger scale would hold
// more, but the server overflows in silence when it multiplies or divides two such columns. docs/clickhouse.md has the figures.
var defaultDecimal = decimalSize{maxDecimalDigits, 24}

var decimalSetting = regexp.MustCompile(`^decimal\((\d{1,2}),(\d{1,2})\)$`)

func parseDecimalSize(setting string) (decimalSize, error) {
	if setting == "" {
		return defaultDecimal, nil
	}
	var size decimalSize
	match := decimalSetting.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(setting, " ", "")))
	if match != nil {
		size.precision, _ = strconv.Atoi(match[1])
		size.scale, _ = strconv.Atoi(match[2])
	}
	if size.precision < 1 || size.precision > maxDecimalDigits || size.scale > size.precision {
		return size, fmt.Errorf(`target.decimal is not usable: write "decimal(P,S)", with P from 1 to %d and S from 0 to P`, maxDecimalDigits)
	}
	return size, nil
}

// bound gives each decimal in a type a size that a Decimal can have, so that it is stored as a number.
func (d decimalSize) bound(t change.Type) change.Type {
	switch {
	case t.Elem != nil:
		t.Elem = new(d.bound(*t.Elem))
	case t.Kind != change.Decimal || scalarFor(t) != "String":
	case t.Precision > 0 && t.Scale <= maxDecimalDigits/2: // the source's scale is known, and leaves room for whole digits
		t.Precision, t.Scale = maxDecimalDigits, max(t.Scale, 0)
	default:
		t.Precision, t.Scale = d.precision, d.scale
	}
	return t
}
