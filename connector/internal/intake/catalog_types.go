package intake

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const milliDigits, microDigits = 3, 6

// eventType returns the type that events give a column if they have schemas and propagated types.
func eventType(column *source.Column) notes.ColumnType {
	stored := notes.TypeOf(&column.Type)
	t := cmp.Or(stored.Elem, stored)
	if column.Type.Scalar().Kind != change.Integer {
		t.Min, t.Max = 0, 0
	}
	switch column.Type.Scalar().Kind {
	case change.Time, change.Timestamp:
		t.Scale = max((t.Scale+milliDigits-1)/milliDigits*milliDigits, milliDigits)
	case change.Interval:
		t.Scale = microDigits
	case change.TimeTZ, change.TimestampTZ:
		t.Scale = 0
	case change.Bits:
		if !t.Padded {
			t.Length = 0
		}
	case change.Text: // so that a column is widened when MySQL's VARCHAR becomes one of these
		if slices.Contains([]string{"tinytext", "text", "mediumtext", "longtext"}, column.Declared) {
			t.Native = "text"
		}
	case change.Decimal:
		if strings.HasPrefix(column.Declared, "bigint") {
			t.Native = change.Unsigned64
		}
	}
	return *stored
}

// spanOf returns a column as the look has it, or false if it has none.
func (l *look) spanOf(name string, kind source.Kind) (notes.TypeSpan, bool) {
	if l.table == nil || l.table.ColumnIndex(name) < 0 {
		return notes.TypeSpan{}, false
	}
	column := &l.table.Columns[l.table.ColumnIndex(name)]
	span := notes.TypeSpan{Type: eventType(column), NotNull: column.Type.NotNull, HasDefault: column.HasDefault, SeenAt: l.seenAt}
	if l.settings != nil && strings.TrimSpace(l.settings["converters"]) == "" { // a custom converter can send anything
		span.Encoding = encodingUnder(l.settings, column, kind)
		span.KeepsPlaceholder = column.Type.Scalar().Kind == change.Bytes && keepsPlaceholder(l.settings, column)
	}
	return span, true
}

func mode(settings connect.Settings, name, byDefault string) string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(settings[name])), byDefault)
}

func keepsPlaceholder(settings connect.Settings, column *source.Column) bool {
	binary := mode(settings, "binary.handling.mode", "bytes")
	return binary == "bytes" || (binary == "hex" && column.Type.Kind != change.Array)
}

var (
	binaryModes = map[string]change.Encoding{
		"bytes": change.AsBase64, "base64": change.AsBase64, "base64-url-safe": change.AsBase64, "hex": change.AsHex,
	}
	decimalModes = map[string]change.Encoding{"precise": change.AsBase64, "string": change.AsText}
	timeModes    = map[string]change.Encoding{"connect": change.AsMillis, "microseconds": change.AsMicros, "nanoseconds": change.AsNanos}
)

// encodingUnder returns "" if the settings leave a column's encoding open, or if its values show it.
func encodingUnder(settings connect.Settings, column *source.Column, kind source.Kind) change.Encoding {
	t, isPostgreSQL := column.Type.Scalar(), kind == source.PostgreSQL
	switch {
	case t.Kind == change.Bytes:
		return binaryModes[mode(settings, "binary.handling.mode", "bytes")]
	case t.Kind == change.Text && isPostgreSQL && mode(settings, "include.unknown.datatypes", "false") == "false":
		return change.AsText
	case t.Native == "money" && mode(settings, "money.fraction.digits", "2") != strconv.Itoa(t.Scale):
		return ""
	case t.Kind == change.Decimal && t.Precision > 0:
		return decimalModes[mode(settings, "decimal.handling.mode", "precise")]
	case t.Kind == change.Time, t.Kind == change.Timestamp, t.Kind == change.Interval && !isPostgreSQL:
		return unitUnder(mode(settings, "time.precision.mode", "adaptive"), column, isPostgreSQL)
	}
	return ""
}

func unitUnder(mode string, column *source.Column, isPostgreSQL bool) change.Encoding {
	t := column.Type.Scalar()
	// Debezium's releases differ in whether they see the precision of an array's elements, or of a domain.
	isIndirect := isPostgreSQL && (column.Type.Kind == change.Array || !strings.HasSuffix(column.Declared, " without time zone"))
	isAdaptive := mode == "adaptive" || mode == "adaptive_time_microseconds"
	switch {
	case !isAdaptive && isIndirect:
		return ""
	case !isAdaptive:
		return timeModes[mode]
	case t.Scale > milliDigits, t.Kind == change.Interval, t.Kind == change.Time && mode != "adaptive":
		return change.AsMicros
	case isIndirect:
		return ""
	}
	return change.AsMillis
}

// readAlike reports whether two spans give every value of a column the same meaning.
func readAlike(a, b *notes.TypeSpan) bool {
	return typesReadAlike(&a.Type, &b.Type) && (a.Encoding == b.Encoding || a.Encoding == "" || b.Encoding == "")
}

func typesReadAlike(a, b *notes.ColumnType) bool {
	switch {
	case a.Kind != b.Kind || a.Scale != b.Scale || (a.Precision == 0) != (b.Precision == 0):
		return false
	case a.Elem != nil:
		return typesReadAlike(a.Elem, b.Elem)
	case a.Kind == change.Bits.String():
		return a.Length == b.Length
	}
	return (a.Native == change.Unsigned64) == (b.Native == change.Unsigned64)
}
