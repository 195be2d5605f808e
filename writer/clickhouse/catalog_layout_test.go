package clickhouse

import (
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func TestSubcolumnPlacesItsColumn(t *testing.T) {
	found := relation{SortingKey: "j.k, id", Columns: []column{{Name: "id", InSortKey: 1}, {Name: "j"}, {Name: "k"}}}
	l := layout{sorted: []string{"id"}}
	err := l.checkSortKey(found, &change.Shape{Key: []int{0}, Columns: []change.Column{{Name: "id"}, {Name: "j"}, {Name: "k"}}})
	if err != nil || !slices.Equal(l.locating, []string{"j"}) {
		t.Errorf("got %q and %v, want j", l.locating, err)
	}
}

func TestWiderTypeKeepsStoredValues(t *testing.T) {
	required := change.SignedInteger(32)
	required.NotNull = true
	mapOf := func(value change.Type) change.Type {
		return change.Type{Kind: change.Map, Elem: &value, Fields: []change.Column{{Type: change.Type{Kind: change.Text}}}}
	}
	for want, pair := range map[string][2]change.Type{
		"Nullable(Decimal(14, 4))": {{Kind: change.Decimal, Precision: 12, Scale: 2},
			{Kind: change.Decimal, Precision: 6, Scale: 4}},
		"Nullable(Decimal(20, 0))":       {change.SignedInteger(64), {Kind: change.Decimal, Precision: 20}},
		"Nullable(Decimal(12, 2))":       {change.SignedInteger(32), {Kind: change.Decimal, Precision: 5, Scale: 2}},
		"Nullable(String)":               {{Kind: change.Decimal, Precision: 30, Scale: 2}, {Kind: change.Float64}},
		"Nullable(DateTime64(3, 'UTC'))": {{Kind: change.Date}, {Kind: change.Timestamp, Scale: 3}},
		"Array(Nullable(Int64))": {{Kind: change.Array, Elem: &required},
			{Kind: change.Array, Elem: new(change.SignedInteger(64))}},
		"Array(Nullable(DateTime64(9, 'UTC')))": {change.ArrayOf(change.Type{Kind: change.Timestamp}),
			change.ArrayOf(change.Type{Kind: change.Timestamp, Scale: 9})},
		"Map(String, Nullable(Int64))":   {mapOf(required), mapOf(change.SignedInteger(64))},
		"Nullable(Int32)":                {required, change.SignedInteger(16)},
		"Nullable(Int16)":                {change.SignedInteger(8), {Kind: change.Integer, Max: 255}},
		"Nullable(DateTime64(9, 'UTC'))": {{Kind: change.Timestamp, Scale: 3}, {Kind: change.Timestamp, Scale: 9}},
	} {
		if got := widerType(pair[0], pair[1]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
