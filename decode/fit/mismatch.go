package fit

import (
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Mismatch is the fault of a column for which [Compile] has no function. Where the config can supply what is missing,
// a unit, a zone or an encoding, the remedy shows how.
func Mismatch(from change.Column, to change.Type, encoder change.ColumnEncoder) error {
	fault := &change.Fault{
		Class: change.Blocked, Column: from.Name, Remedy: encoder.Widen,
		Cause: fmt.Sprintf("the events hold %s, which cannot go into %s without a guess", from.Type, encoder.TypeName),
	}
	event, suffix := from.Type, ""
	if event.Kind == change.Array && to.Kind == change.Array {
		event, to, suffix = *event.Elem, *to.Elem, "[]"
	}
	if event.Kind == change.Decimal {
		event.Kind = change.Integer
	}
	if hint, ok := hints[kindPair{event.Kind, to.Kind}]; ok {
		fault.Remedy = fmt.Sprintf("set %s%s", from.Setting(fmt.Sprintf("type: %q", hint.declare+suffix)), hint.explain)
		if from.Inferred {
			fault.Remedy += change.OrFromCatalog
		}
	}
	return fault
}

const byUnit = " (or _s, _ms, _ns: Debezium sends ms for columns of 0-3 digits, us for 4-6, ns above)"

var hints = map[kindPair]struct{ declare, explain string }{
	{change.Integer, change.Timestamp}:     {"timestamp_us", byUnit},
	{change.Integer, change.TimestampTZ}:   {"timestamptz_us", byUnit},
	{change.Integer, change.Time}:          {"time_us", byUnit},
	{change.Integer, change.Interval}:      {"interval_us", byUnit},
	{change.Integer, change.Date}:          {"date", ", if the numbers are days since 1970"},
	{change.Timestamp, change.TimestampTZ}: {"timestamptz", ", if the source's times are in UTC"},
	{change.Bytes, change.Text}:            {"text", ", if the bytes are text in UTF-8"},
	{change.Bytes, change.Opaque}:          {"text", ", if the bytes are the value's text, as under include.unknown.datatypes"},
	{change.Text, change.Bytes}:            {"base64", " (or base64url or hex, as binary.handling.mode is at the source)"},
}
