package decode

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/fit"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// hasSourceType reports whether the target's column has the source's type, so that it does not matter how events spell a value.
func hasSourceType(source, target *change.Type) bool {
	if source.Kind == change.Array && target.Kind == change.Array {
		return hasSourceType(source.Elem, target.Elem)
	}
	return sameKinds(source, target) || (target.Kind == change.Opaque && target.Native == source.Native)
}

// respelling returns the conversion that one of Debezium's modes or a declared type applies, or nil if it is one of package fit's.
func respelling(source, sent *change.Type, isDeclared bool) fit.Func {
	switch {
	case source.Kind == change.Array && sent.Kind == change.Array:
		if each := respelling(source.Elem, sent.Elem, isDeclared); each != nil {
			return fit.Elements(each)
		}
	case source.Kind == change.Decimal && sent.Kind == change.Text:
		return decimalAsString
	case source.Native == "hstore" && sent.Kind == change.Map:
		return hstoreAsMap
	case source.Kind == change.Timestamp && sent.Kind == change.TimestampTZ && isDeclared:
		return fit.Chain(nil, nil) // the declaration says that its clock is UTC
	}
	return nil
}

var specialDecimals = map[change.State]string{
	change.NaN: "NAN", change.PlusInfinity: "POSITIVE_INFINITY", change.MinusInfinity: "NEGATIVE_INFINITY",
}

// decimalAsString is decimal.handling.mode=string.
func decimalAsString(cell *change.Cell, arena *change.Arena) *change.Misfit {
	text := append(arena.Spare(), specialDecimals[cell.State]...)
	if cell.State == change.Value {
		text = textform.Append(text, &change.Type{Kind: change.Decimal}, cell)
	}
	*cell = change.Cell{Bytes: arena.Keep(text)}
	return nil
}

var noHstore = &change.Misfit{Reason: "is no hstore"}

// hstoreAsMap is hstore.handling.mode=map. The pairs keep their order.
func hstoreAsMap(cell *change.Cell, _ *change.Arena) *change.Misfit {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(cell.Bytes))
	*cell = change.Cell{}
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return noHstore
		}
		switch token.Kind() {
		case '"':
			cell.Elems = append(cell.Elems, change.Cell{Bytes: []byte(token.String())})
		case 'n':
			cell.Elems = append(cell.Elems, change.Cell{State: change.Null})
		case '}':
			return nil
		}
	}
}
